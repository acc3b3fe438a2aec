//! What differs between the engines, and the only SQL that is built at run time: from constants and numbers.

use std::fmt::Write;

use sqlx::{AssertSqlSafe, migrate::Migrator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
}

/// Far below both engines' limits on the values of a statement, at up to a dozen columns.
pub(crate) const ROWS_PER_STATEMENT: usize = 500;

impl Engine {
    pub(crate) fn migrator(self) -> &'static Migrator {
        match self {
            Self::Sqlite => &migrations::SQLITE,
            Self::Postgres => &migrations::POSTGRES,
        }
    }

    /// A SQLite transaction that reads first fails at once when it later finds another writer, whatever the timeout.
    pub(crate) fn begin_write(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN IMMEDIATE",
            Self::Postgres => "BEGIN",
        }
    }

    pub(crate) fn begin_snapshot(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN",
            Self::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        }
    }

    /// `statement` with `{values}` replaced by placeholders for that many rows and columns.
    pub(crate) fn values(self, statement: &'static str, rows: usize, columns: usize) -> AssertSqlSafe<String> {
        AssertSqlSafe(statement.replace("{values}", &self.placeholders(rows, columns)))
    }

    pub(crate) fn placeholders(self, rows: usize, columns: usize) -> String {
        let mut text = String::new();
        for index in 0..rows * columns {
            text.push_str(match (index, index % columns) {
                (0, _) => "(",
                (_, 0) => "),(",
                _ => ",",
            });
            // SQLite looks `$N` up by name, which is quadratic in their number.
            let _ = match self {
                Self::Sqlite => write!(text, "?"),
                Self::Postgres => write!(text, "${}", index + 1),
            };
        }
        text + ")"
    }

    /// `statement` with `{skip_locked}` replaced. SQLite has one writer, so it has nothing to skip.
    pub(crate) fn skipping_locked(self, statement: &'static str) -> AssertSqlSafe<String> {
        let clause = if self == Self::Postgres { "FOR UPDATE SKIP LOCKED" } else { "" };
        AssertSqlSafe(statement.replace("{skip_locked}", clause))
    }
}

/// `statement` with `{list}` replaced by the numbers, of which there is at least one.
pub(crate) fn listing(statement: &'static str, numbers: impl IntoIterator<Item = i64>) -> AssertSqlSafe<String> {
    let list: Vec<String> = numbers.into_iter().map(|number| number.to_string()).collect();
    AssertSqlSafe(statement.replace("{list}", &list.join(",")))
}

/// PostgreSQL refuses NUL in text.
pub(crate) fn text(value: &str) -> String {
    value.replace('\0', "\u{fffd}")
}

/// `statement` with `{of_project}` replaced by a condition on `$1`, which holds the project. One condition for both
/// cases would keep an index on the project from being used.
pub(crate) fn of_project(statement: &str, project: Option<&str>) -> String {
    statement.replace("{of_project}", if project.is_some() { "project = $1" } else { "CAST($1 AS TEXT) IS NULL" })
}
