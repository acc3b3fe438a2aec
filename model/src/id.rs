use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An identifier derived from what it names, so that it is the same in every database. Shown as 16 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, example = "9f2c41d07be3a655")]
pub struct Id(u64);

impl Id {
    /// Stored data and pasted links depend on this function: it must never change.
    pub fn of<S: AsRef<[u8]>>(parts: impl IntoIterator<Item = S>) -> Self {
        // Each part seeds the next, so ("ab", "c") and ("a", "bc") differ without a separator to escape.
        Self(parts.into_iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_ref(), seed)))
    }

    /// Another id for each scope, and this one for none.
    pub fn within(self, scope: Option<&str>) -> Self {
        scope.map_or(self, |scope| Self::of([&self.0.to_le_bytes(), scope.as_bytes()]))
    }

    /// The same bits as a signed number, which both database engines can index.
    pub fn to_bits(self) -> i64 {
        self.0.cast_signed()
    }

    pub fn from_bits(bits: i64) -> Self {
        Self(bits.cast_unsigned())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an id: an id is 16 hexadecimal digits")]
pub struct InvalidId(String);

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let well_formed = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u64::from_str_radix(text, 16).ok().filter(|_| well_formed).map(Self).ok_or_else(|| InvalidId(text.into()))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Cow::<str>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_split_between_parts_matters() {
        assert_ne!(Id::of(["ab", "c"]), Id::of(["a", "bc"]));
        assert_ne!(Id::of(["", "a"]), Id::of(["a", ""]));
    }

    #[test]
    fn an_id_survives_text_json_and_the_database() {
        let id = Id::of(["job", "17"]);
        assert_eq!(id.to_string().parse::<Id>().unwrap(), id);
        assert_eq!(serde_json::from_value::<Id>(serde_json::to_value(id).unwrap()).unwrap(), id);
        assert_eq!(Id::from_bits(id.to_bits()), id);
        assert!("+123456789abcdef".parse::<Id>().is_err());
        assert!("12".parse::<Id>().is_err());
    }
}
