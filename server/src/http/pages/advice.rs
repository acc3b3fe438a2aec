use analysis::AdviceState;
use anyhow::Result;
use web::{
    Paged,
    pages::{AdviceList, AdvicePage, Quarantine, Verifications},
    render,
};

use super::{ROWS, Visit};

pub(super) async fn list(visit: Visit) -> Result<String> {
    let found = visit.asked.app().advice(&visit.snapshot).await?;
    visit
        .show(move |ui, _, params| {
            let (advice, questions) = (&found.advice[..], &found.questions);
            let open = advice.iter().take_while(|advice| advice.state == AdviceState::Open).count();
            let page = Paged::new(if params.flag("all")? { advice } else { &advice[..open] }, params.offset()?, ROWS);
            let coverage = found.coverage(page.rows);
            Ok(render(&AdviceList { ui, page, open, total: advice.len(), coverage, questions })?)
        })
        .await
}

pub(super) async fn one(visit: Visit) -> Result<String> {
    let (advice, patch) = visit.asked.advice_with_patch().await?;
    let test = match advice.test_ids.first() {
        // Advice looks further back than the window, in which the test may not have run.
        Some(id) if visit.asked.has_test(*id).await? => Some(visit.asked.test(*id).await?),
        _ => None,
    };
    visit
        .show(move |ui, _, _| Ok(render(&AdvicePage { ui, advice: &advice, patch: &patch, test: test.as_ref() })?))
        .await
}

pub(super) async fn quarantine(Visit { asked, ui, .. }: Visit) -> Result<String> {
    let rows = asked.quarantine().await?;
    Ok(render(&Quarantine { ui: &ui, page: Paged::new(&rows, asked.params.offset()?, ROWS) })?)
}

pub(super) async fn verifications(Visit { asked, ui, .. }: Visit) -> Result<String> {
    let all = asked.app().verifications(asked.filter.project.as_deref()).await?;
    Ok(render(&Verifications { ui: &ui, page: Paged::new(&all, asked.params.offset()?, ROWS) })?)
}
