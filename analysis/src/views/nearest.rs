//! Finds what a pasted text is about, though its ids, times and surroundings differ.

use foldhash::{HashMap, HashSet};

/// The share of the shorter text's words, by their rarity, that the other must have.
const LEAST_SHARE: f64 = 0.6;
/// Fewer words in common are a coincidence.
const LEAST_WORDS: usize = 3;
const MOST_FOUND: usize = 10;

/// Of a text in lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Those that stay the same from run to run.
fn lasting_words(text: &str) -> HashSet<&str> {
    words(text).filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
}

/// The positions of the groups that have a text like `pasted`, the nearest first. All are in lower case.
pub(super) fn nearest<'t>(pasted: &str, groups: impl Iterator<Item = &'t [String]>) -> Vec<usize> {
    let of_group = |(at, texts): (usize, &'t [String])| texts.iter().map(move |text| (at, lasting_words(text)));
    let (asked, texts) = (lasting_words(pasted), Vec::from_iter(groups.enumerate().flat_map(of_group)));
    let mut counts: HashMap<&str, f64> = HashMap::default();
    texts.iter().flat_map(|(_, words)| words).for_each(|word| *counts.entry(word).or_default() += 1.0);
    let rarity = |word: &&str| (texts.len() as f64 / counts.get(word).unwrap_or(&1.0)).ln_1p();
    let of_asked: f64 = asked.iter().map(rarity).sum();
    let likeness = |(at, words): &(usize, HashSet<&str>)| {
        let shared: Vec<_> = words.intersection(&asked).map(rarity).collect();
        let (in_common, own): (f64, f64) = (shared.iter().sum(), words.iter().map(rarity).sum());
        // Either may be the longer: a whole traceback for one line, or one line of a long message.
        let share = in_common / own.min(of_asked);
        (shared.len() >= LEAST_WORDS && share >= LEAST_SHARE).then_some((share + in_common / own.max(of_asked), *at))
    };
    let (mut found, mut seen) = (Vec::from_iter(texts.iter().filter_map(likeness)), HashSet::default());
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|(_, at)| at).filter(|at| seen.insert(*at)).take(MOST_FOUND).collect()
}
