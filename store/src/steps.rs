//! The stored form of the steps of a run's tests: each distinct text once, and three columns of numbers.
//!
//! The four come one after another, each after its length in 32 bits.

use std::io;

use foldhash::HashMap;
use model::Step;
use serde::{Deserialize, Serialize};

use crate::columns::{damaged, pack_json, pack_numbers, stored_duration, unpack_json, unpack_numbers};

#[derive(Default, Serialize, Deserialize)]
struct Head<T> {
    count: usize,
    texts: Vec<T>,
    /// The few that failed or have a limit, each by its number among the steps.
    marked: Vec<(usize, bool, Option<f64>)>,
}

/// Takes each result's position, ascending, and its steps.
pub(crate) fn pack<'a>(results: impl Iterator<Item = (u32, &'a [Step])>) -> io::Result<Vec<u8>> {
    let (mut head, mut numbers, mut previous) = (Head::<&str>::default(), HashMap::default(), 0);
    let (mut owners, mut texts, mut durations) = (Vec::new(), Vec::new(), Vec::new());
    for (position, step) in results.flat_map(|(position, steps)| steps.iter().map(move |step| (position, step))) {
        owners.push(position - std::mem::replace(&mut previous, position));
        texts.push(*numbers.entry(step.text.as_str()).or_insert_with(|| {
            head.texts.push(&step.text);
            head.texts.len() as u32 - 1
        }));
        durations.push(stored_duration(step.duration_s));
        head.marked.extend((step.failed || step.limit_s.is_some()).then_some((head.count, step.failed, step.limit_s)));
        head.count += 1;
    }
    let mut column = Vec::new();
    if head.count > 0 {
        for piece in [pack_json(&head)?, pack_numbers(&owners)?, pack_numbers(&texts)?, pack_numbers(&durations)?] {
            column.extend((piece.len() as u32).to_le_bytes().into_iter().chain(piece));
        }
    }
    Ok(column)
}

/// `size` is the number of the run's results.
pub(crate) fn unpack(mut column: &[u8], size: usize) -> io::Result<Vec<(u32, Vec<Step>)>> {
    if column.is_empty() {
        return Ok(Vec::new());
    }
    let mut next = || {
        let length = u32::from_le_bytes(column.split_off(..4)?.try_into().ok()?);
        column.split_off(..length as usize)
    };
    let mut piece = || next().ok_or_else(|| damaged("its steps are cut off"));
    let Head::<String> { count, texts, marked } = unpack_json(piece()?)?;
    let mut numbers = || unpack_numbers(piece()?, count, |number| number);
    let (owners, text_numbers, durations) = (numbers()?, numbers()?, numbers()?);
    let (mut all, mut position, mut first) = (Vec::new(), 0u32, 0);
    let mut marked = marked.into_iter().peekable();
    for own in owners.chunk_by(|_, difference| *difference == 0) {
        position = position.saturating_add(own[0]);
        let mut steps = Vec::with_capacity(own.len());
        for at in first..first + own.len() {
            let text = texts.get(text_numbers[at] as usize).filter(|_| (position as usize) < size);
            let (_, failed, limit_s) = marked.next_if(|(marked, ..)| *marked == at).unwrap_or_default();
            let duration_s = durations[at].checked_sub(1).map(|milliseconds| f64::from(milliseconds) / 1000.0);
            let text = text.ok_or_else(|| damaged("a step has no text, or no result"))?.clone();
            steps.push(Step { text, duration_s, limit_s, failed });
        }
        first += own.len();
        all.push((position, steps));
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn steps_come_back_as_they_went_in_and_a_cut_column_is_an_error() {
        let mut rng = StdRng::seed_from_u64(5);
        let mut step = |_| Step {
            text: format!("wait {}", rng.random_range(0..9)),
            duration_s: rng.random_bool(0.9).then(|| f64::from(rng.random_range(0..4_000_000)) / 1000.0),
            limit_s: rng.random_bool(0.1).then_some(90.5),
            failed: rng.random_bool(0.1),
        };
        let results = Vec::from_iter((0..60).map(|nth| (nth * 7, Vec::from_iter((0..=nth % 5).map(&mut step)))));
        let column = pack(results.iter().map(|(position, steps)| (*position, &steps[..]))).unwrap();
        assert_eq!(unpack(&column, 420).unwrap(), results);
        assert!(unpack(&column, 413).is_err());
        assert!((1..column.len()).all(|cut| unpack(&column[..cut], 420).is_err()));
    }
}
