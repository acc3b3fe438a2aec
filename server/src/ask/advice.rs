//! Advice as the runs give it, joined with what people have decided about it, and as a patch.

use std::{collections::BTreeSet, fs, path::Path, sync::Arc};

use analysis::{
    Advice, Recommendations,
    patch::{self, Files, Patch},
};
use anyhow::Result;
use model::{Id, Time};
use serde::{Deserialize, Serialize};

use super::{Refusal, Snapshot, compute};
use crate::app::App;

/// Bounds on the search of a checkout for settings to suggest.
const MAX_SEARCHED_FILES: usize = 5000;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// What no run can show about a piece of advice.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Decision {
    id: Id,
    dismissed_because: Option<String>,
    /// The start of the newest run that showed it then.
    dismissed_as_of: Option<Time>,
    /// How it failed then.
    dismissed_errors: BTreeSet<Id>,
    verification: Option<String>,
}

impl store::Document for Decision {
    const KIND: &'static str = "advice";
}

impl App {
    /// About the failures that the snapshot's filter selects: in every state, open advice first.
    pub(crate) async fn advice(&self, snapshot: &Arc<Snapshot>) -> Result<Recommendations> {
        let mut found = self.standing_advice(snapshot).await?;
        snapshot.narrow(&mut found);
        Ok(found)
    }

    /// Of the whole project. A patch must respect all of it.
    pub(crate) async fn standing_advice(&self, snapshot: &Arc<Snapshot>) -> Result<Recommendations> {
        let snapshot = snapshot.clone();
        let mut found = compute(move || Recommendations::clone(&snapshot.recommendations())).await?;
        let decisions = self.store().await?.all::<Decision>(None).await?;
        let current: BTreeSet<Id> = found.advice.iter().map(|advice| advice.id).collect();
        for advice in &mut found.advice {
            let decided = |id: &Id| decisions.iter().find(|decision| decision.id == *id);
            let formerly = || advice.former_ids.iter().filter(|id| !current.contains(id)).find_map(decided);
            let Some(decision) = decided(&advice.id).or_else(formerly) else { continue };
            if let Some(reason) = decision.dismissed_because.clone() {
                advice.dismiss(reason, decision.dismissed_as_of, &decision.dismissed_errors);
            }
            advice.verification.clone_from(&decision.verification);
        }
        found.advice.sort_by_key(|advice| advice.state);
        Ok(found)
    }

    pub(crate) async fn find_advice(&self, snapshot: &Arc<Snapshot>, id: Id) -> Result<Advice> {
        let missing = || {
            Refusal::NotFound(format!(
                "there is no advice {id} in this window: `flakescope recommend --all` lists the ids"
            ))
        };
        let all = self.advice(snapshot).await?.advice;
        let found = all
            .iter()
            .find(|advice| advice.id == id)
            .or_else(|| all.iter().find(|advice| advice.former_ids.contains(&id)));
        Ok(found.cloned().ok_or_else(missing)?)
    }

    /// With no reason, it is opened again.
    pub(crate) async fn dismiss(&self, advice: &Advice, reason: Option<String>) -> Result<()> {
        if reason.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
            return Err(Refusal::Invalid("give a reason, so that the next reader knows why".into()).into());
        }
        let change = |decision: &mut Decision| {
            (decision.dismissed_because, decision.dismissed_as_of) = (reason, advice.last_seen());
            decision.dismissed_errors.clone_from(&advice.errors);
        };
        self.decide(&advice.project, advice.id, change).await
    }

    pub(crate) async fn record_verification(&self, project: &str, id: Id, outcome: String) -> Result<()> {
        self.decide(project, id, |decision| decision.verification = Some(outcome)).await
    }

    async fn decide(&self, project: &str, id: Id, change: impl FnOnce(&mut Decision)) -> Result<()> {
        let (store, name) = (self.store().await?, id.to_string());
        let mut decision = store.get(project, &name).await?.unwrap_or(Decision { id, ..Decision::default() });
        change(&mut decision);
        Ok(store.put(project, &name, &decision).await?)
    }

    /// From the files that the config's settings name. It reads files, so it blocks.
    pub(crate) fn patch(&self, chosen: &[&Advice], standing: &[Advice]) -> Patch {
        patch::make(chosen, standing, &self.config.settings, &self.read_files(Vec::new()))
    }

    /// As [`Self::patch`], and it also searches the checkout for settings to suggest.
    pub(super) fn patch_and_suggest(&self, chosen: &[&Advice], standing: &[Advice]) -> Patch {
        patch::make(
            chosen,
            standing,
            &self.config.settings,
            &self.read_files(tracked_settings_files(self.config.folder())),
        )
    }

    fn read_files(&self, more: Vec<String>) -> Files {
        let read = |name: String| {
            let path = self.config.folder().join(&name);
            fs::metadata(&path).ok().filter(|about| about.is_file() && about.len() <= MAX_FILE_BYTES)?;
            Some((name, fs::read_to_string(path).ok()?))
        };
        self.config.settings.iter().map(|setting| setting.file.clone()).chain(more).filter_map(read).collect()
    }
}

/// None where the folder is no Git checkout.
fn tracked_settings_files(folder: &Path) -> Vec<String> {
    let mut git = std::process::Command::new("git");
    let listed =
        git.arg("-C").arg(folder).args(["ls-files", "-z", "--", "*.yaml", "*.yml", "*.sh", ":!vendor/"]).output();
    let names = listed.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    names.split_terminator('\0').take(MAX_SEARCHED_FILES).map(Into::into).collect()
}
