//! Advice as a diff. It changes one value and nothing around it, and where it is in doubt it changes nothing.

mod edit;
mod locate;
mod source;
mod suggest;
mod yaml;

use std::collections::BTreeMap;

use model::text;
use serde::{Deserialize, Serialize};

use self::source::{Edit, Finding};
use crate::{Advice, AdviceKind, AdviceState};

/// The text of files, by their path in the repository.
pub type Files = BTreeMap<String, String>;

/// One `[[settings]]` entry: where a limit or a region list is written, and what it governs.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    /// The file, from the folder of the config. Required.
    pub file: String,
    /// How the value is written: `"interval"`, `"shell-array"`, `"matrix"`, `"timeout-minutes"`, `"prow-timeout"`,
    /// `"timeout-pattern"` or `"regions-pattern"`. Required.
    #[serde(rename = "type")]
    pub form: Form,
    /// The name of the interval, array, matrix key, job or step. For a pattern, it is a regular expression whose first
    /// group is the value. Required.
    pub key: String,
    /// The shell function or the workflow job to look in, where the key is there more than once.
    pub within: Option<String>,
    /// `"ms"`, `"s"`, `"m"` or `"h"`, for a pattern whose value is a bare number.
    pub unit: Option<Unit>,
    /// Parts of the names of the steps that it governs, in any case. An empty list admits all.
    #[serde(default)]
    pub steps: Vec<String>,
    /// The same for tests.
    #[serde(default)]
    pub tests: Vec<String>,
    /// The same for jobs. A limit with neither `steps` nor `tests` is the job's own.
    #[serde(default)]
    pub jobs: Vec<String>,
    /// A variable that overrides it, so that `verify` needs no patched checkout.
    pub env: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Form {
    /// `default/wait-nodes: ["30m", "10s"]` in a Cluster API config.
    Interval,
    /// `REGIONS=("eastus" "westus2")`.
    ShellArray,
    /// A list in a workflow's matrix.
    Matrix,
    /// Of a workflow's job or step.
    TimeoutMinutes,
    /// A Prow job's `decoration_config.timeout`.
    ProwTimeout,
    TimeoutPattern,
    RegionsPattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Ms,
    S,
    M,
    H,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Patch {
    /// A unified diff for `git apply`. Empty where nothing could be changed.
    pub diff: String,
    /// What was left alone and why, and what to add to the config.
    pub notes: Vec<String>,
}

impl Setting {
    fn holds_regions(&self) -> bool {
        matches!(self.form, Form::ShellArray | Form::Matrix | Form::RegionsPattern)
    }

    /// A limit as this setting's variable takes it: a bare number where it has a unit, and otherwise like `30m`.
    pub fn spell(&self, seconds: f64) -> String {
        edit::written_like(if self.unit().is_some() { "0" } else { "" }, self.unit(), seconds)
    }

    fn unit(&self) -> Option<Unit> {
        if self.form == Form::TimeoutMinutes { Some(Unit::M) } else { self.unit }
    }

    /// Whether it is the sort of setting that the advice is about, and is tied to what the advice names.
    fn governs(&self, advice: &Advice) -> bool {
        fn admits<'a>(parts: &[String], mut names: impl Iterator<Item = &'a String>) -> bool {
            parts.is_empty()
                || names.any(|name| parts.iter().any(|part| name.to_lowercase().contains(&part.to_lowercase())))
        }
        let sort = match advice.kind {
            AdviceKind::AvoidRegion | AdviceKind::AlignRegions => self.holds_regions(),
            AdviceKind::FixBreakage if advice.current_s.is_none() => false,
            AdviceKind::RaiseTimeout | AdviceKind::LowerTimeout | AdviceKind::KeepTimeout | AdviceKind::FixBreakage => {
                // A limit that is tied to no step and no test is the job's own.
                let is_of_job = self.steps.is_empty() && self.tests.is_empty();
                !self.holds_regions()
                    && admits(&self.steps, advice.step.iter())
                    && (!is_of_job || advice.tests.is_empty())
            }
            AdviceKind::Quarantine | AdviceKind::FixCause => false,
        };
        sort && admits(&self.tests, advice.tests.iter()) && admits(&self.jobs, advice.jobs.iter())
    }
}

