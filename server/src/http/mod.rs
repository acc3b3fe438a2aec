//! The HTTP door: the pages, the API, and who may use them.

mod access;
mod api;
mod body;
mod figures;
mod guard;
mod metrics;
mod pages;
mod problem;
mod serve;
mod sign_in;
mod site;

pub(crate) use serve::serve;
