//! "Copy as Markdown": bug reports that are ready to paste. CI text in them stays text.

use analysis::{
    Advice, RunLink,
    triage::Week,
    views::{ClusterDetail, TestDetail},
};
use model::text::{self, markdown};

use crate::{
    Ui,
    words::{Count, Label, Measure, Moment},
};

const LISTED: usize = 10;

struct Report<'a> {
    ui: &'a Ui,
    blocks: Vec<String>,
}

impl<'a> Report<'a> {
    fn new(ui: &'a Ui, title: &str) -> Self {
        let simulated = ui.simulated.then(|| "_This is simulated data._".to_owned());
        Self { ui, blocks: [format!("## {}", markdown(title))].into_iter().chain(simulated).collect() }
    }

    fn text(&mut self, text: &str) {
        self.blocks.push(markdown(text));
    }

    fn list(&mut self, heading: &str, items: impl IntoIterator<Item = String>) {
        let mut items: Vec<_> = items.into_iter().map(|item| format!("- {item}")).collect();
        if items.len() > LISTED {
            let more = items.split_off(LISTED).len();
            items.push(format!("- and {more} more"));
        }
        if !items.is_empty() {
            self.blocks.push(format!("### {heading}\n{}", items.join("\n")));
        }
    }

    /// Its fence is longer than any that the text holds. It is indented, since Prow obeys `/close` even in a block.
    fn code(&mut self, language: &str, text: &str) {
        let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        let lines = text.replace('\r', "\n").lines().map(|line| format!(" {line}\n")).collect::<String>();
        self.blocks.push(format!(" {fence}{language}\n{lines} {fence}"));
    }

    fn runs<'r>(&mut self, runs: impl IntoIterator<Item = &'r RunLink>) {
        let ui = self.ui;
        let line = |run: &RunLink| {
            let url = run.url.clone().unwrap_or_else(|| ui.absolute(ui.item("/runs", run.id)));
            format!("[{} {}]({url}), {}", markdown(&run.job), markdown(&run.build), run.started.stamp())
        };
        self.list("Runs", runs.into_iter().map(line));
    }

    fn finish(mut self) -> String {
        let scope = self.ui.scope.map_or(String::new(), |scope| {
            format!(
                ", from {} between {} and {}",
                scope.runs.of("run"),
                scope.first.calendar_day(),
                scope.last.calendar_day()
            )
        });
        self.blocks.push(format!("Found by [flakescope]({}){scope}.", self.ui.absolute(self.ui.here())));
        self.blocks.join("\n\n") + "\n"
    }
}

pub(crate) fn advice(ui: &Ui, advice: &Advice, diff: &str) -> String {
    let mut report = Report::new(ui, &advice.headline());
    report.text(&advice.summary);
    let stake = advice.cost.in_words().map(|cost| format!("At stake: {cost}."));
    let facts = advice.evidence.iter().cloned().chain(advice.effect.map(|effect| effect.to_string()));
    let commits = advice
        .commits
        .as_ref()
        .and_then(|commits| Some(format!("[{}]({})", markdown(&commits.to_string()), commits.compare_url.as_ref()?)));
    report
        .list("Evidence", facts.chain(advice.tradeoff.clone()).chain(stake).map(|fact| markdown(&fact)).chain(commits));
    report.list("Tests", advice.tests.iter().map(|test| markdown(test)));
    if !diff.is_empty() {
        report.code("diff", diff);
    }
    report.runs(&advice.runs);
    report.finish()
}

pub(crate) fn test(ui: &Ui, detail: &TestDetail) -> String {
    let (test, flakes) = (&detail.test, detail.test.flakiness);
    let mut report = Report::new(ui, &format!("{} ({})", test.name, test.status));
    report.text(&format!(
        "It flaked in {} runs, with a 95% interval of {} to {}. Of all its results, {} failed.",
        flakes.rate(),
        flakes.flake_low.percent(),
        flakes.flake_high.percent(),
        test.failures
    ));
    let failing = detail.history.iter().filter(|group| group.failed.count > 0);
    report.list("Where it fails", failing.map(|group| markdown(&format!("{}: {}", group.job, group.failed))));
    let change = |change: &analysis::Change| {
        let blame = change.commits.as_ref().map_or(String::new(), |commits| format!(" {}", commits.blame()));
        markdown(&format!(
            "{}: {} on {}{blame}. {}.",
            change.job,
            change.kind,
            change.began.started.calendar_day(),
            change.summary
        ))
    };
    report.list("Changes", detail.changes.iter().map(change));
    for cause in detail.causes.iter().take(3) {
        report.blocks.push(format!("### Cause: {}, {}", cause.category.words(), cause.count.of("time")));
        report.code("text", &cause.example);
    }
    report.list("Advice", detail.advice.iter().map(|advice| markdown(&advice.summary)));
    report.runs(detail.causes.iter().map(|cause| &cause.example_run));
    report.finish()
}

pub(crate) fn cluster(ui: &Ui, detail: &ClusterDetail) -> String {
    let row = &detail.row;
    let mut report = Report::new(ui, &format!("{}: {}", row.category.words(), text::elide(&row.example, 100)));
    let (first, last) = (row.first_seen.calendar_day(), row.last_seen.calendar_day());
    report.text(&format!("Seen {} between {first} and {last}.", row.count.of("time")));
    report.code("text", &row.example);
    for (heading, tallies) in [("Tests", &detail.by_test), ("Regions", &detail.by_region)] {
        report.list(heading, tallies.iter().map(|each| format!("{}: {}", markdown(&each.name), each.count)));
    }
    report.runs(detail.newest.iter().take(5).map(|failure| &failure.run));
    report.finish()
}

pub(crate) fn week(ui: &Ui, week: &Week) -> String {
    let mut report = Report::new(ui, &week.title());
    report.text(&week.headline());
    report.list("Lost", week.losses().iter().map(|line| markdown(line)));
    report.list("Fixed", week.savings().iter().map(|line| markdown(line)));
    report.blocks.push(format!("Summed up by [flakescope]({}).", ui.absolute(ui.here())));
    report.blocks.join("\n\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_can_neither_close_its_block_nor_command_a_bot() {
        let ui = Ui::default();
        let mut report = Report::new(&ui, "t");
        report.code("text", "a\n````\r/close");
        assert_eq!(report.blocks[1], " `````text\n a\n ````\n /close\n `````");
    }
}
