//! Where each value of a YAML file is.

use std::ops::Range;

use granit_parser::{Event, Parser};

pub(super) struct Value {
    /// Its key and those above it, the innermost first. An item of a list goes by its `name`.
    keys: Vec<String>,
    pub(super) span: Range<usize>,
}

impl Value {
    /// `keys` are the last of its path, the outermost first.
    pub(super) fn is_under(&self, keys: &[&str]) -> bool {
        self.keys.iter().take(keys.len()).eq(keys.iter().rev())
    }
}

#[derive(Default)]
struct Node {
    start: usize,
    /// The index of the first value inside it.
    first: usize,
    is_map: bool,
    /// The key whose value comes next.
    key: Option<String>,
    /// A scalar's text, or a map's `name`.
    name: String,
}

pub(super) fn values(text: &str) -> Result<Vec<Value>, String> {
    let (mut values, mut open, mut end) = (Vec::<Value>::new(), Vec::new(), 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| format!("it is not valid YAML ({error}); use a pattern setting"))?;
        let bytes = span.byte_range().unwrap_or_default();
        let mut node = Node { start: bytes.start, first: values.len(), ..Node::default() };
        match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                open.push(Node { is_map: matches!(event, Event::MappingStart { .. }), ..node });
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => node = open.pop().unwrap_or(node),
            Event::Scalar { value, .. } => (node.name, end) = (value.into(), bytes.end),
            Event::Alias { .. } => end = bytes.end,
            _ => continue,
        }
        let Some(parent) = open.last_mut() else { continue };
        let key = match parent.key.take() {
            None if parent.is_map => {
                parent.key = Some(node.name);
                continue;
            }
            None if node.is_map => node.name.clone(),
            None => String::new(),
            Some(key) => key,
        };
        if parent.is_map && key == "name" {
            parent.name = node.name;
        }
        values.push(Value { keys: Vec::new(), span: node.start..end.max(node.start) });
        values[node.first..].iter_mut().for_each(|value| value.keys.push(key.clone()));
    }
    Ok(values)
}
