use serde::{Serialize, de::DeserializeOwned};
use sqlx::AnyConnection;

use crate::{Result, Store, sql};

/// A small value that is stored as JSON under a project and a name. New fields need a serde default.
pub trait Document: Serialize + DeserializeOwned {
    /// Stored with each value: never change it.
    const KIND: &'static str;
}

impl Store {
    pub async fn put<D: Document>(&self, project: &str, name: &str, document: &D) -> Result<()> {
        put(&mut *self.writers.acquire().await?, project, name, document).await
    }

    pub async fn get<D: Document>(&self, project: &str, name: &str) -> Result<Option<D>> {
        get(&mut *self.readers.acquire().await?, project, name).await
    }

    /// All of one kind, in one project or in every one, ordered by project and name.
    pub async fn all<D: Document>(&self, project: Option<&str>) -> Result<Vec<D>> {
        let sql = "SELECT project, name, body FROM documents WHERE kind = $1 AND project = coalesce($2, project)";
        let query = sqlx::query_as(sql).bind(D::KIND).bind(project.map(sql::text));
        let mut rows: Vec<(String, String, String)> = query.fetch_all(&self.readers).await?;
        rows.sort();
        rows.iter().map(|(_, _, body)| Ok(serde_json::from_str(body)?)).collect()
    }

    pub async fn remove<D: Document>(&self, project: &str, name: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM documents WHERE kind = $1 AND project = $2 AND name = $3");
        query.bind(D::KIND).bind(sql::text(project)).bind(sql::text(name)).execute(&self.writers).await?;
        Ok(())
    }
}

pub(crate) async fn put<D: Document>(db: &mut AnyConnection, project: &str, name: &str, document: &D) -> Result<()> {
    let sql = "INSERT INTO documents (kind, project, name, body) VALUES ($1, $2, $3, $4)
               ON CONFLICT (kind, project, name) DO UPDATE SET body = excluded.body";
    let query = sqlx::query(sql).bind(D::KIND).bind(sql::text(project)).bind(sql::text(name));
    query.bind(serde_json::to_string(document)?).execute(db).await?;
    Ok(())
}

pub(crate) async fn get<D: Document>(db: &mut AnyConnection, project: &str, name: &str) -> Result<Option<D>> {
    let query = sqlx::query_scalar("SELECT body FROM documents WHERE kind = $1 AND project = $2 AND name = $3");
    let query = query.bind(D::KIND).bind(sql::text(project)).bind(sql::text(name));
    let body: Option<String> = query.fetch_optional(db).await?;
    Ok(body.map(|body| serde_json::from_str(&body)).transpose()?)
}
