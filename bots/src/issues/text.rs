//! A tracking issue's title and body.

use analysis::{
    Advice, AdviceState,
    tracking::{Finding, State},
};
use model::{Id, text};

use super::subjects::Subject;
use crate::{
    config::{IssuesConfig, Mention},
    markdown::{Links, code, link, plain},
};

const SHOWN: usize = 5;

pub(super) fn marker(config: &IssuesConfig, subject: Id) -> String {
    format!("<!-- flakescope:issue:{subject}:{} -->", Id::of([&config.branch]))
}

pub(super) fn write(links: &Links, config: &IssuesConfig, about: &Subject<'_>, advice: &[Advice]) -> (String, String) {
    let finding = &about.lead;
    let Finding { name, record, .. } = finding;
    let subject = match finding.suite {
        Some(_) => format!("The test {}", link(&plain(name, 300), links.page("tests", finding.subject).as_deref())),
        None => format!("The job {}", plain(name, 300)),
    };
    let branch = code(&config.branch);
    let (word, verdict) = match finding.state {
        State::Broken => ("Broken", format!("fails every time on {branch}")),
        State::Flaky => ("Flaky", format!("has flaked in {} runs on {branch}", finding.flakes)),
        State::Fixed => {
            ("Fixed", format!("has passed its last {} on {branch}", text::count(record.passes_since, "run")))
        }
    };
    let mut body = format!("{}\n{subject} {verdict}.", marker(config, finding.subject));
    if let Some(commits) = finding.commits.as_ref().filter(|_| finding.state != State::Fixed) {
        body += &format!(" It began {}.", link(&plain(&commits.blame(), 200), commits.compare_url.as_deref()));
    }
    if !about.others.is_empty() {
        let names = about.others.iter().map(|other| plain(&other.name, 200));
        body += &format!(" The same cause fails {}.", text::first_few(names, "test"));
    }
    let is_owned = |part: &str| name.contains(part) || finding.suite.as_ref().is_some_and(|suite| suite.contains(part));
    let listed = config.owners.iter().find(|owners| is_owned(&owners.contains));
    let owners: Vec<String> = match (about.cause.filter(|cause| cause.is_reassigned || listed.is_none()), listed) {
        (Some(cause), _) => cause.owners.iter().map(|owner| Mention::or_text(owner)).collect(),
        (None, listed) => listed.iter().flat_map(|own| &own.mention).map(|mention| mention.0.clone()).collect(),
    };
    if !owners.is_empty() {
        body += &format!("\n\nOwners: {}", text::list(owners));
    }
    if let Some(cause) = about.cause {
        body.extend(cause.taken_by.iter().map(|name| format!("\n\nTaken by {}.", plain(name, 100))));
        body.extend(cause.fix.iter().map(|watch| format!("\n\n**Fix:** {watch}")));
    }
    let applies = |advice: &&Advice| {
        advice.state == AdviceState::Open
            && (finding.test_id.is_some_and(|id| advice.test_ids.contains(&id))
                || (advice.test_ids.is_empty() && advice.jobs.contains(name)))
    };
    for advice in advice.iter().filter(applies).take(SHOWN) {
        body += &format!(
            "\n\n**{}:** {}",
            link("Advice", links.page("advice", advice.id).as_deref()),
            plain(&advice.summary, 600)
        );
    }
    if !record.failures.is_empty() {
        body += "\n\nIts newest failures:\n";
    }
    for (run, message) in record.failures.iter().rev().take(SHOWN) {
        body += &format!("\n- {} in {}: {}", links.run(run), plain(&run.job, 100), plain(message, 300));
    }
    body += "\n\n<sub>flakescope keeps this text current, and closes the issue when the runs show a fix.</sub>\n";
    let title = format!("{word} on {}: {name}", config.branch).replace('@', "@\u{200b}");
    (text::elide(&text::one_line(&title), 200).into(), body)
}
