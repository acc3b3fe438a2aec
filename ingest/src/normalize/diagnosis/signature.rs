//! Reduces a message to the words that are the same each time that its error happens.

use std::{borrow::Cow, hash::BuildHasher, ops::Range, sync::LazyLock};

use foldhash::HashSet;
use model::text;

use super::reading::{Reading, is_frame};
use crate::normalize::{names, pattern::Pattern, regions::Mention, text::head};

/// Deeper frames, and other goroutines, differ from one occurrence to the next.
const MOST_FRAMES: usize = 3;
const VARIES: &str = "*";
/// The most words in one error of a list.
const LONGEST_ITEM: usize = 48;

/// What assertion libraries, test runners and shells say about any failure at all.
const BOILERPLATE: &str = "a actual after aftereach an and assert assertion assertionerror assertionfailederror at be \
    beforeeach bool build but canceled code command completed condition context deadline deadlineexceedederror e empty equal \
    err error errors errorstring exceeded exception exit exited exiterror expect expected exec fail failed failure \
    false float64 for got had has have in int int32 int64 is it java job lang make message ms nil no non-zero none not \
    null occurred of opentest4j org out outside process received results returned s should status string succeed success test tests the \
    timed timeout to tobe toequal trace true uint uint32 uint64 undefined unexpected value wait waiting want was with";

const CALENDAR: [&str; 22] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec", "Mon", "Tue", "Wed", "Thu",
    "Fri", "Sat", "Sun", "UTC", "GMT", "PM",
];

/// The words that come before a value which a test received.
const RECEIVED: &str = "actual assert assertionerror expected got int is left received returned was with";

/// Beside those that [`names::is_disposable_kind`] knows: the ends of the kinds of things that a cluster is made of.
const CLUSTER_PARTS: [&str; 8] =
    ["cluster", "controlplane", "machine", "machinedeployment", "machinepool", "machineset", "nodeclaim", "nodepool"];

/// A message without its packaging, and in one wording where libraries have several for the same error.
pub(super) fn plain(message: &str) -> Cow<'_, str> {
    // Which of these Go gives depends on what the caller was doing at the moment that its time ran out.
    static DEADLINE: Pattern = Pattern::built_in(concat!(
        r"(?:net/http: request canceled(?: while waiting for connection)?|context deadline exceeded) \(Client\.Timeout [a-z ]+\)",
        r"|client rate limiter Wait returned an error: (?:context deadline exceeded|rate: Wait\(n=\d+\) would exceed context deadline)",
    ));
    let message = text::cut_in_two(message).map_or_else(|| text::unpacked(message), |cut| sure_words(cut).into());
    if !DEADLINE.is_match(&message) {
        return message;
    }
    let changes = DEADLINE.matches(&message).map(|range| (range, "context deadline exceeded"));
    names::replaced(&message, changes).into_owned().into()
}

/// Where a message is cut depends on what was put before it and on the length of the names in it. So only the words
/// that are well clear of the cut are the same each time.
fn sure_words((start, end): (&str, &str)) -> String {
    const START_BYTES: usize = 50;
    const END_WORDS: usize = 6;
    let (start, _) = head(start, START_BYTES).rsplit_once(char::is_whitespace).unwrap_or_default();
    let end: Vec<&str> = end.split(char::is_whitespace).skip(1).filter(|word| !word.is_empty()).collect();
    format!("{start} {}", end[end.len().saturating_sub(END_WORDS)..].join(" "))
}

pub(super) struct Gist<'t> {
    pub(super) words: Vec<&'t str>,
    /// It could be said of any failure.
    pub(super) vague: bool,
    /// A number in it that could be an HTTP status probably is one.
    is_about_http: bool,
}

impl<'t> Gist<'t> {
    pub(super) fn of(reading: &'t Reading, regions: &[Mention], sizes: &[Range<usize>]) -> Self {
        let text = reading.lines.as_str();
        static HTTP: Pattern = Pattern::built_in(r"status|http|response|\b20[0124]\b");
        let is_about_http = HTTP.is_match(&reading.lower);
        let mut gist = Self { words: Vec::with_capacity(text.len() / 6), vague: true, is_about_http };
        let (mut seen, mut frames, mut start) = (HashSet::default(), 0, 0);
        let hasher = foldhash::quality::FixedState::default();
        for line in text.split_inclusive('\n') {
            let range = start..start + line.len();
            start = range.end;
            if is_frame(line.trim_end()) {
                let of_runtime =
                    ["runtime", "testing.", "panic(", "junit", "opentest4j", "ginkgo", "gomega", "node:", "java."];
                if frames >= MOST_FRAMES || of_runtime.iter().any(|name| line.contains(name)) {
                    continue;
                }
                frames += 1;
            } else if line.starts_with("goroutine ") {
                if frames > 0 {
                    break;
                }
                continue;
            }
            let before = gist.words.len();
            gist.read_line(text, range, regions, sizes);
            // A retry loop prints one line any number of times. A short one may be the value of an assertion.
            if gist.words.len() - before > 3 && !seen.insert(hasher.hash_one(&gist.words[before..])) {
                gist.words.truncate(before);
            }
        }
        gist.words = without_repeats(&gist.words);
        gist
    }

