//! Takes secrets out of text before it is stored.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use super::{pattern::Pattern, text::bounded};
use crate::console::printable;

const REDACTED: &str = "[redacted]";

/// Most lines have none of these, and are spared the patterns below.
static HINT: Pattern = Pattern::built_in(
    r"(?i:pass|pwd|secret|token|key|sig|credential|bearer|basic|auth|cookie|-data)|@|eyJ|gh[pousr]_|_pat_|A[KS]IA|AIza|ya29|xox|glpat|npm_|sk-|Q~|LS0tLS1| -[pu]|--user",
);

static PRIVATE_KEY: Pattern =
    Pattern::built_in(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|$)");

/// Secrets by their own shape. The group, where there is one, is the secret.
static SHAPES: [Pattern; 3] = [
    Pattern::built_in(r#"://[^\s/:@"']*:([^\s/"']+)@|://([\w-]{20,})@"#),
    Pattern::built_in(
        r#"(?i)(?:[?&;]|\\u0026)(?:sig|signature|x-(?:amz|goog)-(?:signature|credential|security-token)|(?:access_|id_)?token|(?:api_?)?key)=([^\s&"'\\<]{8,})"#,
    ),
    Pattern::built_in(concat!(
        r"\b(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|npm_\w{30,}|xox[abeprs]-[\w-]{10,}",
        r"|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|sk-(?:proj-|ant-)[\w-]{20,}|sk-[A-Za-z0-9]{32,}",
        r"|eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?|LS0tLS1CRUdJTi[\w+/=]+)|[\w.~-]{3}\dQ~[\w.~-]{30,}",
    )),
];

macro_rules! secret_key {
    () => {
        r"(?:password|passwd|passphrase|secret|token|credentials?|(?:api|access|account|private|secret|subscription|client|storage)[_-]?key|client-(?:key|certificate)-data)(?:_b64|_base64)?"
    };
}

/// Secrets by what stands before them. Prose such as "cannot refresh token: expired" must survive.
static LABELLED: [Pattern; 7] = [
    // As a script's trace shows them.
    Pattern::built_in(
        r#"\bcurl [^\n]{0,200}?(?:-u|--user) *["']?[^\s:"']+:([^\s"']+)|\bmysql\w* (?:[^\n]{0,200}? )?-p(\S+)|[A-Z]_PASS=([^\s"'\\;&]+)"#,
    ),
    Pattern::built_in(concat!(
        r#"(?i)"#,
        secret_key!(),
        r#"(?:\\*["'])? ?(?:=>|[:=]) ?(?:\\+"([^"\\\n]+)|"((?:[^"\\\n]|\\.)+)|'([^'\n]+))"#
    )),
    Pattern::built_in(concat!(r#"(?i)(?:"#, secret_key!(), r#"|;pwd)=([^\s"'\\;&]+)"#)),
    Pattern::built_in(concat!(
        r"(?im)(?:^[ \t-]*|\\n *|\w[_-]|client|access|refresh)",
        secret_key!(),
        r#": +([^\s"'\\]*[^\s"'\\:]) *(?:$|\\n|[,;}])|password: +([^\s"']*[^\sa-z:"'][^\s"']*)"#
    )),
    Pattern::built_in(concat!(r"(?i)", secret_key!(), r":? +([\w+/.~]{24,}=*)(?:[\s,;]|$)")),
    Pattern::built_in(concat!(r"(?i)(?:--[a-z-]*", secret_key!(), r"|\blogin [^\n]{0,200}?-p) +([^\s-]\S*)")),
    Pattern::built_in(
        r#"(?i)\bbearer +([\w.~+/=-]{16,})|authorization\W{1,6}(?:basic|token|bearer) +([\w.~+/=-]+)|"auth\\*": ?\\*"([\w+/=]{8,})|\bcookie: +([^\s=]+=[^\n]+)"#,
    ),
];

/// Nearly every line with a hint is innocent, and one pass over it shows that.
static ANY: LazyLock<Pattern> = LazyLock::new(|| {
    let each = SHAPES.iter().chain(&LABELLED).map(|pattern| format!("(?:{})", pattern.source()));
    Pattern::trusted(Vec::from_iter(each).join("|"))
});

#[derive(Debug, Default)]
pub(super) struct Redactor {
    own: Vec<Pattern>,
}

impl Redactor {
    pub(super) fn new(own: Vec<Pattern>) -> Self {
        Self { own }
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &str> {
        self.own.iter().map(Pattern::source)
    }

    /// Text fit to store: printable, redacted, and at most `max` bytes.
    pub(super) fn clean(&self, text: &str, max: usize) -> String {
        // A cut can part a secret from its label, so the final one comes after redaction.
        let roomy = bounded(text, max * 16);
        bounded(self.redact(&printable(&roomy), &LABELLED).trim(), max).into_owned()
    }

    /// In a test's name, `password=short` is a parameter that tells it from its siblings.
    pub(super) fn name<'t>(&self, name: &'t str) -> Cow<'t, str> {
        self.redact(name, &[])
    }

    fn redact<'t>(&self, text: &'t str, labelled: &[Pattern]) -> Cow<'t, str> {
        let key = text.contains("PRIVATE KEY").then_some(&PRIVATE_KEY);
        let mut secrets: Vec<Range<usize>> = self.own.iter().chain(key).flat_map(|each| each.groups(text)).collect();
        let mut end = 0;
        while let Some(hint) = HINT.matches(&text[end..]).next().map(|hint| end + hint.start) {
            let start = text[..hint].rfind('\n').map_or(0, |newline| newline + 1);
            end = text[hint..].find('\n').map_or(text.len(), |newline| hint + newline);
            let all = ANY.is_match(&text[start..end]).then(|| SHAPES.iter().chain(labelled));
            let found = all.into_iter().flatten().flat_map(|each| each.groups(&text[start..end]));
            secrets.extend(found.map(|secret| start + secret.start..start + secret.end));
        }
        if secrets.is_empty() {
            return text.into();
        }
        secrets.sort_by_key(|secret| secret.start);
        let (mut clean, mut done) = (String::new(), 0);
        for secret in secrets {
            if secret.start > done || clean.is_empty() {
                clean.extend([&text[done..secret.start], REDACTED]);
            }
            done = done.max(secret.end);
        }
        (clean + &text[done..]).into()
    }
}
