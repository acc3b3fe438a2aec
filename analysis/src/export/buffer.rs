//! The values of one column, on their way into a Parquet file or out of one.

use bytes::Bytes;
use model::Id;
use parquet::{
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::{ParquetError, Result},
    file::writer::SerializedColumnWriter,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Whole,
    Number,
    /// In UTC, to the millisecond.
    Time,
}

impl Kind {
    pub(super) fn field(self, name: &str) -> String {
        match self {
            Self::Text => format!("optional binary {name} (STRING);"),
            Self::Whole => format!("optional int64 {name};"),
            Self::Number => format!("optional double {name};"),
            Self::Time => format!("optional int64 {name} (TIMESTAMP(MILLIS,true));"),
        }
    }
}

#[derive(Clone)]
pub(super) enum Cell {
    Null,
    Text(ByteArray),
    Whole(i64),
    Number(f64),
}

impl Cell {
    pub(super) fn text(value: impl ToString) -> Self {
        Self::Text(value.to_string().into_bytes().into())
    }

    pub(super) fn word(word: &'static str) -> Self {
        Self::Text(Bytes::from_static(word.as_bytes()).into())
    }

    pub(super) fn json(value: &impl serde::Serialize) -> Self {
        serde_json::to_vec(value).map_or(Self::Null, |json| Self::Text(json.into()))
    }

    pub(super) fn id(&self) -> Option<Id> {
        if let Self::Text(text) = self { text.as_utf8().ok()?.parse().ok() } else { None }
    }

    pub(super) fn read(column: ColumnReader, rows: usize) -> Result<Vec<Self>> {
        fn all<T: DataType>(mut column: ColumnReaderImpl<T>, rows: usize, cell: fn(T::T) -> Cell) -> Result<Vec<Cell>> {
            let (mut is_set, mut values) = (Vec::new(), Vec::new());
            column.read_records(rows, Some(&mut is_set), None, &mut values)?;
            let mut values = values.into_iter().map(cell);
            Ok(is_set.into_iter().map(|is_set| (is_set > 0).then(|| values.next()).flatten().into()).collect())
        }
        match column {
            ColumnReader::ByteArrayColumnReader(column) => all(column, rows, Self::Text),
            ColumnReader::Int64ColumnReader(column) => all(column, rows, Self::Whole),
            ColumnReader::DoubleColumnReader(column) => all(column, rows, Self::Number),
            _ => Err(ParquetError::General("the earlier file has a column of an unknown type".into())),
        }
    }
}

impl From<Option<Self>> for Cell {
    fn from(cell: Option<Self>) -> Self {
        cell.unwrap_or(Self::Null)
    }
}

pub(super) struct Buffer {
    is_set: Vec<i16>,
    values: Values,
}

enum Values {
    Text(Vec<ByteArray>),
    Whole(Vec<i64>),
    Number(Vec<f64>),
}

impl Buffer {
    pub(super) fn new(kind: Kind) -> Self {
        let values = match kind {
            Kind::Text => Values::Text(Vec::new()),
            Kind::Whole | Kind::Time => Values::Whole(Vec::new()),
            Kind::Number => Values::Number(Vec::new()),
        };
        Self { is_set: Vec::new(), values }
    }

    pub(super) fn len(&self) -> usize {
        self.is_set.len()
    }

    pub(super) fn push(&mut self, cell: Cell) {
        match (&mut self.values, cell) {
            (Values::Text(all), Cell::Text(value)) => all.push(value),
            (Values::Whole(all), Cell::Whole(value)) => all.push(value),
            (Values::Number(all), Cell::Number(value)) => all.push(value),
            _ => return self.is_set.push(0),
        }
        self.is_set.push(1);
    }

    pub(super) fn drain_into(&mut self, mut column: SerializedColumnWriter<'_>) -> Result<()> {
        fn write<T: DataType>(to: &mut SerializedColumnWriter<'_>, all: &mut Vec<T::T>, is_set: &[i16]) -> Result<()> {
            to.typed::<T>().write_batch(all, Some(is_set), None).map(|_| all.clear())
        }
        match &mut self.values {
            Values::Text(all) => write::<ByteArrayType>(&mut column, all, &self.is_set),
            Values::Whole(all) => write::<Int64Type>(&mut column, all, &self.is_set),
            Values::Number(all) => write::<DoubleType>(&mut column, all, &self.is_set),
        }?;
        self.is_set.clear();
        column.close()
    }
}
