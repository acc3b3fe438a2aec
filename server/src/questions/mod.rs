//! The read-only questions. One table of them makes the API's routes, its OpenAPI document and the MCP tools.

mod answer;
pub(crate) mod parameters;
mod params;
mod question;
mod table;
mod triage;

pub(crate) use self::{
    answer::{Answer, Form, MAX_LIMIT, Page, Schemas, reference_to},
    params::{Params, describe},
    question::Question,
    table::{QUESTIONS, find},
};
