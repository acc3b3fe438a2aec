//! Shortens a column's texts so that those which differ still do.

use std::collections::{HashMap, HashSet};

use model::text;

/// How much of what two texts share is kept before the place where they part.
const LEAD: usize = 8;
/// Texts that part in more places than this are told apart by a number.
const MOST_ROUNDS: usize = 4;

/// Each in at most `max` characters.
pub(super) fn fitted(texts: &[&str], max: usize) -> Vec<String> {
    if texts.iter().all(|text| text.len() <= max) {
        return texts.iter().map(|text| (*text).into()).collect();
    }
    let opening = common_opening(texts);
    let shorten =
        |text: &str| match text.strip_prefix(opening).filter(|_| !opening.is_empty() && text.chars().count() > max) {
            Some(rest) => text::elide(&format!("…{rest}"), max).into_owned(),
            None => text::elide(text, max).into_owned(),
        };
    let mut shown: HashMap<&str, String> = texts.iter().map(|text| (*text, shorten(text))).collect();
    for round in 0..=MOST_ROUNDS {
        let mut by_look: HashMap<String, Vec<&str>> = HashMap::new();
        shown.iter().for_each(|(text, look)| by_look.entry(look.clone()).or_default().push(text));
        for (look, mut alike) in by_look.into_iter().filter(|(_, alike)| alike.len() > 1) {
            alike.sort_unstable();
            let shared = alike[0].chars().zip(alike[alike.len() - 1].chars()).take_while(|(a, b)| a == b).count();
            for (number, text) in (1..).zip(alike) {
                let apart = if round < MOST_ROUNDS { around(text, shared, max) } else { numbered(&look, number, max) };
                shown.insert(text, apart);
            }
        }
        if shown.values().collect::<HashSet<_>>().len() == shown.len() {
            break;
        }
    }
    texts.iter().map(|text| shown[text].clone()).collect()
}

/// Its start, and then what is at the character of this index.
fn around(text: &str, index: usize, max: usize) -> String {
    let (all, head) = (text.chars().collect::<Vec<_>>(), max / 4);
    let from = index.saturating_sub(LEAD).min(all.len().saturating_sub(max - head - 1));
    let kept: Vec<char> = if from > head { [&all[..head], &['…'], &all[from..]].concat() } else { all };
    if kept.len() > max { kept[..max - 1].iter().chain(&['…']).collect() } else { kept.iter().collect() }
}

fn numbered(look: &str, number: usize, max: usize) -> String {
    let suffix = format!(" ({number})");
    text::elide(look, max - suffix.len()).into_owned() + &suffix
}

/// The words that most of the texts begin with. They tell nothing apart, so they are the first to go.
fn common_opening<'a>(texts: &[&'a str]) -> &'a str {
    let mut texts = texts.to_vec();
    texts.sort_unstable();
    let most = texts.len() * 2 / 3;
    let shared = texts.iter().zip(texts.iter().skip(most.max(1))).map(|(a, b)| {
        let ends = a.match_indices(' ').map(|(at, _)| &a[..=at]);
        ends.take_while(|opening| b.starts_with(opening) && a != b).last().unwrap_or_default()
    });
    shared.max_by_key(|opening| opening.len()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_place_where_two_names_differ_is_shown() {
        let name = |size| {
            format!(
                "Créating a cluster that is highly available with {size} nodes and then upgrading it in place [Slow]"
            )
        };
        let shown = fitted(&[&name("three"), "other", &name("five"), "more", "else"], 40);
        assert_eq!(
            [&shown[0], &shown[2]],
            ["Créating a…le with three nodes and then…", "Créating a…le with five nodes and then …"]
        );
    }

    #[test]
    fn texts_that_differ_never_look_alike() {
        let rng = &mut StdRng::seed_from_u64(1);
        for _ in 0..50 {
            let mut text =
                || (0..8).map(|_| format!("{} {}", "words ".repeat(9), rng.random_range(0..2))).collect::<String>();
            let texts: Vec<String> = (0..60).map(|_| text()).collect();
            let shown = fitted(&texts.iter().map(String::as_str).collect::<Vec<_>>(), 40);
            assert_eq!(shown.iter().collect::<HashSet<_>>().len(), texts.iter().collect::<HashSet<_>>().len());
            assert!(shown.iter().all(|text| text.chars().count() <= 40));
        }
    }
}
