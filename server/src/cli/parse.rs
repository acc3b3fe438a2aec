//! `flakescope parse`. It prints each case as it is read, so that its memory does not grow with the report.

use std::{
    fs::File,
    io::{self, BufWriter, Read, StdoutLock, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use ingest::{
    Case,
    formats::{self, Reading, Sink},
};
use model::{Outcome, text};
use serde::Serialize;

use super::output::{Exit, Format};
use crate::csv::csv;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// JUnit XML, TRX, Ginkgo JSON, `go test -json`, CTRF or a job's log, gzipped or not; - for stdin
    file: PathBuf,
    /// In text, list the cases that passed or were skipped too
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    suite: &'a str,
    classname: &'a str,
    name: &'a str,
    outcome: Outcome,
    retried: bool,
    duration_s: Option<f64>,
    message: Option<&'a str>,
}

impl<'a> Row<'a> {
    fn of(case: &'a Case) -> Self {
        let retried = case.outcome == Outcome::Retried;
        let message = case.detail.as_deref().and_then(|detail| {
            detail.message.as_deref().or(Some(detail.trace.as_str()).filter(|trace| !trace.is_empty()))
        });
        let outcome = if retried { Outcome::Passed } else { case.outcome };
        let Case { suite, classname, name, duration_s, .. } = case;
        Self { suite, classname, name, outcome, retried, duration_s: *duration_s, message }
    }
}

struct Printer<'a> {
    out: BufWriter<StdoutLock<'static>>,
    format: Format,
    args: &'a Args,
    /// By [`Outcome`].
    counts: [usize; 4],
    suite_failures: Vec<String>,
    failure: Option<anyhow::Error>,
}

pub(super) fn run(args: &Args, format: Format) -> Result<Exit> {
    let name = args.file.display();
    let input: Box<dyn Read> = match args.file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(&args.file).with_context(|| format!("cannot read {name}"))?),
    };
    let out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut printer = Printer { out, format, args, counts: [0; 4], suite_failures: Vec::new(), failure: None };
    let reading = formats::read(input, &mut printer).with_context(|| name.to_string())?;
    printer.finish(&reading)?;
    for flaw in &reading.flaws {
        eprintln!("warning: {}", text::one_line(&format!("{name}:{}: {}", flaw.line, flaw.what)));
    }
    Ok(Exit::Yes)
}

impl Sink for Printer<'_> {
    fn case(&mut self, case: Case) {
        if self.failure.is_none() {
            self.failure = self.print(&case).err();
        }
        self.counts[case.outcome as usize] += 1;
    }

    fn suite_failure(&mut self, message: &str) {
        if self.suite_failures.len() < 100 {
            self.suite_failures.push(message.into());
        }
    }
}

impl Printer<'_> {
    fn print(&mut self, case: &Case) -> Result<()> {
        let (row, is_first, out) = (Row::of(case), self.counts == [0; 4], &mut self.out);
        let time = || row.duration_s.map_or("-".into(), text::duration);
        let gist = || row.message.map(|message| text::elide(&text::one_line(message), 160).into_owned());
        match self.format {
            Format::Json => {
                out.write_all(if is_first { b"{\"cases\":[" } else { b"," })?;
                serde_json::to_writer(out, &row).map_err(io::Error::from)?;
            }
            Format::Csv => {
                let lines = csv(&[row])?;
                let header = if is_first { 0 } else { lines.find('\n').map_or(0, |end| end + 1) };
                out.write_all(&lines.as_bytes()[header..])?;
            }
            Format::Markdown => {
                if is_first {
                    writeln!(out, "| Outcome | Time | Test | Message |\n| --- | --: | --- | --- |")?;
                }
                let (name, gist) = (text::markdown(row.name), text::markdown(&gist().unwrap_or_default()));
                writeln!(out, "| {} | {} | {name} | {gist} |", case.outcome, time())?;
            }
            Format::Text if self.args.all || matches!(case.outcome, Outcome::Failed | Outcome::Retried) => {
                writeln!(out, "{:<7}  {:>8}  {}", case.outcome, time(), text::one_line(row.name))?;
                gist().iter().try_for_each(|gist| writeln!(out, "{:19}{gist}", ""))?;
            }
            Format::Text => {}
        }
        Ok(())
    }

    fn finish(mut self, reading: &Reading) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        let [passed, failed, skipped, retried] = self.counts;
        match self.format {
            Format::Json => {
                let start = if self.counts == [0; 4] { "{\"cases\":[" } else { "" };
                let rest = serde_json::json!({
                    "status": reading.status,
                    "format": reading.format,
                    "flaws": reading.flaws,
                    "suite_failures": self.suite_failures,
                });
                writeln!(self.out, "{start}],{}", &rest.to_string()[1..])?;
            }
            Format::Text => {
                for message in &self.suite_failures {
                    writeln!(self.out, "suite failed  {}", text::elide(&text::one_line(message), 160))?;
                }
                let cases = text::count(passed + failed + skipped + retried, "case");
                let (format, status) = (reading.format, reading.status);
                let counts =
                    format!("{passed} passed, {retried} passed on a retry, {failed} failed, {skipped} skipped");
                writeln!(self.out, "{format} ({status}), {cases}: {counts}")?;
            }
            Format::Markdown | Format::Csv => {}
        }
        Ok(self.out.flush()?)
    }
}
