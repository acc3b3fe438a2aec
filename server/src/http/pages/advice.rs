use analysis::{AdviceState, Recommendations};
use anyhow::Result;
use web::{
    Paged,
    pages::{AdviceList, AdvicePage, Quarantine, Verifications},
    render,
};

use super::{ROWS, Visit};

pub(super) async fn list(visit: Visit) -> Result<String> {
    let Recommendations { advice, questions } = visit.asked.app().advice(&visit.snapshot).await?;
    visit
        .show(move |ui, _, params| {
            let open = advice.iter().take_while(|advice| advice.state == AdviceState::Open).count();
            let page = Paged::new(if params.flag("all")? { &advice } else { &advice[..open] }, params.offset()?, ROWS);
            Ok(render(&AdviceList { ui, page, open, total: advice.len(), questions: &questions })?)
        })
        .await
}

pub(super) async fn one(visit: Visit) -> Result<String> {
    let (advice, patch) = visit.asked.advice_with_patch().await?;
    let test = match advice.test_ids.first() {
        Some(id) => Some(visit.asked.test(*id).await?),
        None => None,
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
