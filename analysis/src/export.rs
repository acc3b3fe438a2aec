//! Results as Parquet, one row each. The columns' names and types are a promise to whoever queries the files.

use std::{borrow::Cow, io::Write, sync::Arc};

use model::{History, StoredResult, StoredRun};
use parquet::{
    basic::Compression,
    data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::ParquetError,
    file::{
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::parser::parse_message_type,
};

/// Bounds the memory of a row group, however large one run is.
const ROWS_PER_GROUP: usize = 1 << 17;

#[derive(Debug, thiserror::Error)]
#[error("the Parquet file cannot be written")]
pub struct Error(#[from] ParquetError);

/// What a column holds, and how to get it from a run or from one of its results.
#[derive(Clone, Copy)]
enum Column {
    RunText(fn(&model::Run) -> Option<Cow<'_, str>>),
    Text(for<'a> fn(&'a History, StoredResult<'a>) -> Option<Cow<'a, str>>),
    Whole(fn(&model::Run) -> Option<i64>),
    Started,
    Seconds,
}

const COLUMNS: [(&str, Column); 23] = {
    use Column::{RunText, Seconds, Started, Text, Whole};
    [
        ("project", RunText(|run| Some(run.key.project.as_str().into()))),
        ("job", RunText(|run| Some(run.key.job.as_str().into()))),
        ("build", RunText(|run| Some(run.key.build.as_str().into()))),
        ("attempt", Whole(|run| Some(run.key.attempt.into()))),
        ("run_id", RunText(|run| Some(run.id().to_string().into()))),
        ("started", Started),
        ("trigger", RunText(|run| Some(run.trigger.to_string().into()))),
        ("run_outcome", RunText(|run| Some(run.outcome.to_string().into()))),
        ("branch", RunText(|run| run.branch.as_ref().map(Cow::from))),
        ("commit", RunText(|run| run.commit.as_ref().map(Cow::from))),
        ("pr", Whole(|run| Some(run.pull.as_ref()?.number.cast_signed()))),
        ("region", Text(|_, result| Some(result.region()?.value.as_str().into()))),
        ("dimensions", RunText(|run| Some(dimensions(run).into()))),
        ("suite", Text(|history, result| Some(history.test(result.test()).test.suite().into()))),
        ("classname", Text(|history, result| Some(history.test(result.test()).test.classname().into()))),
        ("test", Text(|history, result| Some(history.test(result.test()).test.name().into()))),
        ("outcome", Text(|_, result| Some(<&str>::from(result.outcome()).into()))),
        ("duration_s", Seconds),
        ("category", Text(|_, result| Some(<&str>::from(result.failure()?.category()).into()))),
        ("cluster", Text(|_, result| Some(result.failure()?.cluster_id().to_string().into()))),
        ("message", Text(|_, result| Some(result.failure()?.message.as_str().into()))),
        ("repository", RunText(|run| run.repository.as_ref().map(Cow::from))),
        ("variant", Text(|history, result| history.test(result.test()).test.variant().map(Cow::from))),
    ]
};

fn dimensions(run: &model::Run) -> String {
    serde_json::Value::from_iter(run.dimensions.iter().map(|(name, own)| (name, own.value.as_str()))).to_string()
}

/// Writes histories one after another into one Parquet file.
pub struct Export<W: Write> {
    file: W,
    /// Its bytes are passed on after each row group, since it could not write to a `file` that is not `Send`.
    writer: SerializedFileWriter<Vec<u8>>,
}

impl<W: Write> Export<W> {
    pub fn new(file: W) -> Result<Self, Error> {
        let fields = COLUMNS.map(|(name, column)| match column {
            Column::RunText(_) | Column::Text(_) => format!("optional binary {name} (STRING);"),
            Column::Whole(_) => format!("optional int64 {name};"),
            Column::Started => format!("optional int64 {name} (TIMESTAMP(MILLIS,true));"),
            Column::Seconds => format!("optional double {name};"),
        });
        let schema = parse_message_type(&format!("message results {{ {} }}", fields.concat()))?;
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
        Ok(Self { file, writer: SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))? })
    }

    /// Gives the number of rows.
    pub fn write(&mut self, history: &History) -> Result<usize, Error> {
        let rows: Vec<StoredResult<'_>> = history.runs.iter().map(Arc::as_ref).flat_map(StoredRun::results).collect();
        for rows in rows.chunks(ROWS_PER_GROUP) {
            let mut group = self.writer.next_row_group()?;
            let bytes = |text: Cow<'_, str>| ByteArray::from(text.as_bytes().to_vec());
            for (_, column) in COLUMNS {
                let Some(out) = group.next_column()? else { break };
                match column {
                    Column::RunText(of) => write::<ByteArrayType>(out, by_run(rows, |run| of(run).map(bytes))),
                    Column::Text(of) => {
                        write::<ByteArrayType>(out, rows.iter().map(|row| of(history, *row).map(bytes)))
                    }
                    Column::Whole(of) => write::<Int64Type>(out, by_run(rows, of)),
                    Column::Started => {
                        write::<Int64Type>(out, by_run(rows, |run| Some(run.started.timestamp_millis())))
                    }
                    Column::Seconds => write::<DoubleType>(out, rows.iter().map(|row| row.duration_s())),
                }?;
            }
            group.close()?;
            self.file.write_all(&std::mem::take(self.writer.inner_mut())).map_err(ParquetError::from)?;
        }
        Ok(rows.len())
    }

    /// Without this the file cannot be read.
    pub fn finish(mut self) -> Result<(), Error> {
        Ok(self.file.write_all(&self.writer.into_inner()?).map_err(ParquetError::from)?)
    }
}

/// A value for each row, worked out once for each run.
fn by_run<T: Clone>(rows: &[StoredResult<'_>], of: impl Fn(&model::Run) -> T) -> impl Iterator<Item = T> {
    let runs = rows.chunk_by(|a, b| std::ptr::eq(a.run(), b.run()));
    runs.flat_map(move |own| std::iter::repeat_n(of(own[0].run()), own.len()))
}

fn write<T: DataType>(
    mut column: SerializedColumnWriter<'_>,
    values: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let mut is_set = Vec::new();
    let values: Vec<_> = values.inspect(|value| is_set.push(value.is_some().into())).flatten().collect();
    column.typed::<T>().write_batch(&values, Some(&is_set), None)?;
    column.close()
}
