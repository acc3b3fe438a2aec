//! Reports as HTML pages with inline SVG charts. It does no I/O: the server gives each page what it shows.
//!
//! The templates escape all text, and no page has an inline style or script, so a strict content security policy
//! holds.

pub mod assets;
mod charts;
mod link;
pub mod pages;
mod reader;
mod report;
mod ui;
mod words;

pub use charts::Badge;
pub use reader::{Reader, Submitted, Terminal};
pub use ui::{Paged, Ui};

#[derive(Debug, thiserror::Error)]
#[error("a page could not be rendered: {0}")]
pub struct Error(#[from] askama::Error);

pub fn render(page: &impl askama::Template) -> Result<String, Error> {
    Ok(page.render()?)
}
