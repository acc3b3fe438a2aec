//! Taking turns with other replicas.

use std::time::Duration;

use service::{Database, Error, Result};

const LEASE: Duration = Duration::from_secs(300);
/// Work is given up well before its lease ends, so that no request is in flight when the next holder looks.
const DEADLINE: Duration = Duration::from_secs(200);

/// Does the work unless another process is at it.
pub(super) async fn exclusively<T>(
    database: &Database,
    name: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    let name = format!("bot/{name}");
    if !database.lease(&name, LEASE).await? {
        return Ok(None);
    }
    let given_up = |_| Error::Blocked("it took too long, and was given up".into());
    let done = tokio::time::timeout(DEADLINE, work).await.map_err(given_up)?;
    database.release(&name).await?;
    done.map(Some)
}
