//! What every page knows: where it is, which filters are set, and how to link elsewhere under them.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    sync::Arc,
};

use analysis::views::{Facets, Scope};
use chrono::Datelike;
use model::{Id, Time, text};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Reader, Submitted, Terminal, assets, link::Link, words::Moment};

/// They follow the reader from page to page.
const FILTERS: [&str; 9] = ["project", "repository", "job", "branch", "region", "dim", "days", "since", "until"];
/// The parameters of single pages.
const OWN: [&str; 23] = [
    "q", "status", "suite", "sort", "by", "category", "outcome", "test", "cluster", "pr", "against", "at", "all",
    "leg", "among", "result", "having", "advice", "stage", "mine", "team", "owner", "pattern",
];
/// A dimension with more values than this is no way to filter.
const MAX_DIMENSION_VALUES: usize = 40;

#[derive(Debug, Default)]
pub struct Ui {
    /// Empty, or the path prefix behind a proxy.
    pub prefix: String,
    /// The scheme and host of the public URL, where one is configured.
    pub origin: String,
    /// Without the prefix.
    pub path: String,
    pub params: Vec<(String, String)>,
    pub simulated: bool,
    pub now: Time,
    pub facets: Arc<Facets>,
    pub scope: Option<Scope>,
    pub reader: Reader,
    pub submitted: Submitted,
    pub terminal: Terminal,
    /// The sources that are not current, of those that this page's runs come from.
    pub lagging: Vec<String>,
    pub quarantined: HashSet<Id>,
    /// What tells a test from others of its name.
    pub namesakes: Arc<HashMap<Id, String>>,
}

/// One page of a table.
pub struct Paged<'a, T> {
    pub rows: &'a [T],
    pub(crate) offset: usize,
    pub(crate) total: usize,
    size: usize,
}

/// One list of the filter bar.
pub(crate) struct Choice {
    pub(crate) name: &'static str,
    pub(crate) label: String,
    /// The value, its label, and whether it is chosen.
    pub(crate) options: Vec<(String, String, bool)>,
}

