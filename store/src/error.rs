use model::Id;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "there is no database at {address}: create it with `flakescope ingest` or `flakescope sync`, or name another with --db"
    )]
    Missing { address: String },

    #[error("cannot open the database {address} (set with --db or FLAKESCOPE_DB)")]
    Open { address: String, source: sqlx::Error },

    #[error(
        "the database {address} has format {found}, and this flakescope knows up to {known}: upgrade flakescope. Nothing was changed"
    )]
    Newer { address: String, found: i64, known: i64 },

    #[error("cannot migrate the database {address}")]
    Migrate { address: String, source: sqlx::migrate::MigrateError },

    #[error(
        "the stored run {run} is damaged ({what}): remove it with `flakescope db delete --run {run}` and ingest it again"
    )]
    Damaged { run: Id, what: String },

    #[error("it is not empty (the table `{table}` has rows): name a new database. Nothing was copied")]
    NotEmpty { table: String },

    #[error("the database failed: {0}")]
    Query(sqlx::Error),

    #[error("a stored value is not the JSON that it should be")]
    Json(#[from] serde_json::Error),

    #[error("cannot compress a run's results")]
    Compress(#[source] std::io::Error),

    #[error("database work was interrupted")]
    Interrupted(#[source] tokio::task::JoinError),
}

// Not `#[from]`: sqlx repeats its cause in its own message, so a chain would print it twice.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Query(error)
    }
}

impl Error {
    /// The database's server is out of reach, starting or stopping, so the same request may work later.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Query(cause) | Self::Open { source: cause, .. } if is_outage(cause))
    }
}

pub(crate) fn is_outage(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut => true,
        // PostgreSQL's classes for a failed connection, and for a server that is going down or coming up.
        sqlx::Error::Database(error) => {
            error.code().is_some_and(|code| code.len() == 5 && (code.starts_with("08") || code.starts_with("57P")))
        }
        _ => false,
    }
}
