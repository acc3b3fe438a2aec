use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe, Row, any::AnyRow};

use super::schema::{Column, Kind};
use crate::{Error, Result, Store, sql::Engine};

/// Few, because one row of `results` is a whole run.
const ROWS_AT_ONCE: usize = 100;

/// The number of rows in each table.
pub type Copied = BTreeMap<String, usize>;

impl Store {
    /// Copies one state of this database into an empty one of either engine: all of it, or nothing.
    pub async fn copy_to(&self, target: &Self) -> Result<Copied> {
        // Only those that both have: either database may hold somebody else's tables too.
        let (ours, mut tables) = (self.schema().await?, Vec::from_iter(target.schema().await?));
        tables.retain(|(name, _)| ours.contains_key(name) && name != "revision");
        // The others refer to it.
        tables.sort_by_key(|(name, _)| name != "runs");

        let (mut to, _) = target.begin_revision().await?;
        for (table, _) in &tables {
            let any = AssertSqlSafe(format!("SELECT 1 FROM {} LIMIT 1", quoted(table)));
            if sqlx::query(any).fetch_optional(&mut *to).await?.is_some() {
                return Err(Error::NotEmpty { table: table.clone() });
            }
        }
        let mut from = self.begin_snapshot().await?;
        let (number, epoch): (i64, i64) =
            sqlx::query_as("SELECT number, epoch FROM revision").fetch_one(&mut *from).await?;
        let follow = sqlx::query("UPDATE revision SET number = number + $1, epoch = epoch + $2 + 1");
        follow.bind(number).bind(epoch).execute(&mut *to).await?;
        let mut copied = Copied::new();
        for (table, columns) in tables {
            copied.insert(table.clone(), copy_table(&mut from, &mut to, target.engine, &table, &columns).await?);
        }
        from.commit().await?;
        to.commit().await?;
        Ok(copied)
    }
}

async fn copy_table(
    from: &mut AnyConnection,
    to: &mut AnyConnection,
    engine: Engine,
    table: &str,
    columns: &[Column],
) -> Result<usize> {
    let (table, names) = (quoted(table), Vec::from_iter(columns.iter().map(|column| quoted(&column.name))).join(","));
    let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT {names} FROM {table}"))).fetch(from);
    let (mut count, mut batch) = (0, Vec::<AnyRow>::new());
    loop {
        let row = rows.try_next().await?;
        let is_last = row.is_none();
        batch.extend(row);
        if batch.len() == ROWS_AT_ONCE || (is_last && !batch.is_empty()) {
            count += batch.len();
            let values = engine.placeholders(batch.len(), columns.len());
            let mut add = sqlx::query(AssertSqlSafe(format!("INSERT INTO {table} ({names}) VALUES {values}")));
            for row in batch.drain(..) {
                for (at, column) in columns.iter().enumerate() {
                    add = match column.kind {
                        Kind::Integer => add.bind(row.try_get::<Option<i64>, _>(at)?),
                        Kind::Text => add.bind(row.try_get::<Option<String>, _>(at)?),
                        Kind::Bytes => add.bind(row.try_get::<Option<Vec<u8>>, _>(at)?),
                    };
                }
            }
            add.execute(&mut *to).await?;
        }
        if is_last {
            break;
        }
    }
    // SQLite goes on from the highest number by itself.
    for column in columns.iter().filter(|column| column.is_identity && engine == Engine::Postgres) {
        let reset =
            format!("SELECT setval(pg_get_serial_sequence($1, $2), max({})) FROM {table}", quoted(&column.name));
        sqlx::query(AssertSqlSafe(reset)).bind(&table).bind(&column.name).execute(&mut *to).await?;
    }
    Ok(count)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