/// The settings to change for this advice. A test's own beats one that it shares with others.
pub fn settings_for<'s>(advice: &Advice, settings: &'s [Setting]) -> Vec<&'s Setting> {
    let tied: Vec<_> = settings.iter().filter(|setting| setting.governs(advice)).collect();
    let has_own = advice.kind != AdviceKind::AlignRegions && tied.iter().any(|setting| !setting.tests.is_empty());
    tied.into_iter().filter(|setting| !has_own || !setting.tests.is_empty()).collect()
}

/// Rounds a proposed limit up to what its setting can hold, so that the advice, the patch and the verification agree.
pub fn fit(advice: &mut Advice, settings: &[Setting]) {
    let unit =
        settings_for(advice, settings).iter().filter_map(|setting| setting.unit()).map(Unit::seconds).reduce(f64::max);
    let Some((unit, old)) = unit.zip(advice.proposed_s).filter(|(unit, _)| *unit >= 60.0) else { return };
    let new = (old / unit).ceil() * unit;
    advice.summary =
        advice.summary.replace(&format!("to {}", text::duration(old)), &format!("to {}", text::duration(new)));
    advice.proposed_s = Some(new);
}

/// Those of a checkout's `paths` in which the limits of this advice, and of advice to keep such a limit, may be written.
pub fn files_to_read<'p>(chosen: &[&Advice], standing: &[Advice], paths: &'p [String]) -> Vec<&'p String> {
    let paths = Vec::from_iter(paths);
    let all = chosen.iter().flat_map(|advice| kept_beside(advice, standing).chain([*advice]));
    let is_yaml_or_shell = |path: &&String| [".yaml", ".yml", ".sh"].iter().any(|end| path.ends_with(end));
    all.flat_map(|advice| source::files_to_read(advice, &paths))
        .chain(paths.iter().copied().filter(is_yaml_or_shell))
        .collect()
}

fn says_to_keep(advice: &Advice) -> bool {
    matches!(advice.kind, AdviceKind::KeepTimeout | AdviceKind::FixBreakage) && advice.state == AdviceState::Open
}

/// The advice that says to keep a limit of the same length.
fn kept_beside<'a>(advice: &'a Advice, standing: &'a [Advice]) -> impl Iterator<Item = &'a Advice> {
    standing
        .iter()
        .filter(|other| says_to_keep(other) && other.current_s.is_some_and(|own| edit::is_limit(own, advice.current_s)))
}

/// For a limit that no setting is tied to: changes to the source, and the intervals that the source or the step names.
fn discover(advice: &Advice, standing: &[Advice], files: &Files) -> Result<(Vec<Edit>, Vec<Setting>), String> {
    let Some((observed, proposed)) = advice.current_s.zip(advice.proposed_s) else { return Ok(Default::default()) };
    let (mut kept, mut edits, mut intervals) = (Vec::new(), Vec::new(), Vec::<Setting>::new());
    let mut kept_intervals = Vec::new();
    for (keep, site) in kept_beside(advice, standing).flat_map(|keep| keep.sites.iter().map(move |site| (keep, site))) {
        match site.limit(files, observed, proposed) {
            Ok(Some(Finding::Limit(limit))) => kept.push((keep, Some(limit))),
            Ok(Some(Finding::Interval(name))) => kept_intervals.push((keep, Some(name))),
            _ => {
                kept.push((keep, None));
                kept_intervals.push((keep, None));
            }
        }
    }
    for site in advice.sites.iter() {
        let name = match site.limit(files, observed, proposed)? {
            Some(Finding::Limit(limit)) => {
                edits.push(limit.edit(advice, &kept)?);
                continue;
            }
            Some(Finding::Interval(name)) => Some(name),
            None => None,
        };
        // Half a patch would be verified, and fail, for the tests that it leaves out.
        let Some(interval) = suggest::interval(advice, site, name.as_deref(), files) else {
            return Ok(Default::default());
        };
        let may_govern =
            |(_, name): &&(&Advice, Option<String>)| name.as_ref().is_none_or(|name| interval.key.ends_with(name));
        if let Some((keep, _)) = kept_intervals.iter().find(may_govern) {
            return Err(format!(
                "{} may also govern a wait whose timeout must stay ({}, advice {})",
                interval.key, keep.reason, keep.id
            ));
        }
        intervals.push(interval);
    }
    Ok((edits, intervals))
}

