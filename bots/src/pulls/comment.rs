//! The comment's text: the verdict and the next step first, and the rest folded.

use std::collections::BTreeSet;

use analysis::{ExplainedFailure, FailureVerdict, PullVerdict};
use model::text;

use super::report::{Report, actions_run};
use crate::markdown::{Links, code, link, plain};

/// GitHub takes 65,536 characters in a comment, and 65,535 bytes in a check run's summary.
const MAX_BYTES: usize = 60_000;
/// New failures that are named above the fold.
const UNFOLDED: usize = 5;
const NAMED_JOBS: usize = 15;

pub(super) fn headline(report: &Report) -> String {
    let all = report.explanation.failures.len();
    match (report.verdict(), report.count(FailureVerdict::New)) {
        (PullVerdict::New, new) if new == all => format!("{} may come from this change", text::count(all, "failure")),
        (PullVerdict::New, new) => format!("{new} of {all} failures may come from this change"),
        (PullVerdict::Excused, _) => format!("{}, unrelated to this change", text::count(all, "failure")),
        (PullVerdict::Waiting, _) if all > 0 => {
            format!("{} so far, unrelated to this change, but results are missing", text::count(all, "failure"))
        }
        (PullVerdict::Waiting, _) => "No failure so far, but results are missing".into(),
        (PullVerdict::Green, _) => "No failures remain".into(),
    }
}

impl Report {
    /// As Markdown.
    pub(super) fn comment(&self, links: &Links) -> String {
        write(links, self)
    }
}

fn write(links: &Links, report: &Report) -> String {
    let mut body = format!("{}\n### {}\n\n{}", report.pull.marker(), headline(report), next_step(report));
    if !report.awaited.is_empty() {
        let mut jobs: Vec<_> = report.awaited.iter().take(NAMED_JOBS).map(|job| plain(job, 100)).collect();
        jobs.extend((report.awaited.len() > NAMED_JOBS).then(|| "others".into()));
        body += &format!("There is no result on this commit for {}.\n\n", text::list(jobs));
    }
    let failures = &report.explanation.failures;
    let (unfolded, folded) = failures.split_at(report.count(FailureVerdict::New).min(UNFOLDED));
    let mut left_out = list(&mut body, links, report, unfolded);
    if !folded.is_empty() {
        let noun = if unfolded.is_empty() { "failure" } else { "more failure" };
        body += &format!("\n<details><summary>{}, with the evidence</summary>\n\n", text::count(folded.len(), noun));
        left_out += list(&mut body, links, report, folded);
        body += "\n</details>\n";
    }
    if left_out > 0 {
        body += &format!(
            "\nThere is no room for {left_out} more: `flakescope explain --pr {}` lists all.\n",
            report.pull.number
        );
    }
    let commit = report.head.as_deref().map(|head| format!(" on {}", code(text::short_commit(head))));
    let runs = text::count(report.runs.len(), "job");
    let body = body.trim_end();
    format!(
        "{body}\n\n<sub>flakescope read {runs}{}, and edits this comment as results arrive.</sub>\n",
        commit.unwrap_or_default()
    )
}

fn next_step(report: &Report) -> String {
    let base = report.runs.iter().find_map(|run| run.branch.as_deref()).map_or("the base branch".into(), code);
    let step = match report.verdict() {
        _ if !report.has_failures() => return String::new(),
        PullVerdict::New => {
            return "**Next:** look at the new failures. Nothing shows that a retry would help.\n\n".into();
        }
        _ if report.count(FailureVerdict::BrokenOnBase) > 0 => {
            format!("wait until {base} is fixed, then retry")
        }
        _ => "retry".into(),
    };
    let of_actions = |run| Some(format!("gh run rerun {} --failed", actions_run(run)?));
    let commands: BTreeSet<_> =
        report.failed_runs().filter_map(|run| run.retry_command.clone().or_else(|| of_actions(run))).collect();
    match commands.len() {
        0 => format!("**Next:** {step} the failed jobs.\n\n"),
        // Inline, since Prow would obey a command at the start of a line, even inside a code block.
        1..=NAMED_JOBS => {
            format!("**Next:** {step} with {}.\n\n", text::list(commands.iter().map(|command| code(command))))
        }
        _ if commands.iter().all(|command| command.starts_with('/')) => format!("**Next:** {step} with `/retest`.\n\n"),
        _ => format!("**Next:** {step} the failed jobs.\n\n"),
    }
}

/// Appends as many as fit, and gives the number of the rest.
fn list(body: &mut String, links: &Links, report: &Report, failures: &[ExplainedFailure]) -> usize {
    for (listed, failure) in failures.iter().enumerate() {
        let item = item(links, report, failure);
        if body.len() + item.len() > MAX_BYTES {
            return failures.len() - listed;
        }
        *body += &item;
    }
    0
}

pub(super) fn label(verdict: FailureVerdict) -> &'static str {
    match verdict {
        FailureVerdict::New => "New",
        FailureVerdict::BrokenOnBase => "Broken on the base",
        FailureVerdict::KnownFlake => "Known flake",
        FailureVerdict::Infrastructure => "Infrastructure",
    }
}

fn item(links: &Links, report: &Report, failure: &ExplainedFailure) -> String {
    let on_ci = report.runs.iter().find(|run| run.id() == failure.run_id).and_then(|run| run.url.clone());
    let job = link(&plain(&failure.job, 100), on_ci.or_else(|| links.page("runs", failure.run_id)).as_deref());
    let subject = match failure.test_id {
        Some(id) => format!("{} in {job}", link(&plain(&failure.title, 200), links.page("tests", id).as_deref())),
        None => format!("the job {job}"),
    };
    let mut item = format!("- **{}:** {subject}. {}", label(failure.verdict), plain(&failure.summary, 400));
    if !failure.evidence.is_empty() {
        item += &format!(" See {}.", text::list(failure.evidence.iter().map(|run| links.run(run))));
    }
    if failure.ticket.is_some() {
        item += &format!(" It matches a {}.", link("known issue", failure.ticket.as_deref()));
    }
    if !failure.message.is_empty() {
        item += &format!("\n  > `{}` {}", failure.category, plain(&failure.message, 300));
    }
    if let Some(url) = failure.details.as_ref().and_then(|details| details.log.as_ref()?.url.as_deref()) {
        item += &format!(" ({})", link("in the log", Some(url)));
    }
    item + "\n"
}
