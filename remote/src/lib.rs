//! HTTP with one retry policy, and the clients of GitHub and of buckets.

pub mod bucket;
mod error;
pub mod github;
mod http;
mod request;
mod token;

pub use error::{Error, Fault};
pub use http::{Http, Policy};
pub use request::{Download, Request, Response};
pub use reqwest::Method;

/// A variable that is set to nothing counts as not set, as CI systems leave them for missing secrets.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
