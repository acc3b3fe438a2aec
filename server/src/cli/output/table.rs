use std::mem::take;

use comfy_table::{Attribute, CellAlignment, Color, presets};
use model::text;

use super::fit::fitted;

/// Where stdout is no terminal, or one that does not say.
const DEFAULT_WIDTH: usize = 160;
const NARROWEST_NAME: usize = 40;
const GAP: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Column {
    Text(&'static str),
    /// Aligned to the right.
    Number(&'static str),
    /// Long text, which loses its middle where the terminal is too narrow.
    Wide(&'static str),
}

impl Column {
    fn title(self) -> &'static str {
        let (Self::Text(title) | Self::Number(title) | Self::Wide(title)) = self;
        title
    }
}

/// Colour on a terminal. The words must say the same without it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
    Faint,
}

#[derive(Clone, Debug)]
pub(crate) struct Cell {
    text: String,
    tone: Tone,
}

impl Cell {
    pub(crate) fn new(text: impl ToString, tone: Tone) -> Self {
        Self { text: text::one_line(&text.to_string()), tone }
    }

    pub(crate) fn plain(text: impl ToString) -> Self {
        Self::new(text, Tone::Plain)
    }

    /// A dash for what is unknown.
    pub(crate) fn optional(text: Option<impl ToString>) -> Self {
        text.map_or_else(|| Self::new("-", Tone::Faint), Self::plain)
    }
}

/// A table for people. Its cells may hold hostile text.
#[derive(Debug)]
pub(crate) struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
    notes: Vec<String>,
}

impl Table {
    pub(crate) fn new<const N: usize>(columns: [Column; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        Self { columns: columns.into(), rows: rows.into_iter().map(Into::into).collect(), notes: Vec::new() }
    }

    /// A sentence below the table. A table without rows shows only its notes.
    pub(crate) fn note(mut self, note: impl Into<Option<String>>) -> Self {
        self.notes.extend(note.into());
        self
    }

    pub(crate) fn text(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        if !colour_is_wanted() {
            table.force_no_tty();
        }
        let room = self.room_for_wide_columns(terminal_width().unwrap_or(DEFAULT_WIDTH));
        let title =
            |column: &Column| comfy_table::Cell::new(column.title().to_uppercase()).add_attribute(Attribute::Bold);
        table.set_header(self.columns.iter().map(title));
        let mut shown: Vec<Vec<String>> = (self.columns.iter().enumerate())
            .map(|(at, column)| {
                let texts: Vec<&str> = self.rows.iter().map(|row| row[at].text.as_str()).collect();
                fitted(&texts, if matches!(column, Column::Wide(_)) { room } else { usize::MAX })
            })
            .collect();
        for (at, row) in self.rows.iter().enumerate() {
            let cell = |(cell, texts): (&Cell, &mut Vec<String>)| {
                toned(comfy_table::Cell::new(take(&mut texts[at])), cell.tone)
            };
            table.add_row(row.iter().zip(&mut shown).map(cell));
        }
        for (shown, column) in table.column_iter_mut().zip(&self.columns) {
            shown.set_padding((0, GAP as u16));
            if matches!(column, Column::Number(_)) {
                shown.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.with_notes(table.trim_fmt(), text::one_line)
    }

    pub(crate) fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule = |column: &Column| if matches!(column, Column::Number(_)) { "--:" } else { "---" }.to_owned();
        let head = [
            line(self.columns.iter().map(|column| column.title().to_owned()).collect()),
            line(self.columns.iter().map(rule).collect()),
        ];
        let body = self.rows.iter().map(|row| line(row.iter().map(|cell| text::markdown(&cell.text)).collect()));
        self.with_notes(head.into_iter().chain(body).collect::<Vec<_>>().join("\n"), text::markdown)
    }

    fn room_for_wide_columns(&self, width: usize) -> usize {
        let (mut wide, mut taken) = (0, GAP * self.columns.len());
        for (index, column) in self.columns.iter().enumerate() {
            let widths = self.rows.iter().map(|row| row[index].text.chars().count());
            match column {
                Column::Wide(_) => wide += 1,
                _ => taken += widths.fold(column.title().len(), usize::max),
            }
        }
        (width.saturating_sub(taken) / usize::max(wide, 1)).max(NARROWEST_NAME)
    }

    fn with_notes(&self, table: String, safe: fn(&str) -> String) -> String {
        let notes = self.notes.iter().map(|note| safe(note)).collect::<Vec<_>>().join("\n");
        let parts = [if self.rows.is_empty() { String::new() } else { table }, notes];
        parts.iter().filter(|part| !part.is_empty()).map(|part| format!("{part}\n")).collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn colour_is_wanted() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub(super) fn terminal_width() -> Option<usize> {
    comfy_table::Table::new().width().filter(|width| *width > 0).map(usize::from)
}

fn toned(cell: comfy_table::Cell, tone: Tone) -> comfy_table::Cell {
    match tone {
        Tone::Plain => cell,
        Tone::Good => cell.fg(Color::Green),
        Tone::Warning => cell.fg(Color::Yellow),
        Tone::Bad => cell.fg(Color::Red),
        Tone::Faint => cell.add_attribute(Attribute::Dim),
    }
}
