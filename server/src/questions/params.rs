//! A request's parameters. Whatever is wrong with one is a refusal that names it.

use std::fmt::Display;

use model::{Filter, text};
use serde::de::DeserializeOwned;
use service::{Error, Result};
use url::form_urlencoded;
use utoipa::{
    IntoParams,
    openapi::path::{Parameter, ParameterIn},
};

/// The only one that may be given more than once.
const REPEATABLE: &str = "dim";

/// In their order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Params(pub(crate) Vec<(String, String)>);

pub(crate) fn describe<T: IntoParams>() -> Vec<Parameter> {
    T::into_params(|| Some(ParameterIn::Query))
}

fn invalid(name: &str, why: impl Display) -> Error {
    Error::Invalid(format!("The parameter `{}` is wrong: {why}.", text::elide(&text::one_line(name), 40)))
}

/// A search can be a whole traceback.
pub(super) fn max_length(name: &str) -> usize {
    if matches!(name, "q" | "ids") { 4000 } else { 1000 }
}

/// JUnit files often name no suite, so there the empty name is one.
pub(super) fn may_be_empty(name: &str) -> bool {
    name == "suite"
}

impl Params {
    /// A form sends blanks for the fields that were left alone.
    pub(crate) fn without_blanks(mut self) -> Self {
        self.0.retain(|(name, value)| !value.is_empty() || may_be_empty(name));
        self
    }

    /// The same selection as the filter, in the words of a query.
    pub(crate) fn of(
        Filter { project, repository, job, branch, region, dimensions, days, since, until }: Filter,
    ) -> Self {
        let [since, until] = [since, until].map(|time| time.map(|time| time.to_rfc3339()));
        let named = ["project", "repository", "job", "branch", "region", "days", "since", "until"].into_iter().zip([
            project,
            repository,
            job,
            branch,
            region,
            days.map(|days| days.to_string()),
            since,
            until,
        ]);
        let dimensions = dimensions.into_iter().map(|(name, value)| (REPEATABLE, Some(format!("{name}={value}"))));
        named.chain(dimensions).fold(Self::default(), |params, (name, value)| params.or(name, value))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub(crate) fn with(self, name: &str, value: impl Display) -> Self {
        self.or(name, Some(value))
    }

    /// Adds a value that counts only where none was given.
    pub(crate) fn or(mut self, name: &str, value: Option<impl Display>) -> Self {
        self.0.extend(value.map(|value| (name.into(), value.to_string())));
        self
    }

    /// A misspelt filter is refused, since ignoring it would answer another question.
    pub(crate) fn check_names(&self, known: &[Parameter]) -> Result<()> {
        for (at, (name, _)) in self.0.iter().enumerate() {
            if known.iter().all(|parameter| parameter.name != *name) {
                let known: Vec<_> = known.iter().map(|parameter| parameter.name.as_str()).collect();
                return Err(invalid(name, format!("this request takes only {}", known.join(", "))));
            }
            if self.is_repeated(at) {
                return Err(invalid(name, "it is given twice"));
            }
        }
        Ok(())
    }

    pub(crate) fn check_text(&self) -> Result<()> {
        self.0.iter().try_for_each(|(name, value)| match value.chars().count() {
            // A script's unset variable must not widen its question.
            0 if !may_be_empty(name) => Err(invalid(name, "it is empty")),
            length if length <= max_length(name) && !value.contains('\0') => Ok(()),
            _ => Err(invalid(name, format!("it must be text of at most {} characters", max_length(name)))),
        })
    }

    /// Reads those that `T` has a field for. Of two values, the first counts.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let first = self.0.iter().enumerate().filter(|(at, _)| !self.is_repeated(*at)).map(|(_, pair)| pair);
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(first).finish();
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query.as_bytes())).map_err(|error| {
            match error.inner().to_string().strip_prefix("missing field ") {
                Some(name) => Error::Invalid(format!("The parameter {name} is required.")),
                None => invalid(&error.path().to_string(), error.inner()),
            }
        })
    }

    fn is_repeated(&self, at: usize) -> bool {
        self.0[at].0 != REPEATABLE && self.0[..at].iter().any(|(earlier, _)| *earlier == self.0[at].0)
    }
}
