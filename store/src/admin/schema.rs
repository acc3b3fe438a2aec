//! The tables as the database itself lists them, so that a copy cannot forget one that a migration adds.

use std::collections::BTreeMap;

use crate::{Result, Store, sql::Engine};

/// Each table's columns, in order.
pub type Schema = BTreeMap<String, Vec<Column>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub(super) name: String,
    pub(super) kind: Kind,
    is_required: bool,
    /// The database numbers it.
    pub(super) is_identity: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Integer,
    Text,
    Bytes,
}

impl Store {
    /// The same on both engines.
    pub async fn schema(&self) -> Result<Schema> {
        let sql = match self.engine {
            Engine::Sqlite => {
                r#"SELECT t.name, c.name, lower(c.type), max(c."notnull", min(c.pk, 1)), c.pk = 1 AND c.type = 'INTEGER'
                   FROM sqlite_master t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' AND t.name <> '_sqlx_migrations' ORDER BY c.cid"#
            }
            Engine::Postgres => {
                "SELECT table_name::text, column_name::text, data_type::text,
                        (is_nullable = 'NO')::int::bigint, (is_identity = 'YES')::int::bigint
                 FROM information_schema.columns JOIN pg_tables ON (schemaname, tablename) = (table_schema, table_name)
                 WHERE table_schema = current_schema() AND table_name <> '_sqlx_migrations' ORDER BY ordinal_position"
            }
        };
        let rows: Vec<(String, String, String, i64, i64)> = sqlx::query_as(sql).fetch_all(&self.readers).await?;
        let mut schema = Schema::new();
        for (table, name, kind, required, identity) in rows {
            let kind = match kind.as_str() {
                "integer" | "bigint" => Kind::Integer,
                "blob" | "bytea" => Kind::Bytes,
                _ => Kind::Text,
            };
            let column = Column { name, kind, is_required: required == 1, is_identity: identity == 1 };
            schema.entry(table).or_default().push(column);
        }
        Ok(schema)
    }
}
