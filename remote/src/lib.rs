//! HTTP with one retry policy, and the clients of GitHub and of buckets.

mod access;
pub mod bucket;
mod environment;
mod error;
pub mod github;
mod http;
mod request;
mod token;
pub mod trino;

pub use access::GitHubAccess;
pub use environment::{secret, variable};
pub use error::{Error, Fault};
pub use http::{Http, Policy};
pub use request::{Download, Request, Response};
pub use reqwest::Method;
