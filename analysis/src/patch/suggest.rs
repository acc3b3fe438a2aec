//! Proposes the `[[settings]]` entry for advice that has none, where the files leave little doubt.

use model::text;
use regex::Regex;

use super::{Files, Form, Setting, edit, locate};
use crate::{Advice, Site};

const NAMED_CANDIDATES: usize = 5;

/// Patterns whose first group is the name of something that may be a setting of that form.
const KEYS: [(Form, &str); 5] = [
    (Form::Interval, r#"(?m)^\s+["']?([\w.-]+/[\w.-]+)["']?:"#),
    (Form::ShellArray, r"(?m)\b([A-Za-z_]\w*)=\("),
    (Form::Matrix, r"(?mi)^\s+(\w*(?:region|location|zone)\w*):"),
    (Form::TimeoutMinutes, r"(?m)^ {1,4}([\w-]+):\s*$"),
    (Form::ProwTimeout, r"(?m)^[ -]+name: *([\w.-]+)\s*$"),
];
/// Found only in the files that can have a setting of that form.
const MARKS: [&str; 5] = ["intervals:", "=(", "matrix:", "timeout-minutes:", "decoration_config:"];

pub(super) fn tie(advice: &Advice, files: &Files) -> String {
    let matching: Vec<Setting> =
        candidates(advice, files).filter(|setting| holds(setting, advice, &files[&setting.file])).collect();
    match &matching[..] {
        [] => "no setting is tied to it. Add a [[settings]] entry to the config.".into(),
        [only] => {
            let (within, tie) = (
                only.within.as_ref().map_or(String::new(), |name| format!("within = {name:?}\n")),
                tie_line(advice, only),
            );
            format!(
                "no setting is tied to it, and one matches. If it is the right one, add this to the config:\n\
                 [[settings]]\nfile = {:?}\ntype = \"{}\"\nkey = {:?}\n{within}{tie}",
                only.file, only.form, only.key
            )
        }
        several => {
            let name =
                |setting: &Setting| format!("{} in {}", setting.within.as_ref().unwrap_or(&setting.key), setting.file);
            let names = text::list(several.iter().take(NAMED_CANDIDATES).map(name));
            format!(
                "no setting is tied to it, and {} match, such as {names}. Add a [[settings]] entry for the right one.",
                several.len()
            )
        }
    }
}

/// The one Cluster API interval with the advice's limit that has this `name`. A failure inside Cluster API's own
/// framework names none, and then it is the one whose words its step and its message have the most of.
pub(super) fn interval(advice: &Advice, site: &Site, name: Option<&str>, files: &Files) -> Option<Setting> {
    let said =
        format!("{} {}", advice.step.as_deref().unwrap_or_default(), site.text.lines().take(3).collect::<String>())
            .to_lowercase();
    let fit = |setting: &Setting| {
        let own = setting.key.rsplit('/').next()?;
        let words = Vec::from_iter(own.split('-').filter(|word| *word != "wait"));
        let is_said = |word: &&str| said.contains(word.trim_end_matches(['s', 'e']));
        name.map_or(words.iter().all(is_said), |name| name == own).then_some(words.len()).filter(|count| *count > 0)
    };
    let all =
        candidates(advice, files).filter(|own| own.form == Form::Interval && holds(own, advice, &files[&own.file]));
    let mut all = Vec::from_iter(all.filter_map(|setting| Some((fit(&setting)?, setting))));
    all.sort_by_key(|(fit, _)| *fit);
    let (fit, best) = all.pop()?;
    all.last().is_none_or(|(second, _)| *second < fit).then_some(best)
}

fn tie_line(advice: &Advice, setting: &Setting) -> String {
    // A JSON string is a TOML string too.
    let line = |key: &str, name: &String| format!("{key} = [{}]", serde_json::Value::from(name.as_str()));
    let (step, test, job) = (
        advice.step.as_ref().map(|step| line("steps", step)),
        advice.tests.first().map(|test| line("tests", test)),
        advice.jobs.first().map(|job| line("jobs", job)),
    );
    if setting.holds_regions() { String::new() } else { step.or(test).or(job).unwrap_or_default() }
}

fn candidates<'a>(advice: &'a Advice, files: &'a Files) -> impl Iterator<Item = Setting> + 'a {
    let functions = Regex::new(r"(?m)^[ \t]*(?:function[ \t]+)?([\w:.-]+)[ \t]*\(\)").ok();
    KEYS.into_iter().zip(MARKS).filter_map(|((form, keys), mark)| Some((form, Regex::new(keys).ok()?, mark))).flat_map(
        move |(form, keys, mark)| {
            let mut found = Vec::new();
            for (file, text) in files.iter().filter(|(_, text)| text.contains(mark)) {
                for key in keys.captures_iter(text).filter_map(|captures| captures.get(1)) {
                    // Several functions may each have an array of one name.
                    let repeated = form == Form::ShellArray && text.matches(&format!("{}=(", key.as_str())).count() > 1;
                    let function = functions
                        .as_ref()
                        .filter(|_| repeated)
                        .and_then(|regex| regex.captures_iter(&text[..key.start()]).last()?.get(1));
                    let (within, key) = (function.map(|name| name.as_str().into()), key.as_str().into());
                    found.push(Setting {
                        file: file.clone(),
                        form,
                        key,
                        within,
                        unit: None,
                        steps: Vec::new(),
                        tests: Vec::new(),
                        jobs: Vec::new(),
                        env: None,
                    });
                }
            }
            found.retain(|setting| setting.holds_regions() == advice.proposed_s.is_none());
            found
        },
    )
}

fn holds(setting: &Setting, advice: &Advice, file: &str) -> bool {
    let Ok(value) = locate::value(setting, file) else { return false };
    if setting.holds_regions() {
        let words = locate::words(file, value);
        return advice
            .regions
            .iter()
            .all(|region| words.iter().any(|word| edit::is_region(&file[word.clone()], region)));
    }
    let is_of_job = matches!(setting.form, Form::TimeoutMinutes | Form::ProwTimeout);
    is_of_job == advice.tests.is_empty()
        && edit::seconds(&file[value], Some(super::Unit::M))
            .is_some_and(|seconds| edit::is_limit(seconds, advice.current_s))
}
