use std::{
    convert::Infallible,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    time::{Duration, Instant},
};

use model::Secret;
use sqlx::{AnyConnection, AnyPool, Connection, Executor, any::AnyPoolOptions};
use url::Url;

use crate::{Error, Result, Store, error::is_outage, sql::Engine};

/// How long to wait for another process that is writing to the same SQLite file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
const POSTGRES_CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A SQLite path or a PostgreSQL URL. It prints without its credentials.
#[derive(Clone, Debug)]
pub enum Address {
    Sqlite(PathBuf),
    Postgres(Secret),
}

impl FromStr for Address {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Self::Postgres(Secret::new(text)),
            Some(("sqlite", path)) => Self::Sqlite(path.into()),
            // Never a file name: that would put a password into a message or onto the disk.
            Some(_) => Self::Postgres(Secret::new(text)),
            None => Self::Sqlite(text.into()),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            // A password with a stray `/` or `#` parses as a host and a path, and leaves its `@` behind.
            Self::Postgres(url) => match Url::parse(url.expose()) {
                Ok(url) if !url[url::Position::BeforeHost..].contains('@') => {
                    write!(f, "{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
                }
                _ => f.write_str("postgres://…"),
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A database that does not exist is an error.
    Existing,
    Create,
}

impl Store {
    /// Opens the database and brings its format up to date. One from a newer release is refused untouched.
    pub async fn open(address: &Address, access: Access) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let failed = |source| Error::Open { address: address.to_string(), source };
        let missing = || Error::Missing { address: address.to_string() };
        let store = match address {
            Address::Sqlite(path) if access == Access::Existing && !path.exists() => return Err(missing()),
            Address::Sqlite(path) => Self::on_sqlite(path),
            Address::Postgres(url) => Self::on_postgres(url),
        }
        .map_err(failed)?;
        let known = store.engine.migrator().iter().map(|migration| migration.version).max().unwrap_or(0);
        match store.format_version().await.map_err(failed)? {
            0 if access == Access::Existing => return Err(missing()),
            found if found > known => return Err(Error::Newer { address: address.to_string(), found, known }),
            found if found < known => store.migrate(address).await?,
            _ => {}
        }
        Ok(store)
    }

    fn on_sqlite(path: &Path) -> sqlx::Result<Self> {
        let file = Url::from_file_path(std::path::absolute(path)?)
            .map_err(|()| sqlx::Error::Configuration("the path is not a file name".into()))?;
        let url = format!("sqlite://{}?mode=rwc", file.path());
        let pool = |connections| {
            let options = AnyPoolOptions::new().max_connections(connections).test_before_acquire(false);
            let options = options.acquire_timeout(2 * BUSY_TIMEOUT).after_connect(|connection, _| {
                // FULL, because a run that was acknowledged must survive a power cut too.
                let setup = format!("PRAGMA busy_timeout = {}; PRAGMA synchronous = FULL", BUSY_TIMEOUT.as_millis());
                Box::pin(async move { connection.execute(sqlx::AssertSqlSafe(setup)).await.map(drop) })
            });
            options.connect_lazy(&url)
        };
        Ok(Self::over(Engine::Sqlite, pool(4)?, pool(1)?))
    }

    fn on_postgres(url: &Secret) -> sqlx::Result<Self> {
        if !url.expose().starts_with("postgres") {
            return Err(sqlx::Error::Configuration("it is neither a path nor a postgres:// URL".into()));
        }
        let pool = AnyPoolOptions::new().acquire_timeout(POSTGRES_CONNECT_TIMEOUT).connect_lazy(url.expose())?;
        Ok(Self::over(Engine::Postgres, pool.clone(), pool))
    }

    fn over(engine: Engine, readers: AnyPool, writers: AnyPool) -> Self {
        Self { engine, readers, writers, test_numbers: Default::default() }
    }

    /// The newest migration that was applied, or 0.
    async fn format_version(&self) -> sqlx::Result<i64> {
        let exists = match self.engine {
            Engine::Sqlite => "SELECT count(*) FROM sqlite_master WHERE name = '_sqlx_migrations'",
            Engine::Postgres => "SELECT count(to_regclass('_sqlx_migrations'))",
        };
        let mut connection = self.readers.acquire().await?;
        if sqlx::query_scalar::<_, i64>(exists).fetch_one(&mut *connection).await? == 0 {
            return Ok(0);
        }
        sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations").fetch_one(&mut *connection).await
    }

    async fn migrate(&self, address: &Address) -> Result<()> {
        let failed = |source| Error::Migrate { address: address.to_string(), source };
        let migrator = self.engine.migrator();
        if self.engine == Engine::Postgres {
            return migrator.run_direct(None, &mut *self.writers.acquire().await?, false).await.map_err(failed);
        }
        // The migrator locks nothing on SQLite, so one transaction keeps a second process out.
        self.use_write_ahead_log().await?;
        let mut tx = self.begin_write().await?;
        migrator.run_direct(None, &mut *tx, false).await.map_err(failed)?;
        Ok(tx.commit().await?)
    }

    /// This one statement ignores the busy timeout when two processes race to create the file.
    async fn use_write_ahead_log(&self) -> sqlx::Result<()> {
        let deadline = Instant::now() + BUSY_TIMEOUT;
        loop {
            match self.writers.execute("PRAGMA journal_mode = WAL").await {
                Err(error) if is_busy(&error) && Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                done => return done.map(drop),
            }
        }
    }
}

/// Asks a database whether it is there, on a connection of its own, so that a busy pool is not taken for an outage.
pub struct Probe {
    address: Address,
    connection: Option<AnyConnection>,
}

impl Probe {
    pub fn new(address: Address) -> Self {
        Self { address, connection: None }
    }

    /// A file is always there. A server that refuses one more connection is too.
    pub async fn is_answered(&mut self, within: Duration) -> bool {
        let Address::Postgres(url) = &self.address else { return true };
        let kept = self.connection.take();
        let ask = async {
            if let Some(mut connection) = kept
                && connection.ping().await.is_ok()
            {
                return Ok(connection);
            }
            AnyConnection::connect(url.expose()).await
        };
        match tokio::time::timeout(within, ask).await {
            Ok(Ok(connection)) => self.connection = Some(connection),
            Ok(Err(error)) => return !is_outage(&error),
            Err(_) => return false,
        }
        true
    }
}

fn is_busy(error: &sqlx::Error) -> bool {
    const SQLITE_BUSY: u32 = 5;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    code.is_some_and(|code| code & 0xff == SQLITE_BUSY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_never_shows_its_password() {
        let shown = |text: &str| text.parse::<Address>().unwrap().to_string();
        assert_eq!(shown("postgres://app:hunter2@db:5432/ci?password=hunter2"), "postgres://db:5432/ci");
        assert_eq!(shown("postgres://app:12/hunter2@db/ci"), "postgres://…");
        assert_eq!(shown("mysql://app:hunter2@db/ci"), "mysql://db/ci");
        assert_eq!(shown("data/ci.db"), "data/ci.db");
    }
}
