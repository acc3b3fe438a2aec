//! The check run, which puts each failure on its line of the diff. Only a GitHub App may make one.

use analysis::{ExplainedFailure, FailureVerdict, PullVerdict};
use model::{Id, text};
use remote::Method;
use serde_json::{Value, json};
use service::Result;

use super::{Report, comment};
use crate::github::Bot;

/// GitHub's limit for one request.
const MAX_ANNOTATIONS: usize = 50;

pub(super) async fn publish(bot: &Bot, report: &Report, body: &str, head: &str) -> Result<()> {
    let name = match report.pull.project.as_str() {
        model::DEFAULT_PROJECT => "flakescope".into(),
        project => format!("flakescope ({project})"),
    };
    let path = format!("commits/{head}/check-runs");
    let listed: Vec<Value> = bot.github.paged(&path, &[("check_name", &name)], Some("check_runs")).await?;
    let latest = listed.iter().filter(|check| bot.is_app(&check["app"])).max_by_key(|check| check["id"].as_u64());
    let digest = Id::of([body]).to_string();
    if latest.map_or(!report.has_failures(), |check| check["external_id"] == digest) {
        return Ok(());
    }
    let repository = report.pull.repository.as_str();
    let annotations = report.explanation.failures.iter().filter_map(|failure| annotation(failure, repository));
    let check = json!({
        "name": name,
        "head_sha": head,
        "external_id": digest,
        "status": "completed",
        "conclusion": match report.verdict() {
            PullVerdict::New => "failure",
            PullVerdict::Excused | PullVerdict::Waiting => "neutral",
            PullVerdict::Green => "success",
        },
        "output": {
            "title": comment::headline(report),
            "summary": body,
            "annotations": annotations.take(MAX_ANNOTATIONS).collect::<Value>(),
        },
    });
    // An update could only add annotations. A new check run of the same name takes the old one's place.
    bot.github.send::<Value>(Method::POST, "check-runs", &check).await?;
    Ok(())
}

fn annotation(failure: &ExplainedFailure, repository: &str) -> Option<Value> {
    let location = failure.location.as_ref()?;
    let line = location.line.unwrap_or(1).max(1);
    let short = |words: &str, max| text::elide(&text::one_line(words), max).into_owned();
    Some(json!({
        "path": location.within(repository)?,
        "start_line": line,
        "end_line": line,
        "annotation_level": if failure.verdict == FailureVerdict::New { "failure" } else { "notice" },
        "title": short(&format!("{}: {}", comment::label(failure.verdict), failure.title), 200),
        "message": format!("{}\n{}", short(&failure.summary, 1000), short(&failure.message, 2000)),
    }))
}
