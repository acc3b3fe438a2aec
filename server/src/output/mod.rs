//! Results on stdout, in the form that `--format` asks for.

mod csv;
mod table;

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde::Serialize;

pub(crate) use self::csv::csv;
pub(crate) use table::{Cell, Column, Table, Tone};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Csv,
}

impl Format {
    /// Prints rows: as data in JSON and CSV, and as `table` makes them for people.
    pub(crate) fn print_rows<R: Serialize>(self, rows: &[R], table: impl FnOnce() -> Table) -> Result<()> {
        match self {
            Self::Json => print_json(&rows),
            Self::Csv => print(&csv(rows)?),
            Self::Text => print(&table().text()),
            Self::Markdown => print(&table().markdown()),
        }
    }
}

/// Unlike `print!`, it does not panic when the reader has gone.
pub(crate) fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    serde_json::to_writer(&mut out, value).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

/// Keeps line breaks and tabs, and takes out everything else that a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}
