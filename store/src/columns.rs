//! The stored form of a run's results. Each column is a version byte and one zstd frame.
//!
//! Numbers are 32 bits wide and laid out by byte: all the lowest bytes, then all the next. The high bytes are nearly
//! all zero and vanish, and zstd's entropy coder gets one distribution at a time.

use std::{cell::RefCell, io};

use model::{Detail, Dimension, Outcome, Repetition, Step};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u8 = 1;
const ZSTD_LEVEL: i32 = 1;
/// Bounds on what a damaged value can make a reader allocate.
const MAX_RESULTS: usize = 50_000_000;
const MAX_JSON_BYTES: u64 = 1 << 30;

thread_local! {
    /// Setting one up takes as long as reading a column does.
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

pub(crate) fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn pack(bytes: &[u8]) -> io::Result<Vec<u8>> {
    Ok([
        &[VERSION][..],
        &COMPRESSOR
            .with_borrow_mut(|zstd| zstd.set_compression_level(ZSTD_LEVEL).and_then(|()| zstd.compress(bytes)))?,
    ]
    .concat())
}

fn frame(column: &[u8]) -> io::Result<&[u8]> {
    column.strip_prefix(&[VERSION]).ok_or_else(|| damaged("a column has an unknown version"))
}

fn unpack(column: &[u8], size: usize, width: usize) -> io::Result<Vec<u8>> {
    if size > MAX_RESULTS {
        return Err(damaged("it claims too many results"));
    }
    let bytes = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame(column)?, size * width))?;
    if bytes.len() == size * width { Ok(bytes) } else { Err(damaged("a column has the wrong length")) }
}

pub(crate) fn pack_numbers(numbers: &[u32]) -> io::Result<Vec<u8>> {
    let mut planes = vec![0; numbers.len() * 4];
    for (plane, shift) in planes.chunks_mut(numbers.len().max(1)).zip([0, 8, 16, 24]) {
        plane.iter_mut().zip(numbers).for_each(|(byte, number)| *byte = (number >> shift) as u8);
    }
    pack(&planes)
}

pub(crate) fn unpack_numbers<T>(column: &[u8], size: usize, mut convert: impl FnMut(u32) -> T) -> io::Result<Vec<T>> {
    let planes = unpack(column, size, 4)?;
    let [a, b, c, d] = [0, 1, 2, 3].map(|plane| &planes[plane * size..][..size]);
    Ok((0..size).map(|at| convert(u32::from_le_bytes([a[at], b[at], c[at], d[at]]))).collect())
}

/// Ascending test numbers, stored as their differences.
pub(crate) fn pack_tests(numbers: impl Iterator<Item = u32>) -> io::Result<Vec<u8>> {
    let mut previous = 0u32;
    pack_numbers(
        &numbers.map(|number| number.wrapping_sub(std::mem::replace(&mut previous, number))).collect::<Vec<_>>(),
    )
}

pub(crate) fn unpack_tests(column: &[u8], size: usize) -> io::Result<Vec<u32>> {
    let mut number = 0u32;
    unpack_numbers(column, size, |difference| {
        number = number.wrapping_add(difference);
        number
    })
}

pub(crate) fn pack_outcomes(outcomes: impl Iterator<Item = Outcome>) -> io::Result<Vec<u8>> {
    pack(&outcomes.map(|outcome| outcome as u8).collect::<Vec<_>>())
}

pub(crate) fn unpack_outcomes(column: &[u8], size: usize) -> io::Result<Vec<Outcome>> {
    let bytes = unpack(column, size, 1)?;
    // Checked apart from the conversion, so that both loops are vectorised.
    if Outcome::from_repr(bytes.iter().copied().max().unwrap_or(0)).is_none() {
        return Err(damaged("an outcome is unknown"));
    }
    Ok(bytes.into_iter().map(|byte| Outcome::from_repr(byte).unwrap_or(Outcome::Retried)).collect())
}

/// Milliseconds plus one; zero is "unknown".
pub(crate) fn stored_duration(seconds: Option<f64>) -> u32 {
    seconds.filter(|seconds| *seconds >= 0.0).map_or(0, |seconds| (seconds * 1000.0 + 1.5) as u32)
}

pub(crate) fn pack_durations(seconds: impl Iterator<Item = Option<f64>>) -> io::Result<Vec<u8>> {
    pack_numbers(&seconds.map(stored_duration).collect::<Vec<_>>())
}

pub(crate) fn unpack_durations(column: &[u8], size: usize) -> io::Result<Vec<f32>> {
    unpack_numbers(column, size, |stored| if stored == 0 { f32::NAN } else { (stored - 1) as f32 / 1000.0 })
}

