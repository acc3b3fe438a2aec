use service::Triage;
use web::{
    pages::{Decisions, KnownIssues, Summary},
    render,
};

use super::visit::{Html, Visit};
use crate::questions::parameters::Matching;

pub(super) async fn decisions(visit: Visit) -> Html {
    let all = visit.views.queries.activity(visit.filter.project.as_deref()).await?;
    let show = move |visit: &Visit, ui: &web::Ui, snapshot: &service::queries::Snapshot| {
        let [waivers, incidents] = ["waive", "incident"]
            .map(|action| Vec::from_iter(all.iter().filter(|each| each.is_in_force(action, ui.now))));
        let (renames, page) = (snapshot.renames(), visit.page(&all));
        Ok(render(&Decisions { ui, waivers: &waivers, incidents: &incidents, renames, page })?)
    };
    visit.show(show).await
}

pub(super) async fn known_issues(Visit { views, params, filter, ui, .. }: Visit) -> Html {
    let (Matching { cluster, pattern }, project) = (params.parse()?, filter.project.as_deref());
    let preview = match cluster.is_some() || pattern.is_some() {
        true => Some(views.preview(project, Triage::matcher(cluster, pattern)?).await?),
        false => None,
    };
    let mut issues = views.queries.activity(project).await?;
    issues.retain(|each| each.is_in_force("known_issue", ui.now));
    Ok(render(&KnownIssues { ui: &ui, issues: &issues, preview: preview.as_ref() })?)
}

pub(super) async fn summary(Visit { views, filter, ui, .. }: Visit) -> Html {
    Ok(render(&Summary { ui: &ui, week: &views.week(&filter, &[]).await? })?)
}
