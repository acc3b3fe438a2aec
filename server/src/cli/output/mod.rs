//! Results on stdout, in the form that `--format` asks for.

mod fit;
mod prose;
mod table;

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde::Serialize;

pub(crate) use prose::Prose;
pub(crate) use table::{Cell, Column, Table, Tone};

use crate::csv::csv;

/// The exit statuses, the same for every command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Yes,
    No,
    /// It could not be done: usage, config, input or I/O.
    Failed,
    NotEnoughEvidence,
    /// That of the command which `exec` ran.
    Status(u8),
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Yes => 0,
            Exit::No => 1,
            Exit::Failed => 2,
            Exit::NotEnoughEvidence => 3,
            Exit::Status(status) => status,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Csv,
}

impl Format {
    /// Prints what a command has done: as data in JSON, and otherwise as a sentence.
    pub(crate) fn print_done(self, done: &impl Serialize, sentence: &str) -> Result<Exit> {
        let printed =
            if self == Self::Json { print_json(done) } else { print(&(model::text::printable(sentence) + "\n")) };
        printed.map(|()| Exit::Yes)
    }

    /// Prints rows: as data in JSON and CSV, and as `table` makes them for people.
    pub(crate) fn print_rows<R: Serialize>(self, rows: &[R], table: impl FnOnce() -> Table) -> Result<()> {
        match self {
            Self::Json => print_json(&rows),
            Self::Csv => print(&csv(rows)?),
            Self::Text => print(&table().text()),
            Self::Markdown => print(&table().markdown()),
        }
    }

    /// Prints an answer: whole in JSON, its rows in CSV, and as `prose` puts it for people.
    pub(crate) fn print_prose<R: Serialize>(
        self,
        answer: &impl Serialize,
        rows: &[R],
        prose: impl FnOnce() -> Prose,
    ) -> Result<()> {
        match self {
            Self::Json => print_json(answer),
            Self::Csv => print(&csv(rows)?),
            Self::Text => print(&prose().text()),
            Self::Markdown => print(&prose().markdown()),
        }
    }
}

pub(crate) fn print(text: &str) -> Result<()> {
    write_out(|out| out.write_all(text.as_bytes()))
}

/// A reader that has gone, as `head` does, is no error, and must not change a verdict's exit status.
pub(super) fn write_out(write: impl FnOnce(&mut BufWriter<io::StdoutLock<'_>>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    write_out(|out| {
        serde_json::to_writer(&mut *out, value)?;
        writeln!(out)
    })
}
