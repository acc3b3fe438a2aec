//! The HTTP service: pages, the API, and who may use them.

mod auth;
mod problem;
mod serve;

pub(crate) use auth::Writer;
pub(crate) use problem::Problem;
pub(crate) use serve::{Config, ServeArgs, serve};
