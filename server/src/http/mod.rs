//! The HTTP door: the pages, the API, and who may use them.

mod access;
mod api;
mod auth;
mod guard;
mod metrics;
mod pages;
mod problem;
mod serve;
mod site;

pub(crate) use serve::serve;
