use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{Error, Result};
use utoipa::{
    IntoParams, ToSchema,
    openapi::{RefOr, Schema},
};

use crate::csv::csv;

const DEFAULT_LIMIT: usize = 100;
pub(crate) const MAX_LIMIT: usize = 1000;

pub(crate) struct Answer {
    pub(crate) body: String,
    pub(crate) form: Form,
    pub(crate) page: Option<Page>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    #[default]
    Json,
    Csv,
    #[serde(skip)]
    Text,
}

#[derive(Clone, Copy)]
pub(crate) struct Page {
    pub(crate) offset: usize,
    pub(crate) limit: usize,
    pub(crate) total: usize,
}

impl Page {
    /// The offset of the next page, where there is one.
    pub(crate) fn next(self) -> Option<usize> {
        Some(self.offset + self.limit).filter(|next| *next < self.total)
    }
}

/// An answer whose JSON is a `T`, or with `IS_LIST` an array of them. The OpenAPI document takes its schema from that.
pub(super) struct One<T, const IS_LIST: bool = false>(pub(super) Answer, PhantomData<fn() -> T>);
pub(super) type List<T> = One<T, true>;

impl<T, const IS_LIST: bool> One<T, IS_LIST> {
    pub(super) fn new(body: String, form: Form, page: Option<Page>) -> Self {
        Self(Answer { body, form, page }, PhantomData)
    }
}

pub(super) fn one<T: Serialize>(value: &T) -> Result<One<T>> {
    Ok(One::new(serde_json::to_string(value)?, Form::Json, None))
}

pub(crate) type Schemas = Vec<(String, RefOr<Schema>)>;

pub(crate) fn reference_to<T: ToSchema>(schemas: &mut Schemas) -> Value {
    schemas.push((T::name().into(), T::schema()));
    T::schemas(schemas);
    json!({"$ref": format!("#/components/schemas/{}", T::name())})
}

#[derive(Deserialize, IntoParams)]
pub(super) struct Format {
    /// A list in CSV has every row, unless `limit` is given
    #[param(inline)]
    pub(super) format: Option<Form>,
}

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[serde(default)]
pub(super) struct Paging {
    /// At most this many rows
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// Skip this many rows
    offset: u32,
    /// A list in CSV has every row, unless `limit` is given
    #[param(inline)]
    format: Form,
}

impl Paging {
    /// One page of the rows. CSV is an export, so it has all of them unless a limit is given.
    pub(super) fn of<T, R: Serialize + std::borrow::Borrow<T>>(self, rows: &[R]) -> Result<List<T>> {
        let (shown, answer) = self.part_of(rows)?;
        answer(shown).map(|One(answer, _)| One(answer, PhantomData))
    }

    /// What is made of one page of the rows: as it is in JSON, and laid `flat` in CSV.
    pub(super) fn made_of<R, T: Serialize, F: Serialize>(
        self,
        rows: &[R],
        make: impl FnOnce(&[R]) -> T,
        flat: fn(&T) -> Vec<F>,
    ) -> Result<One<T>> {
        let (shown, page) = self.select(rows, DEFAULT_LIMIT)?;
        let body =
            if self.format == Form::Csv { csv(&flat(&make(shown))) } else { serde_json::to_string(&make(shown)) };
        Ok(One::new(body?, self.format, Some(page)))
    }

    /// The page's part of a list whose rows are costly to make, and what makes the answer of them.
    #[expect(clippy::type_complexity, reason = "a closure's type has no name")]
    pub(super) fn part_of<R, T: Serialize>(self, all: &[R]) -> Result<(&[R], impl FnOnce(&[T]) -> Result<List<T>>)> {
        let (shown, page) = self.select(all, if self.format == Form::Csv { all.len() } else { DEFAULT_LIMIT })?;
        let answer = move |rows: &[T]| {
            let body = if self.format == Form::Csv { csv(rows) } else { serde_json::to_string(rows) };
            Ok(One::new(body?, self.format, Some(page)))
        };
        Ok((shown, answer))
    }

    fn select<R>(self, rows: &[R], default_limit: usize) -> Result<(&[R], Page)> {
        if self.limit.is_some_and(|limit| !(1..=MAX_LIMIT).contains(&limit)) {
            return Err(Error::Invalid(format!("The parameter `limit` is wrong: it must be from 1 to {MAX_LIMIT}.")));
        }
        let (offset, limit) = (self.offset as usize, self.limit.unwrap_or(default_limit));
        let rest = rows.get(offset..).unwrap_or_default();
        Ok((&rest[..limit.min(rest.len())], Page { offset, limit, total: rows.len() }))
    }
}
