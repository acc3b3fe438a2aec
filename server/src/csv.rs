use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error as _, MapAccess, Visitor},
};
use serde_json::Value;

/// Rows as CSV, with the fields and the values of their JSON.
pub(crate) fn csv<R: Serialize>(rows: &[R]) -> serde_json::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (index, row) in rows.iter().enumerate() {
        let Fields(fields) = serde_json::from_slice(&serde_json::to_vec(row)?)?;
        if index == 0 {
            writer.write_record(fields.iter().map(|(name, _)| name)).map_err(serde_json::Error::custom)?;
        }
        writer.write_record(fields.iter().map(|(_, value)| cell(value))).map_err(serde_json::Error::custom)?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(serde_json::Error::custom)?).into())
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => match model::text::printable(text) {
            // A spreadsheet would run it as a formula.
            text if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
            text => text,
        },
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.iter().map(cell).collect::<Vec<_>>().join("; ")
        }
        other => other.to_string(),
    }
}

/// An object's fields in their order, which `serde_json::Map` does not keep.
struct Fields(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_can_become_a_formula() {
        let row = serde_json::json!({"a": "=1+1", "b": -2, "c": ["@x", "y,z"], "d": null, "e": "\u{1}=2"});
        assert_eq!(super::csv(&[row]).unwrap(), "a,b,c,d,e\n'=1+1,-2,\"'@x; y,z\",,'=2\n");
    }
}
