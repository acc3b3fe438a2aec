use std::fmt;

use model::Time;
use url::Url;

/// A request that failed for good, or for as long as the policy allows.
#[derive(Clone, Debug)]
pub struct Error {
    /// A setting's name, or a URL without its query and user, which may hold secrets.
    pub place: String,
    pub fault: Fault,
    /// What to change.
    pub advice: Option<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("HTTP {code}{}{message}", if message.is_empty() { "" } else { ": " })]
    Status { code: u16, message: String },
    #[error("rate limited until {}", until.format("%Y-%m-%d %H:%M:%S UTC"))]
    RateLimited { until: Time },
    /// The request was never sent.
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("the connection failed: {0}")]
    Broken(String),
    #[error("the reply is {0}")]
    Unexpected(String),
    #[error("larger than the limit of {} MiB", limit >> 20)]
    TooLarge { limit: u64 },
    #[error("{0}")]
    Setting(String),
    #[error("cannot use a temporary file: {0}")]
    Disk(String),
}

impl Error {
    pub(crate) fn at(url: &Url, fault: Fault) -> Self {
        Self { place: format!("{}{}", url.origin().ascii_serialization(), url.path()), fault, advice: None }
    }

    pub(crate) fn setting(name: impl Into<String>, what: impl fmt::Display) -> Self {
        Self { place: name.into(), fault: Fault::Setting(what.to_string()), advice: None }
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn status(&self) -> Option<u16> {
        match self.fault {
            Fault::Status { code, .. } => Some(code),
            _ => None,
        }
    }

    /// Whether the same request may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        match self.fault {
            Fault::Status { code, .. } => matches!(code, 408 | 429 | 500 | 502..=504),
            Fault::RateLimited { .. } | Fault::Unreachable(_) | Fault::Broken(_) | Fault::Unexpected(_) => true,
            Fault::TooLarge { .. } | Fault::Setting(_) | Fault::Disk(_) => false,
        }
    }

    /// Whether the server may have acted on the request all the same.
    pub fn may_have_had_effect(&self) -> bool {
        match self.fault {
            Fault::Status { code, .. } => code >= 500,
            Fault::RateLimited { .. } | Fault::Unreachable(_) | Fault::Setting(_) => false,
            Fault::Broken(_) | Fault::Unexpected(_) | Fault::TooLarge { .. } | Fault::Disk(_) => true,
        }
    }

    /// Whether asking again is pointless, even after a setting or a permission has changed.
    pub fn is_final(&self) -> bool {
        matches!(self.fault, Fault::Status { code: 404 | 410, .. } | Fault::TooLarge { .. })
    }

    /// The fault and the advice, without the place.
    pub fn what(&self) -> String {
        match &self.advice {
            Some(advice) => format!("{}. {advice}", self.fault.to_string().trim_end_matches('.')),
            None => self.fault.to_string(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.what())
    }
}

impl std::error::Error for Error {}