pub(crate) fn pack_json(value: &impl Serialize) -> io::Result<Vec<u8>> {
    pack(&serde_json::to_vec(value)?)
}

/// No bytes at all are the default value.
pub(crate) fn unpack_json<T: DeserializeOwned + Default>(column: &[u8]) -> io::Result<T> {
    if column.is_empty() {
        return Ok(T::default());
    }
    let size =
        zstd::zstd_safe::get_frame_content_size(frame(column)?).ok().flatten().filter(|size| *size <= MAX_JSON_BYTES);
    let size = size.ok_or_else(|| damaged("a column has no believable length"))?;
    Ok(serde_json::from_slice(&DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame(column)?, size as usize))?)?)
}

/// All of a [`Detail`] but its failure, which has a row of its own, and its steps, which have a column.
#[derive(Serialize, Deserialize)]
struct StoredDetail<R> {
    at: u32,
    region: Option<R>,
    /// Only in rows that are older than that column.
    #[serde(default, skip_serializing)]
    steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attempts: Vec<Outcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repetition: Option<Repetition>,
}

pub(crate) fn pack_details<'a>(details: impl Iterator<Item = (u32, &'a Detail)>) -> io::Result<Vec<u8>> {
    let stored: Vec<_> = details
        .map(|(at, Detail { region, attempts, repetition, steps: _, failure: _ })| StoredDetail {
            at,
            region: region.as_ref(),
            steps: Vec::new(),
            attempts: attempts.clone(),
            repetition: *repetition,
        })
        .filter(|own| own.region.is_some() || !own.attempts.is_empty() || own.repetition.is_some())
        .collect();
    if stored.is_empty() { Ok(Vec::new()) } else { pack_json(&stored) }
}

/// In the order of their positions.
pub(crate) fn unpack_details(column: &[u8], size: usize) -> io::Result<Vec<(u32, Detail)>> {
    let stored: Vec<StoredDetail<Dimension>> = unpack_json(column)?;
    if stored.iter().any(|detail| detail.at as usize >= size) {
        return Err(damaged("a step belongs to no result"));
    }
    let detail = |StoredDetail { at, region, steps, attempts, repetition }| {
        (at, Detail { region, steps, failure: None, attempts, repetition })
    };
    Ok(stored.into_iter().map(detail).collect())
}

/// Reads any bytes as every kind of column, for the fuzzer.
#[cfg(any(fuzzing, test))]
#[cfg_attr(test, allow(unreachable_pub))]
pub fn read_as_every_column(bytes: &[u8], size: usize) -> [bool; 6] {
    [
        unpack_tests(bytes, size).is_ok(),
        unpack_outcomes(bytes, size).is_ok(),
        unpack_durations(bytes, size).is_ok(),
        unpack_details(bytes, size).is_ok(),
        crate::aside::Aside::unpack(Some(bytes), Some(bytes)).is_ok(),
        crate::steps::unpack(bytes, size).is_ok(),
    ]
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn columns_come_back_as_they_went_in() {
        let mut rng = StdRng::seed_from_u64(1);
        for size in [0, 1, 2, 255, 3000] {
            let tests: Vec<u32> = (0..size).map(|_| rng.random()).collect();
            assert_eq!(unpack_tests(&pack_tests(tests.iter().copied()).unwrap(), size).unwrap(), tests);

            let outcomes: Vec<_> = (0..size).map(|_| Outcome::from_repr(rng.random_range(0..4)).unwrap()).collect();
            assert_eq!(unpack_outcomes(&pack_outcomes(outcomes.iter().copied()).unwrap(), size).unwrap(), outcomes);

            let times: Vec<_> =
                (0..size).map(|_| rng.random_bool(0.9).then(|| rng.random_range(0.0..4000.0))).collect();
            let read = unpack_durations(&pack_durations(times.iter().copied()).unwrap(), size).unwrap();
            for (written, read) in times.into_iter().zip(read) {
                assert!(written.map_or(read.is_nan(), |seconds| (seconds - f64::from(read)).abs() < 0.001));
            }
        }
    }

    #[test]
    fn a_cut_or_foreign_column_is_an_error() {
        let column = pack_tests(1..100).unwrap();
        for cut in 1..column.len() {
            assert_eq!(read_as_every_column(&column[..cut], 99), [false; 6]);
        }
        assert!(unpack_tests(&column, 98).is_err());
        assert!(unpack_tests(&column, usize::MAX).is_err());
        assert!(unpack_outcomes(&pack(&[0, 9]).unwrap(), 2).is_err());
    }
}
