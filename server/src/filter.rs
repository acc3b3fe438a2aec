//! The filters, as flags and as query parameters.

use chrono::{DateTime, NaiveDate, NaiveTime};
use clap::Args;
use model::{Filter, Time};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters")]
pub(crate) struct FilterArgs {
    /// Only this repository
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
    /// Only runs with this value of a dimension; repeatable
    #[arg(long = "dim", value_name = "KEY=VALUE", value_parser = parse_pair)]
    dimensions: Vec<(String, String)>,
    /// The length of the window, which ends at the newest stored run [default: 30]
    #[arg(long, value_name = "N", conflicts_with = "since", value_parser = clap::value_parser!(u32).range(1..))]
    days: Option<u32>,
    /// The start of the window: a date or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// The end of the window; a date includes that whole day
    #[arg(long, value_name = "TIME", value_parser = parse_end)]
    until: Option<Time>,
}

impl FilterArgs {
    pub(crate) fn into_filter(self, project: Option<&str>) -> Filter {
        let Self { repository, job, branch, region, dimensions, days, since, until } = self;
        let region = region.as_deref().map(stored_region);
        let dimensions = dimensions.into_iter().collect();
        Filter { project: project.map(Into::into), repository, job, branch, region, dimensions, days, since, until }
    }
}

/// "Central US" is stored as `centralus`.
pub(crate) fn stored_region(name: &str) -> String {
    ingest::normalize::known_region(name).unwrap_or_else(|| name.into())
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
