//! The archive's tables on a Trino cluster.

use analysis::export::{Kind, Table};
use chrono::NaiveDate;
use remote::{
    secret,
    trino::{Parameter, Trino},
};
use serde::de::DeserializeOwned;
use store::Selection;

use super::config::TrinoConfig;
use crate::{Error, Result};

pub(super) struct Engine {
    trino: Trino,
    schema: String,
}

/// Some days of a selection's runs: a condition that holds on every table, and the values of its parameters.
pub(super) struct Condition {
    sql: String,
    parameters: Vec<Parameter>,
}

impl Condition {
    pub(super) fn new(Selection { project, job, branch, .. }: &Selection, first: NaiveDate, last: NaiveDate) -> Self {
        let (mut sql, mut parameters) =
            (String::from("day BETWEEN ? AND ?"), vec![Parameter::Day(first), Parameter::Day(last)]);
        for (clause, value) in [(" AND project = ?", project), (" AND job = ?", job), (" AND branch = ?", branch)] {
            sql.extend(value.as_ref().map(|_| clause));
            parameters.extend(value.clone().map(Parameter::Text));
        }
        Self { sql, parameters }
    }
}

impl Engine {
    pub(super) fn new(TrinoConfig { url, catalog, schema, user, password_env, .. }: &TrinoConfig) -> Result<Self> {
        let password = |name: &String| {
            secret(name)
                .ok_or_else(|| Error::Blocked(format!("{name} is not set: it must hold the password for Trino")))
        };
        let password = password_env.as_ref().map(password).transpose()?;
        Ok(Self { trino: Trino::new(url.clone(), user, password, catalog, schema)?, schema: schema.clone() })
    }

    /// Tables that exist are left as they are.
    pub(super) async fn create_tables(&self, location: &str) -> Result<()> {
        self.trino.execute(&format!("CREATE SCHEMA IF NOT EXISTS \"{}\"", self.schema), &[]).await?;
        for table in Table::ALL {
            let columns =
                String::from_iter(table.columns().map(|(name, kind)| format!("\"{name}\" {}, ", type_of(kind))));
            let statement = format!(
                "CREATE TABLE IF NOT EXISTS {table} ({columns}day date) \
                 WITH (format = 'PARQUET', partitioned_by = ARRAY['day'], external_location = ?)"
            );
            self.trino.execute(&statement, &[Parameter::Text(format!("{location}/{table}"))]).await?;
        }
        self.find_partitions().await
    }

    /// Hive reads only the days that it has been told of.
    pub(super) async fn find_partitions(&self) -> Result<()> {
        for table in Table::ALL {
            // Trino takes no parameters in a CALL. The config admits only plain names for the schema.
            self.trino
                .execute(&format!("CALL system.sync_partition_metadata('{}', '{table}', 'ADD')", self.schema), &[])
                .await?;
        }
        Ok(())
    }

    /// Each `{selected}` in the statement stands for the condition.
    pub(super) async fn query<R: DeserializeOwned>(
        &self,
        statement: &'static str,
        Condition { sql, parameters }: &Condition,
        take: impl FnMut(R),
    ) -> Result<()> {
        let parameters = Vec::from_iter(statement.matches("{selected}").flat_map(|_| parameters.iter().cloned()));
        Ok(self.trino.query(&statement.replace("{selected}", sql), &parameters, take).await?)
    }
}

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Text => "varchar",
        Kind::Whole => "bigint",
        Kind::Number => "double",
        Kind::Time => "timestamp",
    }
}
