//! History as Parquet, for `export` and for the archive.

mod buffer;
mod table;

use std::{io::Write, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;
use model::{History, Id, TestIndex};
use parquet::{
    basic::Compression,
    errors::ParquetError,
    file::{
        properties::WriterProperties,
        reader::{FileReader, SerializedFileReader},
        writer::SerializedFileWriter,
    },
    schema::parser::parse_message_type,
};

pub use self::{
    buffer::Kind,
    table::{Particulars, Table, shape_of},
};
use self::{
    buffer::{Buffer, Cell},
    table::{Row, Source},
};

/// Bounds the memory of a row group, however large one run is.
const ROWS_PER_GROUP: usize = 1 << 17;

#[derive(Debug, thiserror::Error)]
#[error("the Parquet file cannot be written")]
pub struct Error(#[from] ParquetError);

/// Writes histories one after another into one Parquet file.
pub struct Export<W: Write> {
    file: W,
    table: Table,
    /// Its bytes are passed on after each row group, since it could not write to a `file` that is not `Send`.
    writer: SerializedFileWriter<Vec<u8>>,
    /// The next row group, by column.
    buffers: Vec<Buffer>,
}

impl<W: Write> Export<W> {
    /// Of [`Table::Results`].
    pub fn new(file: W) -> Result<Self, Error> {
        Self::of(Table::Results, file)
    }

    pub fn of(table: Table, file: W) -> Result<Self, Error> {
        let fields = String::from_iter(table.columns().map(|(name, kind)| kind.field(name)));
        let schema = parse_message_type(&format!("message {table} {{ {fields} }}"))?;
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
        let writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?;
        Ok(Self { file, table, writer, buffers: table.columns().map(|(_, kind)| Buffer::new(kind)).collect() })
    }

    /// Gives the number of rows.
    pub fn write(&mut self, history: &History) -> Result<usize, Error> {
        let rows: Vec<Row<'_>> = history.runs.iter().flat_map(|stored| self.table.rows(stored)).collect();
        let mut of_tests = vec![HashMap::default(); self.buffers.len()];
        for rows in rows.chunk_by(|a, b| std::ptr::eq(a.stored, b.stored)).flat_map(|run| run.chunks(ROWS_PER_GROUP)) {
            fill(self.table, &mut self.buffers, &mut of_tests, rows, history);
            self.flush_from(ROWS_PER_GROUP)?;
        }
        Ok(rows.len())
    }

    /// Takes over the rows of some runs from an earlier file of the same table. Columns that it lacks stay empty.
    pub fn copy(&mut self, file: Vec<u8>, is_kept: impl Fn(Id) -> bool) -> Result<(), Error> {
        let file = SerializedFileReader::new(Bytes::from(file))?;
        let schema = file.metadata().file_metadata().schema_descr();
        let place = |name: &str| schema.columns().iter().position(|column| column.name() == name);
        let runs = place("run_id").ok_or_else(|| ParquetError::General("the earlier file names no runs".into()))?;
        for group in 0..file.num_row_groups() {
            let group = file.get_row_group(group)?;
            let count = usize::try_from(group.metadata().num_rows()).unwrap_or_default();
            let read = |place| Cell::read(group.get_column_reader(place)?, count);
            let kept = Vec::from_iter(read(runs)?.iter().map(|run| run.id().is_some_and(&is_kept)));
            for ((name, _), buffer) in self.table.columns().zip(&mut self.buffers) {
                let cells = place(name).map_or_else(|| Ok(vec![Cell::Null; count]), read)?;
                cells.into_iter().zip(&kept).filter(|(_, kept)| **kept).for_each(|(cell, _)| buffer.push(cell));
            }
            self.flush_from(ROWS_PER_GROUP)?;
        }
        Ok(())
    }

    /// Writes a row group, if at least so many rows are waiting.
    fn flush_from(&mut self, rows: usize) -> Result<(), ParquetError> {
        if self.buffers.iter().any(|buffer| buffer.len() >= rows) {
            let mut group = self.writer.next_row_group()?;
            for buffer in &mut self.buffers {
                group.next_column()?.map(|column| buffer.drain_into(column)).transpose()?;
            }
            group.close()?;
            self.file.write_all(&std::mem::take(self.writer.inner_mut()))?;
        }
        Ok(())
    }

    /// Without this the file cannot be read.
    pub fn finish(self) -> Result<(), Error> {
        self.into_inner().map(drop)
    }

    /// Finishes the file, and gives it back.
    pub fn into_inner(mut self) -> Result<W, Error> {
        self.flush_from(1)?;
        self.file.write_all(&self.writer.into_inner()?).map_err(ParquetError::from)?;
        Ok(self.file)
    }
}

/// Adds some rows of one run. It is not generic, so that it is optimised here and not in the caller's crate.
fn fill(
    table: Table,
    buffers: &mut [Buffer],
    of_tests: &mut [HashMap<TestIndex, Cell>],
    rows: &[Row<'_>],
    history: &History,
) {
    for (((_, _, source), buffer), of_tests) in table.sources().iter().zip(buffers).zip(of_tests) {
        match source {
            Source::Run(of) => {
                let cell = of(rows[0].stored, history);
                rows.iter().for_each(|_| buffer.push(cell.clone()));
            }
            Source::Test(of) => {
                let mut cell = |test| of_tests.entry(test).or_insert_with(|| of(history.test(test))).clone();
                rows.iter().for_each(|row| buffer.push(row.test().map_or(Cell::Null, &mut cell)));
            }
            Source::Row(of) => rows.iter().for_each(|row| buffer.push(of(row))),
        }
    }
}
