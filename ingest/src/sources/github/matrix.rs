//! The matrix values in a job's name. GitHub's API has them nowhere else.

use crate::{console::split_stamp, normalize::known_region};

/// `e2e (GPU, eastus)` or, through a reusable workflow, `e2e (GPU) / suite-GPU`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct JobName<'a> {
    pub(super) base: &'a str,
    pub(super) values: Vec<&'a str>,
    after: &'a str,
}

impl<'a> JobName<'a> {
    pub(super) fn parse(name: &'a str) -> Self {
        let parts = name.split_once(" (").and_then(|(base, rest)| {
            // GitHub cuts a long name short, and its closing bracket with it.
            let end =
                rest.find(") / ").or_else(|| rest.strip_suffix(')').or(rest.strip_suffix("...")).map(str::len))?;
            let after = rest[end..].trim_start_matches([')', '.']);
            Some(Self { base, values: rest[..end].split(", ").collect(), after })
        });
        parts.unwrap_or(Self { base: name, values: Vec::new(), after: "" })
    }

    /// The name without the matrix value that is a region, and that region. Regions can be compared only within
    /// one job, so the legs of a matrix of regions are runs of one job.
    pub(super) fn without_region(&self, full_name: &str) -> (String, Option<&'a str>) {
        let mut regions = self.values.iter().copied().filter(|value| known_region(value).is_some());
        let (Some(region), None) = (regions.next(), regions.next()) else { return (full_name.into(), None) };
        let after = ["-", "_", " ", ""]
            .iter()
            .fold(self.after.to_owned(), |after, gap| after.replace(&format!("{gap}{region}"), ""));
        (JobName { base: self.base, values: self.values.clone(), after: &after }.without(&[region]), Some(region))
    }

    /// The name without these values, also where the name of a reusable workflow's job ends in one.
    pub(super) fn without(&self, dropped: &[&str]) -> String {
        let others: Vec<&str> = self.values.iter().copied().filter(|value| !dropped.contains(value)).collect();
        let values = if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
        let shortened = dropped.iter().find_map(|value| self.after.strip_suffix(value)?.strip_suffix(['-', '_', ' ']));
        format!("{}{values}{}", self.base, shortened.unwrap_or(self.after))
    }
}

/// The inputs of a reusable workflow, which the start of a job's log prints.
pub(super) fn inputs_in(log: &str) -> Vec<(&str, &str)> {
    let lines = log.lines().skip_while(|line| !line.trim_end().ends_with("##[group] Inputs")).skip(1);
    let group = lines.take_while(|line| !line.contains("##[endgroup]")).take(100);
    group.filter_map(|line| split_stamp(line).1.trim().split_once(": ")).collect()
}
