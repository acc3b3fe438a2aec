//! Finds the bytes of a setting's value. YAML is read by its indentation and never parsed into a tree, since
//! writing a tree back would lose comments and layout.

use std::ops::Range;

use regex::{Regex, escape};

use super::{Form, Setting};

type Span = Range<usize>;

/// For a limit, the duration alone; for a list, all that is between its brackets. An error completes the sentence
/// "the file is not patched: …".
pub(super) fn value(setting: &Setting, text: &str) -> Result<Span, String> {
    let (key, whole) = (setting.key.as_str(), 0..text.len());
    let scope = match (&setting.within, setting.form) {
        (None, _) => whole,
        (Some(name), Form::ShellArray) => {
            let function = format!(
                r"(?ms)^[ \t]*(?:function[ \t]+{0}[ \t]*(?:\(\))?|{0}[ \t]*\(\))\s*\{{(.*?)^[ \t]*\}}",
                escape(name)
            );
            only(groups(&function, text, whole)?, name)?
        }
        (Some(name), _) => only(entries(text, whole, name), name)?,
    };
    let within = |scope: Span, key: &str| only(entries(text, scope, key), key);
    let named = |scope: Span| only([entries(text, scope.clone(), key), items_named(text, scope, key)].concat(), key);
    match setting.form {
        Form::Interval => first_word(text, within(scope, key)?),
        Form::ShellArray => only(groups(&array_pattern(&escape(key)), text, scope)?, key),
        Form::Matrix => {
            let lists = entries(text, scope, "matrix").into_iter().filter_map(|matrix| child(text, matrix, key));
            let list = only(lists.collect(), key)?;
            Ok(groups(r"(?s)\A(?:\s|#[^\n]*\n)*\[([^\]]*)\]", text, list.clone())?.pop().unwrap_or(list))
        }
        Form::TimeoutMinutes => first_word(
            text,
            child(text, named(scope)?, "timeout-minutes").ok_or(format!("{key} has no timeout-minutes"))?,
        ),
        Form::ProwTimeout => {
            let timeout =
                child(text, named(scope)?, "decoration_config").and_then(|config| child(text, config, "timeout"));
            first_word(text, timeout.ok_or(format!("{key} has no decoration_config.timeout"))?)
        }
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

/// A line of YAML that is neither blank nor a comment.
struct Line<'a> {
    start: usize,
    /// The column of its first character, which for a list's item is the dash.
    indent: usize,
    /// The column of its key or value.
    column: usize,
    content: &'a str,
}

fn lines(text: &str, scope: Span) -> Vec<Line<'_>> {
    let all =
        text.split_inclusive('\n').scan(0, |next, line| Some((std::mem::replace(next, *next + line.len()), line)));
    let line = |(start, line): (usize, &'_ str)| {
        let (trimmed, content) = (line.trim_start(), line.trim_start_matches([' ', '-', '\u{feff}']));
        (
            start,
            line.len() - trimmed.len(),
            line.len() - content.len(),
            !trimmed.is_empty() && !trimmed.starts_with('#'),
            line.len(),
        )
    };
    all.filter(|(start, _)| scope.contains(start))
        .map(line)
        .filter(|(.., counts, _)| *counts)
        .map(|(start, indent, column, _, length)| Line {
            start,
            indent,
            column,
            content: &text[start + column..start + length],
        })
        .collect()
}

impl Line<'_> {
    /// The place after the colon, where this line has that key.
    fn after_key(&self, key: &str) -> Option<usize> {
        let rest = ["", "\"", "'"].into_iter().find_map(|quote| {
            self.content.strip_prefix(quote)?.strip_prefix(key)?.strip_prefix(quote)?.strip_prefix(':')
        })?;
        rest.chars()
            .next()
            .is_none_or(char::is_whitespace)
            .then(|| self.start + self.column + self.content.len() - rest.len())
    }
}

/// The value of the entry on this line, with all that is nested below it.
fn value_at(lines: &[Line<'_>], at: usize, key: &str, end: usize) -> Option<Span> {
    let (start, column) = (lines[at].after_key(key)?, lines[at].column);
    // A list may stand at the same indentation as its key, and so may a closing bracket.
    let is_part = |line: &&Line<'_>| {
        line.indent > column || (line.indent == column && (line.column > column || line.content.starts_with(']')))
    };
    Some(start..lines[at + 1..].iter().find(|line| !is_part(line)).map_or(end, |line| line.start))
}

/// The values of that key, at any depth.
fn entries(text: &str, scope: Span, key: &str) -> Vec<Span> {
    let lines = lines(text, scope.clone());
    (0..lines.len()).filter_map(|at| value_at(&lines, at, key, scope.end)).collect()
}

/// The value of that key directly within the scope.
fn child(text: &str, scope: Span, key: &str) -> Option<Span> {
    let lines = lines(text, scope.clone());
    let column = lines.first()?.column;
    (0..lines.len()).filter(|at| lines[*at].column == column).find_map(|at| value_at(&lines, at, key, scope.end))
}

/// The items of lists that have `name: NAME`, wherever in the item that is.
fn items_named(text: &str, scope: Span, name: &str) -> Vec<Span> {
    let lines = lines(text, scope.clone());
    let item = |(at, line): (usize, &Line<'_>)| {
        let value = text[line.after_key("name")?..].lines().next()?.split(" #").next()?;
        (value.trim().trim_matches(['"', '\'']) == name).then_some(())?;
        let first = lines[..=at]
            .iter()
            .rfind(|other| other.indent < line.column)
            .filter(|first| first.column == line.column)?;
        Some(
            first.start
                ..lines[at + 1..].iter().find(|other| other.indent < line.column).map_or(scope.end, |next| next.start),
        )
    };
    lines.iter().enumerate().filter_map(item).collect()
}
