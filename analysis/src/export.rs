//! Results as Parquet, one row each. The columns' names and types are a promise to whoever queries the files.

use std::io::Write;

use model::{History, StoredResult, StoredRun};
use polars::{io::parquet::write::BatchedWriter, prelude::*};

use crate::Error;

/// Bounds the memory of a frame, however large one run is.
const ROWS_PER_GROUP: usize = 1 << 17;

/// Writes histories one after another into one Parquet file.
pub struct Export<W: Write>(BatchedWriter<W>);

impl<W: Write> Export<W> {
    pub fn new(file: W) -> Result<Self, Error> {
        let mut schema = Schema::clone(frame(&History::default(), &[])?.schema());
        // Parquet stores a time as the integer that the frames hold, so polars' own time types need not be built.
        schema.insert("started".into(), DataType::Datetime(TimeUnit::Milliseconds, Some(TimeZone::UTC)));
        Ok(Self(ParquetWriter::new(file).batched(&schema)?))
    }

    /// Gives the number of rows.
    pub fn write(&mut self, history: &History) -> Result<usize, Error> {
        let runs: Vec<_> = history.runs.iter().map(|stored| Shared::of(stored)).collect();
        let mut rows = runs.iter().flat_map(|run| run.stored.results().map(move |result| (run, result)));
        let mut count = 0;
        loop {
            let group: Vec<_> = rows.by_ref().take(ROWS_PER_GROUP).collect();
            if group.is_empty() {
                return Ok(count);
            }
            self.0.write_batch(frame(history, &group)?.rechunk_mut())?;
            count += group.len();
        }
    }

    /// Without this the file cannot be read.
    pub fn finish(self) -> Result<(), Error> {
        self.0.finish()?;
        Ok(())
    }
}

/// A run, with the texts that all of its rows share.
struct Shared<'a> {
    stored: &'a StoredRun,
    id: String,
    trigger: String,
    outcome: String,
    dimensions: String,
}

impl<'a> Shared<'a> {
    fn of(stored: &'a StoredRun) -> Self {
        let run = &stored.run;
        let dimensions = run.dimensions.iter().map(|(name, dimension)| (name, dimension.value.as_str()));
        Self {
            stored,
            id: run.id().to_string(),
            trigger: run.trigger.to_string(),
            outcome: run.outcome.to_string(),
            dimensions: serde_json::Value::from_iter(dimensions).to_string(),
        }
    }
}

fn frame(history: &History, rows: &[(&Shared<'_>, StoredResult<'_>)]) -> PolarsResult<DataFrame> {
    macro_rules! columns {
        (|$run:ident, $result:ident| $($name:literal => $value:expr,)*) => {
            vec![$(Column::new($name.into(), Vec::from_iter(rows.iter().map(|&($run, $result)| {
                let _ = ($run, $result);
                $value
            })))),*]
        };
    }
    DataFrame::new_infer_height(columns! { |run, result|
        "project" => result.run().key.project.as_str(),
        "job" => result.run().key.job.as_str(),
        "build" => result.run().key.build.as_str(),
        "attempt" => i64::from(result.run().key.attempt),
        "run_id" => run.id.as_str(),
        "started" => result.run().started.timestamp_millis(),
        "trigger" => run.trigger.as_str(),
        "run_outcome" => run.outcome.as_str(),
        "branch" => result.run().branch.as_deref(),
        "commit" => result.run().commit.as_deref(),
        "pr" => result.run().pull.as_ref().map(|pull| pull.number.cast_signed()),
        "region" => result.region().map(|region| region.value.as_str()),
        "dimensions" => run.dimensions.as_str(),
        "suite" => history.test(result.test()).test.suite(),
        "classname" => history.test(result.test()).test.classname(),
        "test" => history.test(result.test()).test.name(),
        "outcome" => <&str>::from(result.outcome()),
        "duration_s" => result.duration_s(),
        "category" => result.failure().map(|failure| <&str>::from(failure.category())),
        "cluster" => result.failure().map(|failure| failure.cluster_id().to_string()),
        "message" => result.failure().map(|failure| failure.message.as_str()),
        "repository" => result.run().repository.as_deref(),
        "variant" => history.test(result.test()).test.variant(),
    })
}