    fn read_line(&mut self, text: &'t str, line: Range<usize>, regions: &[Mention], sizes: &[Range<usize>]) {
        let (mut previous, mut done) = ("", 0);
        for range in names::words(&text[line.clone()]).map(|word| word.start + line.start..word.end + line.start) {
            if range.start < done {
                continue;
            }
            let word = &text[range.clone()];
            // As in `Machine object NAME`.
            let before = if word == "object" { previous } else { std::mem::replace(&mut previous, word) };
            if let Some(size) = sizes.iter().find(|size| size.start == range.start) {
                done = size.end;
                self.say(&text[size.clone()]);
            } else if let Some(end) = made_up_name(text, &range, before) {
                done = end;
                self.vary();
            } else if let Some(region) = regions.iter().find(|each| range.contains(&each.range.start)) {
                done = region.range.end;
                self.vary();
            } else if let Some(file) = source_file(text, &range, done) {
                // The folders above it differ between machines and between versions of a dependency.
                done = file.end;
                self.words.push(&text[file]);
            } else {
                let quoted = matches!(text.as_bytes()[..range.start], [.., b'"' | b'\'' | b'/']);
                self.read_word(word, before, quoted);
            }
        }
    }

    /// An exit code, a signal, or the HTTP status that was received.
    fn is_status(&self, number: &str, before: &str) -> bool {
        let follows = |labels: &str| labels.split(' ').any(|label| label.eq_ignore_ascii_case(before));
        let is_refusal = matches!(number.parse::<u16>(), Ok(301..=308 | 400..=431 | 451 | 500..=511));
        number.len() <= 3 && follows("status code statuscode http response error signal")
            || is_refusal && self.is_about_http && follows(RECEIVED)
    }

    fn read_word(&mut self, word: &'t str, before: &str, quoted: bool) {
        let is_disposable = || (quoted || word.as_bytes().contains(&b'-')) && names::is_disposable_kind(before);
        if word.bytes().all(|byte| byte.is_ascii_digit()) && self.is_status(word, before) {
            self.words.push(word);
        } else if let Some(one) = ["error", "event"].into_iter().find(|one| word.strip_suffix('s') == Some(one)) {
            // As in "3 errors occurred".
            self.say(one);
        } else if word.starts_with(|c: char| c.is_ascii_digit())
            || (word.len() <= 3 && CALENDAR.contains(&word))
            || is_disposable()
        {
            self.vary();
        } else if let Some(stem) = names::stem(word, varies).filter(|_| !names::is_term(word)) {
            if !stem.is_empty() {
                self.say(stem);
            }
            self.vary();
        } else {
            self.say(word);
        }
    }

    fn say(&mut self, word: &'t str) {
        static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| BOILERPLATE.split(' ').collect());
        self.vague = self.vague && COMMON.contains(word.to_ascii_lowercase().as_str());
        self.words.push(word);
    }

    fn vary(&mut self) {
        if self.words.last() != Some(&VARIES) {
            self.words.push(VARIES);
        }
    }
}

fn varies(part: &str) -> bool {
    names::has_digit(part) || names::looks_random(part)
}

/// A list has the same words whether it holds an error once or many times.
fn without_repeats<'t>(words: &[&'t str]) -> Vec<&'t str> {
    let mut kept: Vec<&str> = Vec::with_capacity(words.len());
    for word in words {
        kept.push(word);
        let (end, shortest) = (kept.len(), if *word == VARIES { 1 } else { 2 });
        let repeats = |&length: &usize| {
            kept[end - 1 - length] == *word && kept[end - 2 * length..end - length] == kept[end - length..]
        };
        kept.truncate(end - (shortest..=LONGEST_ITEM.min(end / 2)).find(repeats).unwrap_or(0));
    }
    kept
}

/// Where it ends, if the name of a host or of a part of a cluster starts here, and was made up for one run.
fn made_up_name(text: &str, word: &Range<usize>, before: &str) -> Option<usize> {
    let (bytes, first) = (text.as_bytes(), &text[word.clone()]);
    let joint = bytes.get(word.end).copied().filter(|byte| matches!(byte, b'.' | b'/'));
    if joint.is_none() && !first.contains('-') || bytes[..word.start].ends_with(b".") {
        return None;
    }
    let in_name = |byte: &&u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-') || Some(**byte) == joint;
    let end = word.start + bytes[word.start..].iter().take(253).take_while(in_name).count();
    let name = text[word.start..end].trim_end_matches('.');
    let has_made_up_start = || !names::is_term(first) && names::stem(first, varies).is_some();
    let kind = before.to_ascii_lowercase();
    let is_made_up = match joint {
        _ if name.len() < first.len() || bytes.get(end).is_some_and(u8::is_ascii_alphanumeric) => false,
        _ if names::is_disposable_kind(before) || CLUSTER_PARTS.iter().any(|part| kind.ends_with(part)) => {
            first.contains('-')
        }
        _ if ["host", "server", "client"].contains(&kind.as_str()) => has_made_up_start(),
        Some(b'.') => name.matches('.').count() > 1 && has_made_up_start(),
        _ => false,
    };
    is_made_up.then_some(word.start + name.len())
}

/// The file's name, if the path of a source file starts here.
fn source_file(text: &str, word: &Range<usize>, done: usize) -> Option<Range<usize>> {
    let in_path =
        |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'/' | b'\\' | b'.' | b'_' | b'-' | b'@' | b'+');
    let start = word.start;
    let inside_one = start > done + 1 && text.as_bytes()[start - 2..start].iter().all(in_path);
    if inside_one || !text.as_bytes().get(word.end).is_some_and(in_path) {
        return None;
    }
    let path = &text[start..start + text.as_bytes()[start..].iter().take_while(|byte| in_path(byte)).count()];
    let (_, extension) = path.rsplit_once('.')?;
    let is_source =
        ["go", "py", "rs", "java", "kt", "js", "ts", "tsx", "rb", "cs", "cc", "cpp", "sh"].contains(&extension);
    is_source.then(|| start + path.rfind(['/', '\\']).map_or(0, |slash| slash + 1)..start + path.len())
}
