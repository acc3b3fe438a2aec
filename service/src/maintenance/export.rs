use std::{
    fs::{self, File},
    path::Path,
};

use analysis::export::{Export, Table};
use model::{Filter, Window};
use store::{Address, Selection};

use super::Maintenance;
use crate::{
    Error, Result, compute,
    staged::{Staged, unwritable},
};

/// About as many results are in memory at once.
const SLICE_RESULTS: usize = 500_000;

impl Maintenance {
    /// Writes a table as Parquet: one file, or a folder with a file for each day. Gives the rows and the window.
    pub async fn export(&self, table: Table, filter: &Filter, path: &Path, by_day: bool) -> Result<(usize, Window)> {
        let selection = self.snapshots.selection(filter).await?;
        let slices = self.database.store().await?.slices(&selection, SLICE_RESULTS).await?;
        let is_same = |file: &Path| file.canonicalize().is_ok_and(|a| path.canonicalize().is_ok_and(|b| a == b));
        let is_free = || fs::read_dir(path).map_or(!path.exists(), |mut entries| entries.next().is_none());
        let objection = match &self.database.address {
            _ if by_day => (!is_free()).then_some("is in use: name a folder that is new or empty"),
            Address::Sqlite(file) if is_same(file) => Some("is the database: name another file"),
            _ => (path.exists() && !path.is_file()).then_some("is not a file: name one, or add --partition-by day"),
        };
        if let Some(objection) = objection {
            return Err(Error::Invalid(format!("it {objection}")));
        }
        let (staged, mut rows) = (Staged::beside(path)?, 0);
        if by_day {
            fs::create_dir(staged.path()).map_err(unwritable(path))?;
            for day in slices.chunk_by(|a, b| a.since.date_naive() == b.since.date_naive()) {
                let folder = staged.path().join(format!("day={}", day[0].since.date_naive()));
                fs::create_dir(&folder).map_err(unwritable(path))?;
                rows += self.write(table, filter, &selection, day, &folder.join(format!("{table}.parquet"))).await?;
            }
        } else {
            rows = self.write(table, filter, &selection, &slices, &staged.path()).await?;
        }
        staged.finish().map(|()| (rows, selection.window))
    }

    async fn write(
        &self,
        table: Table,
        filter: &Filter,
        selection: &Selection,
        slices: &[Window],
        path: &Path,
    ) -> Result<usize> {
        let mut export = Export::of(table, File::create(path).map_err(unwritable(path))?)?;
        let (store, mut loader, mut rows) = (self.database.store().await?, self.snapshots.loader().await?, 0);
        for &window in slices {
            let history = filter.apply(&loader.load(store, &Selection { window, ..selection.clone() }).await?);
            let written;
            (written, export) = compute(move || (export.write(&history), export)).await?;
            rows += written?;
        }
        Ok(export.finish().map(|()| rows)?)
    }
}
