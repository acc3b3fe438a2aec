//! A request's parameters. Whatever is wrong with one is a refusal that names it.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use analysis::{
    Status,
    views::{RunQuery, TestOrder, TestQuery},
};
use anyhow::{Error, Result};
use chrono::Datelike;
use model::{Filter, Id, Time, text};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use strum::VariantNames;

use crate::{
    ask::Refusal,
    filter::{parse_end, parse_pair, parse_time, stored_region},
};

pub(super) const MAX_LENGTH: usize = 1000;

/// In their order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Params(Vec<(String, String)>);

pub(super) fn invalid(name: &str, why: impl Display) -> Error {
    Refusal::Invalid(format!("The parameter `{}` is wrong: {why}.", text::elide(&text::one_line(name), 40))).into()
}

impl FromIterator<(String, String)> for Params {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

/// JUnit files often name no suite, so there the empty name is one.
fn is_blank((name, value): &(String, String)) -> bool {
    value.is_empty() && name != "suite"
}

impl Params {
    /// What the path holds comes first, so the query cannot replace it.
    pub(super) fn of(request: &actix_web::HttpRequest) -> Self {
        let in_path = request.match_info().iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        in_path.chain(url::form_urlencoded::parse(request.query_string().as_bytes()).into_owned()).collect()
    }

    /// Without the blanks that a form sends for the fields that were left alone.
    pub(super) fn of_form(request: &actix_web::HttpRequest) -> Self {
        Self::of(request).0.into_iter().filter(|pair| !is_blank(pair)).collect()
    }

    pub(super) fn pairs(&self) -> &[(String, String)] {
        &self.0
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn required(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Refusal::Invalid(format!("The parameter `{name}` is required.")).into())
    }

    fn check_text(&self) -> Result<()> {
        // A script's unset variable must not widen its question.
        if let Some((name, _)) = self.0.iter().find(|pair| is_blank(pair)) {
            return Err(invalid(name, "it is empty"));
        }
        match self.0.iter().find(|(_, value)| value.contains('\0') || value.chars().count() > MAX_LENGTH) {
            Some((name, _)) => Err(invalid(name, format!("it must be text of at most {MAX_LENGTH} characters"))),
            None => Ok(()),
        }
    }

    fn read<T, E: Display>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>> {
        self.get(name).map(|value| parse(value).map_err(|why| invalid(name, why))).transpose()
    }

    pub(super) fn number<N: FromStr + PartialOrd + Display>(
        &self,
        name: &str,
        range: RangeInclusive<N>,
    ) -> Result<Option<N>> {
        let expected = || format!("write a whole number from {} to {}", range.start(), range.end());
        self.read(name, |value| value.parse().ok().filter(|number| range.contains(number)).ok_or_else(expected))
    }

    /// One of an enum's names.
    pub(super) fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, |value| T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(value)))
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.read(name, |value| value.parse().map_err(|_| "write true or false"))?.unwrap_or(false))
    }

    pub(super) fn id(&self, name: &str) -> Result<Option<Id>> {
        self.read(name, |value| value.parse().map_err(|_| "an id is 16 hexadecimal digits"))
    }

    /// The `{id}` of the path.
    pub(super) fn subject(&self) -> Result<Id> {
        self.required("id")?;
        Ok(self.id("id")?.unwrap_or_default())
    }

    pub(super) fn end(&self, name: &str) -> Result<Option<Time>> {
        self.read(name, |value| parse_end(value).and_then(plausible))
    }

    pub(super) fn filter(&self, max_days: u32) -> Result<Filter> {
        self.check_text()?;
        let owned = |name| self.get(name).map(str::to_owned);
        let dimensions = self.0.iter().filter(|(name, _)| name == "dim");
        let dimensions = dimensions.map(|(name, pair)| parse_pair(pair).map_err(|why| invalid(name, why)));
        let since = self.read("since", |value| parse_time(value).and_then(plausible))?;
        let (days, until) = (self.number("days", 1..=max_days)?, self.end("until")?);
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(invalid("since", "it is after `until`"));
        }
        Ok(Filter {
            project: owned("project"),
            repository: owned("repository"),
            job: owned("job"),
            branch: owned("branch"),
            region: self.get("region").map(stored_region),
            dimensions: dimensions.collect::<Result<_>>()?,
            days: days.filter(|days| since.is_none() && *days != model::Window::DEFAULT_DAYS),
            since,
            until,
        })
    }

    pub(super) fn test_query(&self) -> Result<TestQuery> {
        let orders = || format!("choose one of {}", TestOrder::VARIANTS.join(", "));
        Ok(TestQuery {
            search: self.get("q").unwrap_or_default().into(),
            status: self.choice::<Status>("status")?,
            suite: self.get("suite").map(Into::into),
            order: self.read("sort", |value| value.parse().map_err(|_| orders()))?.unwrap_or_default(),
        })
    }

    pub(super) fn run_query(&self) -> Result<RunQuery> {
        Ok(RunQuery {
            outcome: self.choice("outcome")?,
            test: self.id("test")?,
            suite: self.get("suite").map(Into::into),
            cluster: self.id("cluster")?,
            pr: self.pull_request("pr")?,
        })
    }

    pub(super) fn pull_request(&self, name: &str) -> Result<Option<u64>> {
        self.number(name, 0..=u32::MAX.into())
    }

    pub(super) fn offset(&self) -> Result<usize> {
        Ok(self.number("offset", 0..=u32::MAX as usize)?.unwrap_or(0))
    }
}

fn plausible(time: Time) -> Result<Time, String> {
    (1970..=9999).contains(&time.year()).then_some(time).ok_or_else(|| "the year must be from 1970 to 9999".into())
}
