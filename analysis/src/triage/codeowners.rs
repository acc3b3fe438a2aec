//! A CODEOWNERS file, as GitHub reads it. It is not quite a `.gitignore`: `docs/*` stops at one level, and brackets are
//! plain characters.

use glob::{MatchOptions, Pattern};

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

/// Each line's patterns, and its owners.
#[derive(Debug, Default)]
pub struct CodeOwners(Vec<(Vec<Pattern>, Vec<String>)>);

impl CodeOwners {
    /// A line that makes no sense is skipped.
    pub fn parse(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').lines().filter_map(rule).collect())
    }

    /// The last line that matches decides, even where it names nobody.
    pub(super) fn of(&self, file: &str) -> &[String] {
        let matches = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches_with(file, MATCHING));
        self.0.iter().rfind(|(patterns, _)| matches(patterns)).map_or(&[], |(_, owners)| owners)
    }
}

fn rule(line: &str) -> Option<(Vec<Pattern>, Vec<String>)> {
    let line = line.replace("\\ ", "\0");
    let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
    let written = words.next()?.replace('\0', " ");
    let owners = words.filter(|word| word.contains('@')).map(Into::into).collect();
    let literal = |c: char| if matches!(c, '[' | ']') { format!("[{c}]") } else { c.into() };
    let path: String = written.trim_matches('/').chars().map(literal).collect();
    let path = if written.trim_end_matches('/').contains('/') { path } else { format!("**/{path}") };
    let file = (!written.ends_with('/')).then(|| path.clone());
    let folder = (!written.ends_with("/*")).then(|| format!("{path}/**"));
    let patterns = file.into_iter().chain(folder).map(|pattern| Pattern::new(&pattern).ok()).collect::<Option<_>>()?;
    Some((patterns, owners))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_matching_line_names_the_owners() {
        let text = "\u{feff}* @all # not @this\r\n*.py py@shop.test\n/e2e/ @acme/e2e @acme/ci\ne2e/gpu/* @gpu\n\
                    cart/ @cart\n/e2e/free\n/app/[id] @pages\n/my\\ tests @spaced\n**a** @broken";
        let owners = CodeOwners::parse(text);
        for (file, expected) in [
            ("main.go", "@all"),
            ("tests/test_pay.py", "py@shop.test"),
            ("e2e/deep/a.py", "@acme/e2e @acme/ci"),
            ("src/e2e/a.go", "@all"),
            ("e2e/gpu/a.go", "@gpu"),
            ("e2e/gpu/more/a.go", "@acme/e2e @acme/ci"),
            ("src/cart/a.go", "@cart"),
            ("e2e/free/a.go", ""),
            ("app/[id]/a.ts", "@pages"),
            ("app/i/a.ts", "@all"),
            ("my tests/a.ts", "@spaced"),
        ] {
            assert_eq!(owners.of(file).join(" "), expected, "{file}");
        }
    }
}
