//! The filters. This one type is the flags, the query parameters, the arguments of the MCP tools and their OpenAPI text.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};
use model::{Filter, Time, Window};
use serde::{Deserialize, Deserializer, de::Error as _};

#[derive(clap::Args, Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[command(next_help_heading = "Filters")]
#[serde(default)]
pub(crate) struct FilterArgs {
    /// Only this project
    #[arg(from_global)]
    pub(crate) project: Option<String>,
    /// Only this repository, as OWNER/NAME
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Option<String>,
    /// Only this job
    #[arg(long)]
    job: Option<String>,
    /// Only this branch, and pull requests into it
    #[arg(long)]
    branch: Option<String>,
    /// Only results from this region
    #[arg(long)]
    region: Option<String>,
    /// Only runs with this value of a dimension, as KEY=VALUE; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    #[serde(deserialize_with = "pairs")]
    #[param(value_type = Vec<String>)]
    dim: Vec<(String, String)>,
    /// The length of the window, which ends at the newest stored run [default: 30]
    #[arg(long, value_name = "N", conflicts_with = "since")]
    #[param(value_type = Option<u32>, minimum = 1)]
    days: Option<std::num::NonZeroU32>,
    /// The start of the window: a date or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    #[serde(deserialize_with = "start")]
    #[param(value_type = Option<DateOrTime>, inline)]
    since: Option<Time>,
    /// The end of the window; a date includes that whole day
    #[arg(long, value_name = "TIME", value_parser = parse_end)]
    #[serde(deserialize_with = "end")]
    #[param(value_type = Option<DateOrTime>, inline)]
    until: Option<Time>,
}

impl From<FilterArgs> for Filter {
    fn from(FilterArgs { project, repository, job, branch, region, dim, days, since, until }: FilterArgs) -> Self {
        // "Central US" is stored as `centralus`.
        let region = region.map(|name| ingest::normalize::known_region(&name).unwrap_or(name));
        // Filters that select the same runs are equal, and so share an analysis.
        let days = days.map(u32::from).filter(|days| since.is_none() && *days != Window::DEFAULT_DAYS);
        Self { project, repository, job, branch, region, dimensions: dim.into_iter().collect(), days, since, until }
    }
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes a parameter")]
pub(crate) enum DateOrTime {
    Date(NaiveDate),
    Time(DateTime<chrono::Utc>),
}

pub(crate) fn pairs<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<(String, String)>, D::Error> {
    Vec::<String>::deserialize(list)?.iter().map(|pair| parse_pair(pair).map_err(D::Error::custom)).collect()
}

fn start<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Time>, D::Error> {
    parse_time(&String::deserialize(text)?).and_then(plausible).map_err(D::Error::custom)
}

pub(crate) fn end<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Time>, D::Error> {
    parse_end(&String::deserialize(text)?).and_then(plausible).map_err(D::Error::custom)
}

fn plausible(time: Time) -> Result<Option<Time>, String> {
    if (1970..=9999).contains(&time.year()) { Ok(Some(time)) } else { Err("the year must be from 1970 to 9999".into()) }
}

pub(crate) fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "write it as KEY=VALUE".into())
}

/// An RFC 3339 time, or a date, which means its first moment in UTC.
pub(crate) fn parse_time(text: &str) -> Result<Time, String> {
    parse_time_or_date(text, NaiveTime::MIN)
}

/// An RFC 3339 time, or a date, which means its last moment in UTC.
pub(crate) fn parse_end(text: &str) -> Result<Time, String> {
    parse_time_or_date(text, NaiveTime::MIN - chrono::TimeDelta::milliseconds(1))
}

fn parse_time_or_date(text: &str, time_of_day: NaiveTime) -> Result<Time, String> {
    DateTime::parse_from_rfc3339(text)
        .map(|time| time.to_utc())
        .or_else(|_| text.parse::<NaiveDate>().map(|date| date.and_time(time_of_day).and_utc()))
        .map_err(|_| "write a date like 2026-03-02, or a time like 2026-03-02T10:00:00Z".into())
}
