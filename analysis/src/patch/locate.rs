//! Finds the bytes of a setting's value. A patch changes only those, so comments and layout stay.

use std::ops::Range;

use regex::{Regex, escape};

use super::{Form, Setting, yaml};

type Span = Range<usize>;

/// For a limit, the duration alone; for a list, all of its items. An error completes the sentence
/// "the file is not patched: …".
pub(super) fn value(setting: &Setting, text: &str) -> Result<Span, String> {
    let (key, is_shell) = (setting.key.as_str(), setting.form == Form::ShellArray);
    let is_pattern = matches!(setting.form, Form::TimeoutPattern | Form::RegionsPattern);
    let values = if is_shell || is_pattern && setting.within.is_none() { Vec::new() } else { yaml::values(text)? };
    let under = |scope: &Span, keys: &[&str]| -> Vec<Span> {
        let found = values.iter().filter(|value| scope.contains(&value.span.start) && value.is_under(keys));
        found.map(|value| value.span.clone()).collect()
    };
    let scope = match &setting.within {
        None => 0..text.len(),
        Some(name) if is_shell => {
            let function = format!(
                r"(?ms)^[ \t]*(?:function[ \t]+{0}[ \t]*(?:\(\))?|{0}[ \t]*\(\))\s*\{{(.*?)^[ \t]*\}}",
                escape(name)
            );
            only(groups(&function, text, 0..text.len())?, name)?
        }
        Some(name) => only(under(&(0..text.len()), &[name]), name)?,
    };
    let limit = |keys: &[&str]| {
        let found = under(&only(under(&scope, &[key]), key)?, &[&[key], keys].concat()).pop();
        first_word(text, found.ok_or(format!("{key} has no {}", keys.join(".")))?)
    };
    match setting.form {
        Form::Interval => limit(&[]),
        Form::TimeoutMinutes => limit(&["timeout-minutes"]),
        Form::ProwTimeout => limit(&["decoration_config", "timeout"]),
        Form::Matrix => only(under(&scope, &["matrix", key]), key),
        Form::ShellArray => only(groups(&array_pattern(&escape(key)), text, scope)?, key),
        Form::TimeoutPattern | Form::RegionsPattern => only(groups(key, text, scope)?, key),
    }
}

/// Its first group is the array's body.
pub(super) fn array_pattern(name: &str) -> String {
    format!(
        r"(?m)^[ \t]*(?:(?:local|declare|readonly|export|typeset)[ \t]+(?:-\w+[ \t]+)*)?(?:{name})=\(((?:#[^\n]*|[^)#])*)\)"
    )
}

fn only(mut found: Vec<Span>, name: &str) -> Result<Span, String> {
    match found.len() {
        0 => Err(format!("{name} was not found in it")),
        1 => Ok(found.remove(0)),
        count => Err(format!("{name} is there {count} times; say which with `within`")),
    }
}

/// The first group of each match within the scope.
fn groups(pattern: &str, text: &str, scope: Span) -> Result<Vec<Span>, String> {
    let regex = Regex::new(pattern).map_err(|error| format!("the pattern is not valid: {error}"))?;
    let first = regex.captures_iter(&text[scope.clone()]).filter_map(|captures| captures.get(1));
    Ok(first.map(|group| scope.start + group.start()..scope.start + group.end()).collect())
}

/// The words of a list or a scalar, each with its quotes, leaving out comments, commas, brackets and dashes.
pub(super) fn words(text: &str, scope: Span) -> Vec<Span> {
    let all = groups(r#"#[^\n]*|("[^"\n]*"|'[^'\n]*'|[^\s,\[\]#"']+)"#, text, scope).unwrap_or_default();
    all.into_iter().filter(|word| &text[word.clone()] != "-").collect()
}

pub(super) fn unquoted(text: &str, word: Span) -> Span {
    if text[word.clone()].starts_with(['"', '\'']) { word.start + 1..word.end - 1 } else { word }
}

fn first_word(text: &str, scope: Span) -> Result<Span, String> {
    words(text, scope)
        .into_iter()
        .next()
        .map(|word| unquoted(text, word))
        .ok_or_else(|| "the setting has no value".into())
}
