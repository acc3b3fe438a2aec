//! TestGrid's tabs, from a server or from a saved table.

mod grid;
mod location;
mod server;
mod source;
mod table;

use std::fs::File;

use model::{Origin, Problem};
use remote::Http;
use url::Url;

use self::grid::Grid;
pub use self::{location::Location, source::Tabs};
use super::{Cursor, Error, Message, RunSender, blocking, prow};

#[derive(Clone, Debug)]
pub struct Options {
    /// Where the v1 API is, if not on the host of the pages.
    pub api: Option<Url>,
    /// Read each tab's builds from its bucket first, and from the tab only those that the bucket lacks.
    pub follow: Option<prow::Access>,
}

/// Gives the folders, as `gs://…`, that the tabs name and that were not followed.
pub async fn ingest(
    sender: &RunSender,
    http: &Http,
    location: &Location,
    options: &Options,
    cursor: &mut Cursor,
) -> Result<Vec<String>, Error> {
    let (site, dashboard, tab) = match location {
        Location::File(path) => {
            let (file, place) = (path.clone(), path.display().to_string());
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let name = name.trim_end_matches(".gz").trim_end_matches(".json").to_owned();
            let grid = blocking(move || table::read(File::open(file).map_err(|error| error.to_string())?, &name));
            let grid = grid.await?.map_err(|what| Error::at(&place, what))?;
            return Ok(Vec::from_iter(ingest_grid(sender, grid, &place, options, cursor).await?));
        }
        Location::Dashboard { site, dashboard, tab } => (site, dashboard, tab),
    };
    let server = server::Server { http, site, api: options.api.as_ref(), dashboard };
    let tabs = match tab {
        Some(tab) => vec![tab.clone()],
        None => server.tabs().await?,
    };
    let (mut folders, mut failures) = (Vec::new(), Vec::new());
    for tab in &tabs {
        match server.grid(tab).await {
            Ok(mut grid) => {
                grid.since = Some(sender.since);
                folders.extend(ingest_grid(sender, grid, &server.page(tab), options, cursor).await?);
            }
            Err(error) => failures.push(error),
        }
    }
    if failures.len() == tabs.len() {
        return Err(failures.pop().unwrap_or_else(|| Error::at(location, "the dashboard has no tabs")));
    }
    for failure in failures {
        sender.send(Message::Problem(failure.to_problem())).await?;
    }
    Ok(folders)
}

async fn ingest_grid(
    sender: &RunSender,
    mut grid: Grid,
    place: &str,
    options: &Options,
    cursor: &mut Cursor,
) -> Result<Option<String>, Error> {
    let mut folder = grid.folder.as_ref().map(|folder| format!("gs://{folder}"));
    if let Some(access) = &options.follow
        && let Some(Ok(location)) = folder.take().map(|folder| folder.parse())
    {
        match prow::ingest(sender, access, &location, cursor).await {
            Err(Error::Stopped) => return Err(Error::Stopped),
            Err(error) => sender.send(Message::Problem(error.to_problem())).await?,
            Ok(()) => {}
        }
    }
    for flaw in grid.flaws.drain(..) {
        sender.send(Message::Problem(Problem::new(place, flaw))).await?;
    }
    let columns = sender.sift(Origin::TestGrid, grid.recent_columns(), |column| grid.key(sender, *column).id()).await?;
    let sender = sender.clone();
    blocking(move || grid.send_runs(&sender, &columns)).await??;
    Ok(folder)
}
