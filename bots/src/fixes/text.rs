//! What a fix's pull request says.

use analysis::{
    Advice,
    triage::{Cause, Stage},
};
use model::text;

use crate::markdown::{Links, link, plain};

/// It is the commit's message too, in which GitHub would act on a mention or on `fixes #1`.
fn inert(title: &str) -> String {
    text::elide(&text::one_line(title), 160).replace('@', "@\u{200b}").replace('#', "#\u{200b}")
}

pub(super) fn title(advice: &Advice) -> String {
    inert(&advice.tests.first().map_or(advice.headline(), |test| format!("{}: {test}", advice.headline())))
}

pub(super) fn title_of_revert(subject: &str) -> String {
    inert(&format!("Revert \"{subject}\""))
}

pub(super) fn body(links: &Links, advice: &Advice, reverts: Option<&str>) -> String {
    let mut body = format!("<!-- flakescope:fix:{} -->\n**Why:** {}", advice.id, plain(&advice.summary, 1000));
    body.extend(reverts.map(|commit| format!("\n\nThis reverts {commit}, to which a bisection traced the failures.")));
    body += "\n\n**Evidence**\n";
    body.extend(advice.evidence.iter().take(10).map(|line| format!("\n- {}", plain(line, 600))));
    body += &format!("\n- The newest runs that show it: {}.", text::list(advice.runs.iter().map(|run| links.run(run))));
    body.extend(advice.effect.map(|effect| format!("\n\n**Expected effect:** {effect}")));
    body.extend(advice.tradeoff.iter().map(|cost| format!("\n\n**What it costs:** {}", plain(cost, 600))));
    body.extend(
        links
            .page("advice", advice.id)
            .map(|page| format!("\n\n{}", link("See the advice, with its charts.", Some(&page)))),
    );
    body
}

pub(super) fn with_news(body: &str, advice: Option<&Advice>, cause: &Cause) -> String {
    let unverified = || format!("None yet. Run `flakescope verify --recommendation {}`.", cause.id);
    let verified =
        advice.and_then(|advice| advice.verification.as_deref()).map_or_else(unverified, |verdict| plain(verdict, 600));
    format!(
        "{body}\n\n**Verification:** {verified}\n\n<sub>flakescope keeps this text current, and never merges. After a merge it says whether the failures stopped.</sub>\n"
    )
}

/// Its first line is its marker. None while it is too early to tell.
pub(super) fn outcome(stage: Stage, words: &str) -> Option<String> {
    let verdict = match stage {
        Stage::Confirmed => "The failures have stopped.",
        Stage::FailedAgain => "The failures have not stopped.",
        _ => return None,
    };
    Some(format!("<!-- flakescope:fix:{stage} -->\n**{verdict}** {}", plain(words, 600)))
}
