//! A history whose causes are known, and that a test can add to.

use std::{cell::Cell, ops::Deref};

use chrono::{SecondsFormat, TimeDelta, Utc};
use model::Time;
use serde_json::Value;

use crate::support::Flakescope;

pub(crate) const PAYS: &str = "pays with a card";
pub(crate) const MOUNTS: &str = "[sig-storage] mounts a volume";
pub(crate) const LOCKED: &str = "the ledger lease is held by another till";
pub(crate) const DETACHED: &str = "the volume stays attached to its former node";
const OTHERS: [&str; 4] = ["lists the goods", "searches", "signs in", "rates a shop"];

pub(crate) struct Shop {
    pub(crate) flakescope: Flakescope,
    /// How many runs are stored. They are an hour apart.
    runs: Cell<i64>,
    start: Time,
}

impl Deref for Shop {
    type Target = Flakescope;

    fn deref(&self) -> &Flakescope {
        &self.flakescope
    }
}

pub(crate) fn commit(run: i64) -> String {
    format!("{:07x}{}", 0xc00_0000 + run, "e".repeat(33))
}

pub(crate) fn report(cases: &[(&str, Option<&str>)]) -> String {
    let case = |(name, failure): &(&str, Option<&str>)| {
        let failure = failure.map_or(String::new(), |message| format!("<failure message=\"{message}\"/>"));
        format!(
            "<testcase name=\"{name}\" classname=\"shop\" file=\"e2e/till/shop.py\" time=\"60\">{failure}</testcase>"
        )
    };
    let all = cases.iter().copied().chain(OTHERS.map(|name| (name, None)));
    format!("<testsuite name=\"shop\">{}</testsuite>", all.map(|each| case(&each)).collect::<String>())
}

impl Shop {
    pub(crate) fn empty(flakescope: Flakescope) -> Self {
        Self { flakescope: flakescope.env("USER", "first"), runs: 0.into(), start: Utc::now() - TimeDelta::hours(100) }
    }

    /// Of 18 runs, `PAYS` flakes in 6 and `MOUNTS` in 4 others.
    pub(crate) fn new(flakescope: Flakescope) -> Self {
        let shop = Self::empty(flakescope);
        shop.write(".github/CODEOWNERS", "* @acme/everyone\n/e2e/till/ @acme/payments");
        for run in 0..18 {
            shop.add(&[
                (PAYS, (run % 3 == 1).then_some(LOCKED)),
                (MOUNTS, [2, 6, 11, 15].contains(&run).then_some(DETACHED)),
            ]);
        }
        shop
    }

    pub(crate) fn env(self, name: &str, value: impl ToString) -> Self {
        Self { flakescope: self.flakescope.env(name, value), ..self }
    }

    pub(crate) fn time_of(&self, run: i64) -> String {
        (self.start + TimeDelta::hours(run)).to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    pub(crate) fn next_commit(&self) -> String {
        commit(self.runs.get())
    }

    /// One more run of `main`, on a new commit.
    pub(crate) fn add(&self, cases: &[(&str, Option<&str>)]) {
        self.add_with(&["--commit", &self.next_commit()], cases);
    }

    pub(crate) fn add_with(&self, flags: &[&str], cases: &[(&str, Option<&str>)]) {
        let run = self.runs.replace(self.runs.get() + 1);
        self.write("report.xml", report(cases));
        let (id, started) = (run.to_string(), self.time_of(run));
        let usual =
            ["ingest", "junit", "report.xml", "--job=e2e", "--branch=main", "--repository=acme/shop", "--run-id", &id];
        self.ask(&[&usual[..], &["--started", &started], flags].concat());
    }

    pub(crate) fn add_green(&self, runs: usize) {
        (0..runs).for_each(|_| self.add(&[(PAYS, None), (MOUNTS, None)]));
    }

    /// In any stage.
    #[track_caller]
    pub(crate) fn cause(&self, test: &str) -> Value {
        let all = self.ask(&["causes", "--all"]);
        let found = all.as_array().unwrap().iter().find(|cause| cause["summary"].as_str().unwrap().contains(test));
        found.unwrap_or_else(|| panic!("no cause of {test} in {all}")).clone()
    }

    #[track_caller]
    pub(crate) fn id(&self, test: &str) -> String {
        self.cause(test)["id"].as_str().unwrap().into()
    }

    /// Gives the id of its entry.
    #[track_caller]
    pub(crate) fn does(&self, arguments: &[&str]) -> String {
        self.ask(arguments)["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &[&str], words: &str) {
        let output = self.run(arguments);
        assert!(output.status == 2 && output.stderr.contains(words), "{output:?}");
    }

    pub(crate) fn token(&self, name: &str, role: &str, flags: &[&str]) -> String {
        self.ask(&[&["token", "create", name, "--role", role], flags].concat())["secret"].as_str().unwrap().into()
    }
}
