//! The two edits. Each checks the `original` file and changes the `present` one, which may hold earlier edits.

use model::text;

use super::{Setting, Unit, locate};

impl Unit {
    const SUFFIXES: [(&'static str, Self); 4] = [("ms", Self::Ms), ("s", Self::S), ("m", Self::M), ("h", Self::H)];

    pub(super) fn seconds(self) -> f64 {
        match self {
            Self::Ms => 0.001,
            Self::S => 1.0,
            Self::M => 60.0,
            Self::H => 3600.0,
        }
    }
}

/// A bare number in `unit`, or a duration like `1h30m`.
pub(super) fn seconds(value: &str, unit: Option<Unit>) -> Option<f64> {
    let in_one_unit =
        |(suffix, unit): (&str, Unit)| Some(value.strip_suffix(suffix)?.parse::<f64>().ok()? * unit.seconds());
    match value.parse::<f64>() {
        Ok(number) => Some(number * unit?.seconds()),
        Err(_) => Unit::SUFFIXES
            .into_iter()
            .find_map(in_one_unit)
            .or_else(|| Some(humantime::parse_duration(value).ok()?.as_secs_f64())),
    }
}

pub(super) fn is_limit(seconds: f64, observed: Option<f64>) -> bool {
    observed.is_some_and(|observed| (seconds - observed).abs() <= 0.02 * observed)
}

pub(super) fn set_limit(
    setting: &Setting,
    original: &str,
    present: &str,
    observed: Option<f64>,
    proposed: f64,
) -> Result<String, String> {
    let unit = setting.unit();
    let (old, place) = (&original[locate::value(setting, original)?], locate::value(setting, present)?);
    let written =
        seconds(old, unit).ok_or_else(|| format!("{old:?} is not a duration; a bare number needs a `unit`"))?;
    if !is_limit(written, observed) {
        let observed = text::duration(observed.unwrap_or(0.0));
        return Err(format!(
            "it says {old}, but the runs timed out at {observed}, so it was changed since or is another setting"
        ));
    }
    if present[place.clone()] != *old {
        return Ok(present.into());
    }
    Ok([&present[..place.start], &written_like(old, unit, proposed), &present[place.end..]].concat())
}

/// In the unit that the file uses, where that is exact or is all that it can hold.
pub(super) fn written_like(old: &str, unit: Option<Unit>, seconds: f64) -> String {
    let amount = |unit: Unit| (seconds / unit.seconds() * 1000.0).round() / 1000.0;
    let single = Unit::SUFFIXES
        .into_iter()
        .find(|(suffix, _)| old.strip_suffix(suffix).is_some_and(|number| number.parse::<f64>().is_ok()));
    match (unit.filter(|_| old.parse::<f64>().is_ok()), single) {
        (Some(unit), _) if old.contains('.') => format!("{:?}", amount(unit)),
        (Some(unit), _) => amount(unit).ceil().to_string(),
        (None, Some((suffix, unit))) if amount(unit).fract() == 0.0 => format!("{}{suffix}", amount(unit)),
        _ => text::duration(seconds),
    }
}

pub(super) fn is_region(word: &str, region: &str) -> bool {
    word.trim_matches(['"', '\'']).replace(' ', "").eq_ignore_ascii_case(region)
}

/// A region that is listed twice, to weight it, goes twice.
pub(super) fn remove_regions(
    setting: &Setting,
    original: &str,
    present: &str,
    regions: &[String],
) -> Result<String, String> {
    let goes = |word: &str| regions.iter().any(|region| is_region(word, region));
    let listed = |file: &str| Ok::<_, String>(locate::words(file, locate::value(setting, file)?));
    if !listed(original)?.into_iter().any(|word| goes(&original[word])) {
        return Err(format!("its list does not have {}", text::list(regions)));
    }
    let mut file = present.to_owned();
    if listed(&file)?.into_iter().all(|word| goes(&file[word])) {
        return Err("no region would be left in its list; add one first".into());
    }
    loop {
        let words = listed(&file)?;
        let Some(at) = words.iter().position(|word| goes(&file[word.clone()])) else { return Ok(file) };
        let word = words[at].clone();
        let line = file[..word.start].rfind('\n').map_or(0, |at| at + 1)
            ..file[word.end..].find('\n').map_or(file.len(), |at| word.end + at + 1);
        let after = file[word.end..line.end].trim_start_matches([',', ' ', '\t', '\\']).trim_start();
        let stands_alone = file[line.start..word.start].trim_matches([' ', '\t', '-']).is_empty()
            && (after.is_empty() || after.starts_with('#'));
        let next = words.get(at + 1).filter(|next| next.start < line.end);
        let previous = at.checked_sub(1).map(|at| &words[at]).filter(|previous| previous.start >= line.start);
        let cut = match (next, previous) {
            _ if stands_alone => line,
            (Some(next), _) => word.start..next.start,
            (None, Some(previous)) => previous.end..word.end,
            (None, None) => word.start..word.end + usize::from(file[word.end..].starts_with(',')),
        };
        file.replace_range(cut, "");
    }
}
