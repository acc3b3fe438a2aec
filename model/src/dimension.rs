use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The value of a region or another dimension, and where it was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Dimension {
    pub value: String,
    pub source: String,
}

impl Dimension {
    /// The source of a region that only a failure's text named. Passes have no such text, so it gives no rate.
    pub const FAILURE_TEXT: &str = "failure message";
    /// The source of a flag's value.
    pub const COMMAND_LINE: &str = "command line";
    /// The source of an upload's parameter.
    pub const UPLOAD: &str = "upload";

    pub fn new(value: impl Into<String>, source: impl Into<String>) -> Self {
        Self { value: value.into(), source: source.into() }
    }

    pub fn is_from_failure(&self) -> bool {
        self.source == Self::FAILURE_TEXT
    }

    /// Whoever sent the reports said so. Other values were found in them.
    pub fn is_given(&self) -> bool {
        [Self::COMMAND_LINE, Self::UPLOAD].contains(&self.source.as_str())
    }
}
