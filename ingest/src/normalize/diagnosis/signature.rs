//! Reduces a message to the words that are the same each time that its error happens.

use std::{hash::BuildHasher, ops::Range, sync::LazyLock};

use foldhash::HashSet;

use super::reading::{Reading, is_frame};
use crate::normalize::{names, regions::Mention};

/// Deeper frames, and other goroutines, differ from one occurrence to the next.
const MOST_FRAMES: usize = 3;
const VARIES: &str = "*";

/// What assertion libraries, test runners and shells say about any failure at all.
const BOILERPLATE: &str = "a actual after aftereach an and assert assertion assertionerror assertionfailederror at be \
    beforeeach bool but canceled code command completed condition context deadline deadlineexceedederror e empty equal \
    err error errors errorstring exceeded exception exit exited exiterror expect expected exec fail failed failure \
    false float64 for got had has have in int int32 int64 is it java job lang make message ms nil no non-zero none not \
    null occurred of opentest4j org out process received returned s should status string succeed success test tests the \
    timed timeout to tobe toequal trace true uint uint32 uint64 undefined unexpected value wait waiting want was with";

const CALENDAR: [&str; 22] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec", "Mon", "Tue", "Wed", "Thu",
    "Fri", "Sat", "Sun", "UTC", "GMT", "PM",
];

pub(super) struct Gist<'t> {
    pub(super) words: Vec<&'t str>,
    /// It could be said of any failure.
    pub(super) vague: bool,
}

impl<'t> Gist<'t> {
    pub(super) fn of(reading: &'t Reading, regions: &[Mention], sizes: &[Range<usize>]) -> Self {
        let text = reading.lines.as_str();
        let mut gist = Self { words: Vec::with_capacity(text.len() / 6), vague: true };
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
        gist.words.dedup_by(|a, b| *a == VARIES && *b == VARIES);
        gist
    }

    fn read_line(&mut self, text: &'t str, line: Range<usize>, regions: &[Mention], sizes: &[Range<usize>]) {
        let (mut previous, mut done) = ("", 0);
        for range in names::words(&text[line.clone()]).map(|word| word.start + line.start..word.end + line.start) {
            if range.start < done {
                continue;
            }
            let word = &text[range.clone()];
            let before = std::mem::replace(&mut previous, word);
            if let Some(size) = sizes.iter().find(|size| size.start == range.start) {
                done = size.end;
                self.say(&text[size.clone()]);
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

    fn read_word(&mut self, word: &'t str, before: &str, quoted: bool) {
        let is_status = || {
            let labels = ["status", "code", "statuscode", "http", "response", "error", "signal"];
            word.len() <= 3 && labels.iter().any(|label| label.eq_ignore_ascii_case(before))
        };
        let is_disposable = || (quoted || word.as_bytes().contains(&b'-')) && names::is_disposable_kind(before);
        if word.bytes().all(|byte| byte.is_ascii_digit()) && is_status() {
            self.words.push(word);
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
