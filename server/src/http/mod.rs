//! The HTTP service: pages, the API, and who may use them.

mod access;
pub(crate) mod api;
mod asked;
mod auth;
mod config;
mod guard;
mod metrics;
mod pages;
mod params;
mod problem;
mod remembered;
mod serve;
mod service;

pub(crate) use asked::Asked;
pub(crate) use auth::Writer;
pub(crate) use config::Config;
pub(crate) use params::Params;
pub(crate) use problem::Problem;
pub(crate) use serve::{ServeArgs, serve};
pub(crate) use service::Service;