/// One diff for all that is `chosen`. `standing` is all the advice, which says what must not be changed. Where no setting
/// is tied to a piece, the `files` are searched for its limit, and for a tie to suggest.
pub fn make(chosen: &[&Advice], standing: &[Advice], settings: &[Setting], files: &Files) -> Patch {
    let (mut edited, mut notes, mut of_source) = (Files::new(), Vec::new(), Vec::<Edit>::new());
    // The largest raise first, so that a smaller one for the same setting finds it made.
    let mut chosen: Vec<_> = chosen.iter().filter(|advice| advice.changes_a_setting()).collect();
    chosen.sort_by(|a, b| b.proposed_s.unwrap_or(0.0).total_cmp(&a.proposed_s.unwrap_or(0.0)));
    for advice in chosen {
        let mut note = |words: String| notes.push(format!("{} ({}): {words}", advice.id, advice.kind));
        let (tied, mut found) = (settings_for(advice, settings), Vec::new());
        match tied.is_empty().then(|| discover(advice, standing, files)) {
            None => {}
            Some(Err(why)) => note(format!("not patched: {why}.")),
            Some(Ok((edits, intervals))) if edits.is_empty() && intervals.is_empty() => {
                note(suggest::tie(advice, files))
            }
            Some(Ok((edits, intervals))) => {
                of_source.extend(edits);
                found = intervals;
                found.dedup_by(|a, b| (&a.file, &a.key) == (&b.file, &b.key));
                found.iter().for_each(|own| {
                    note(format!("{} was chosen by its name and its value: check that the wait uses it.", own.key))
                });
            }
        }
        for setting in tied.into_iter().chain(&found) {
            let Some(original) = files.get(&setting.file) else {
                note(format!("not patched: {} cannot be read.", setting.file));
                continue;
            };
            let present = edited.get(&setting.file).unwrap_or(original);
            let result = match advice.proposed_s {
                Some(proposed_s) => must_stay(setting, standing, settings, original)
                    .map_or_else(|| edit::set_limit(setting, original, present, advice.current_s, proposed_s), Err),
                None => edit::remove_regions(setting, original, present, &advice.regions),
            };
            match result {
                Ok(changed) => {
                    edited.insert(setting.file.clone(), changed);
                    if advice.kind == AdviceKind::AvoidRegion && setting.tests.is_empty() && !advice.tests.is_empty() {
                        note(format!(
                            "every test shares this list in {}. A list for the affected tests alone would cost less.",
                            setting.file
                        ));
                    }
                    advice
                        .branch
                        .iter()
                        .for_each(|branch| note(format!("apply the change to {} on {branch}.", setting.file)));
                }
                Err(why) => note(format!("{} is not patched: {why}.", setting.file)),
            }
        }
    }
    // From the end of each file, so that no edit moves another. Of two at one place the first is the larger raise.
    of_source.sort_by(|a, b| (&a.file, b.span.start).cmp(&(&b.file, a.span.start)));
    of_source.dedup_by(|later, first| later.file == first.file && later.span.end >= first.span.start);
    of_source.retain(|edit| !edited.contains_key(&edit.file));
    for Edit { file, span, text } in of_source {
        edited.entry(file).or_insert_with_key(|file| files[file].clone()).replace_range(span, &text);
    }
    let diff = |(path, changed): (&String, &String)| {
        let (old, new) =
            (format!("a/{}", path.trim_start_matches("./")), format!("b/{}", path.trim_start_matches("./")));
        similar::TextDiff::from_lines(files[path].as_str(), changed.as_str())
            .unified_diff()
            .header(&old, &new)
            .to_string()
    };
    Patch { diff: edited.iter().map(diff).collect(), notes }
}

/// Why this setting's value must not change, where other advice says to keep a timeout that it also governs.
fn must_stay(setting: &Setting, standing: &[Advice], settings: &[Setting], file: &str) -> Option<String> {
    let place = locate::value(setting, file).ok()?;
    let is_same_place =
        |other: &&Setting| other.file == setting.file && locate::value(other, file).is_ok_and(|other| other == place);
    let mut keeps = standing.iter().filter(|advice| says_to_keep(advice));
    let keep = keeps.find(|keep| settings_for(keep, settings).iter().any(is_same_place))?;
    let what = keep
        .step
        .as_deref()
        .into_iter()
        .chain(keep.tests.first().map(String::as_str))
        .map(|name| format!("\"{}\"", text::elide(name, 80)));
    let what = what.collect::<Vec<_>>().join(" in ");
    Some(format!(
        "the setting also governs {what}, whose timeout must stay ({}, advice {}). Give each a setting of its own",
        keep.reason, keep.id
    ))
}