impl Ui {
    fn link(&self, path: impl Display, keep: impl Fn(&str) -> bool) -> Link<'_> {
        let kept = self.params.iter().filter(|(name, _)| keep(name));
        Link {
            path: format!("{}{path}", self.prefix),
            params: kept.map(|(name, value)| (&**name, value.into())).collect(),
        }
    }

    /// Another page, under the same filters.
    pub(crate) fn to(&self, path: &str) -> Link<'_> {
        self.link(path, |name| FILTERS.contains(&name))
    }

    pub(crate) fn item(&self, list: &str, id: impl Display) -> Link<'_> {
        self.link(format_args!("{list}/{id}"), |name| FILTERS.contains(&name))
    }

    /// Another page, under the same filters and within the project that a row is of.
    pub(crate) fn within(&self, path: &str, project: &str) -> Link<'_> {
        self.to(path).with_some("project", &self.project(project))
    }

    /// The runs in which a test had a result of some kind.
    pub(crate) fn runs_of(&self, test: &Id, result: &str) -> Link<'_> {
        self.to("/runs").with("test", test).with("result", result)
    }

    /// Leads back here afterwards.
    pub(crate) fn sign_in(&self) -> Link<'_> {
        self.plain("/sign-in").with("next", self.here())
    }

    /// What was typed into a field of the form for this action, if that has just been refused.
    pub(crate) fn typed(&self, action: &str, field: &str) -> &str {
        if self.refusal(action).is_some() { self.submitted.field(field) } else { "" }
    }

    pub(crate) fn refusal(&self, action: &str) -> Option<&str> {
        self.submitted.refusal.as_deref().filter(|_| self.submitted.field("action") == action)
    }

    pub(crate) fn namesake(&self, test: &Id) -> Option<&String> {
        self.namesakes.get(test)
    }

    pub(crate) fn is_quarantined(&self, test: &Id) -> bool {
        self.quarantined.contains(test)
    }

    /// "27 Nov to 25 Dec 2026".
    pub(crate) fn dates(&self, Scope { first, last, .. }: &Scope) -> String {
        let first = first.format(if first.year() == last.year() { "%-d %b" } else { "%-d %b %Y" });
        format!("{first} to {}", last.calendar_day())
    }

    /// A page with no filter.
    pub(crate) fn plain(&self, path: &str) -> Link<'_> {
        self.link(path, |_| false)
    }

    /// The first page of this one.
    pub(crate) fn here(&self) -> Link<'_> {
        self.link(&self.path, |name| FILTERS.contains(&name) || OWN.contains(&name))
    }

    /// Of this very page.
    pub fn address(&self) -> String {
        self.link(&self.path, |_| true).to_string()
    }

    pub(crate) fn unfiltered(&self) -> Link<'_> {
        self.link(&self.path, |name| OWN.contains(&name))
    }

    /// A table of the API, under the filters and those of the page's own parameters that it takes.
    pub(crate) fn csv(&self, table: &str, own: &str) -> Link<'_> {
        let keep = |name: &str| FILTERS.contains(&name) || own.split(' ').any(|own| own == name);
        self.link(format_args!("/api/v1{table}"), keep).with("format", "csv")
    }

    pub(crate) fn project_csv(&self, table: &str) -> Link<'_> {
        self.link(format_args!("/api/v1{table}"), |name| name == "project").with("format", "csv")
    }

    pub(crate) fn badge(&self, branch: &str) -> Link<'_> {
        let name = utf8_percent_encode(branch, NON_ALPHANUMERIC).to_string().replace("%2D", "-").replace("%2E", ".");
        self.link(format_args!("/badge/{name}.svg"), |name| name == "project")
    }

    pub(crate) fn asset(&self, name: &str) -> String {
        format!("{}/assets/{name}?v={}", self.prefix, *assets::VERSION)
    }

    /// For text that leaves the site. With no public URL, the page's script puts in the host that the browser used.
    pub(crate) fn absolute(&self, link: Link<'_>) -> String {
        format!("{}{link}", self.origin)
    }

    /// The project, where there are several to tell apart.
    pub(crate) fn project<'a>(&self, name: &'a str) -> Option<&'a str> {
        (self.facets.projects.len() > 1).then_some(name)
    }

    pub(crate) fn get(&self, name: &str) -> &str {
        self.params.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.params.iter().any(|(own, _)| own == name)
    }

    pub(crate) fn is_filtered(&self) -> bool {
        FILTERS.iter().any(|name| self.has(name))
    }

    pub(crate) fn is_in(&self, sections: &str) -> bool {
        let own = self.path.split('/').nth(1).unwrap_or_default();
        sections.split(' ').any(|section| section == own)
    }

    /// What the filter bar must send along.
    pub(crate) fn own_params(&self) -> Vec<&(String, String)> {
        self.params.iter().filter(|(name, _)| OWN.contains(&&**name)).collect()
    }

    /// What a form with these fields must send along.
    pub(crate) fn params_but(&self, fields: &str) -> Vec<&(String, String)> {
        let is_kept =
            |name: &str| (FILTERS.contains(&name) || OWN.contains(&name)) && !fields.split(' ').any(|own| own == name);
        self.params.iter().filter(|(name, _)| is_kept(name)).collect()
    }

    pub(crate) fn choices(&self) -> Vec<Choice> {
        let Facets { projects, repositories, branches, jobs, regions, dimensions } = &*self.facets;
        let mut choices = vec![
            self.choice("project", "Project", "", projects),
            self.choice("repository", "Repository", "", repositories),
            self.choice("branch", "Branch", "", branches),
            self.choice("job", "Job", "", jobs),
            self.choice("region", "Region", "", regions),
        ];
        let mut usable: Vec<(&str, &[String])> = Vec::new();
        usable.extend(
            dimensions
                .iter()
                .filter(|(_, values)| values.len() <= MAX_DIMENSION_VALUES)
                .map(|(name, values)| (&**name, &**values)),
        );
        for (name, _) in
            self.params.iter().filter(|(name, _)| name == "dim").filter_map(|(_, pair)| pair.split_once('='))
        {
            if usable.iter().all(|(known, _)| *known != name) {
                usable.push((name, &[]));
            }
        }
        choices.extend(usable.into_iter().map(|(name, values)| self.choice("dim", name, &format!("{name}="), values)));
        choices.retain(|choice| choice.options.len() > 1 || choice.options.iter().any(|(.., chosen)| *chosen));
        choices
    }

    /// A value that no run has is listed too if it is set, so that the bar never hides a filter.
    fn choice(&self, name: &'static str, label: &str, start: &str, values: &[String]) -> Choice {
        let set = self.params.iter().filter(|(own, _)| own == name).find_map(|(_, value)| value.strip_prefix(start));
        let missing = set.filter(|set| values.iter().all(|value| value != set));
        let option = |value: &str| (format!("{start}{value}"), text::elide(value, 70).into_owned(), set == Some(value));
        Choice {
            name,
            label: label.into(),
            options: values.iter().map(String::as_str).chain(missing).map(option).collect(),
        }
    }

    /// The value, its label, and whether it is chosen.
    pub(crate) fn windows(&self) -> Vec<(String, String, bool)> {
        let chosen = self.get("days").parse().unwrap_or(model::Window::DEFAULT_DAYS as usize);
        let mut days = vec![1, 7, 14, 30, 90, 365, chosen];
        days.sort_unstable();
        days.dedup();
        let value =
            |days: usize| if days == model::Window::DEFAULT_DAYS as usize { String::new() } else { days.to_string() };
        days.into_iter().map(|days| (value(days), text::count(days, "day"), days == chosen)).collect()
    }

    pub(crate) fn ago(&self, time: &Time) -> String {
        match (self.now - *time).num_minutes() {
            ..1 => "just now".into(),
            minutes @ ..60 => format!("{minutes} min ago"),
            minutes @ ..2880 => format!("{} h ago", minutes / 60),
            minutes @ ..86_400 => format!("{} days ago", minutes / 1440),
            _ => time.calendar_day(),
        }
    }

    /// The day that is so many days ahead, as a date field takes it.
    pub(crate) fn in_days(&self, days: i64) -> chrono::NaiveDate {
        (self.now + chrono::TimeDelta::days(days)).date_naive()
    }

    /// An old window must not be taken for the present.
    pub(crate) fn is_old(&self) -> bool {
        !self.has("until") && self.scope.is_some_and(|scope| (self.now - scope.last).num_days() >= 7)
    }
}

impl<'a, T> Paged<'a, T> {
    pub fn new(all: &'a [T], offset: usize, size: usize) -> Self {
        // A link to a page that has since gone shows the last one.
        let offset = if offset < all.len() { offset } else { all.len().saturating_sub(1) / size * size };
        Self { rows: &all[offset..all.len().min(offset + size)], offset, total: all.len(), size }
    }

    /// The same page, with rows that were made from these.
    pub fn of<'b, R>(&self, rows: &'b [R]) -> Paged<'b, R> {
        Paged { rows, offset: self.offset, total: self.total, size: self.size }
    }

    pub(crate) fn previous(&self) -> Option<usize> {
        (self.offset > 0).then(|| self.offset.saturating_sub(self.size))
    }

    pub(crate) fn next(&self) -> Option<usize> {
        Some(self.offset + self.size).filter(|next| *next < self.total)
    }
}
