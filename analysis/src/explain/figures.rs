//! A signature leaves numbers out, but in an assertion they are often all that tells one bug from another.

use model::{Category, Failure};

/// The numbers that a failed assertion compared. None for any other failure.
pub(crate) fn figures(failure: &Failure) -> Option<Vec<&str>> {
    // Those of a name, a place in the source or a time of day touch a letter or a colon.
    let words = failure.text().split(|c: char| !(c.is_alphanumeric() || "_.:-".contains(c)));
    let is_number = |word: &&str| word.contains(|c: char| c.is_ascii_digit()) && word.parse::<f64>().is_ok();
    (failure.category() == Category::Assertion)
        .then(|| words.map(|word| word.trim_end_matches('.')).filter(is_number).collect())
}
