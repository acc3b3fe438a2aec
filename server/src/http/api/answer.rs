use actix_web::{HttpRequest, HttpResponse, http::header};
use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    http::{Params, Service},
    output,
};

pub(super) const DEFAULT_LIMIT: usize = 100;
pub(super) const MAX_LIMIT: usize = 1000;

pub(crate) struct Answer {
    pub(crate) body: String,
    form: Form,
    page: Option<Page>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    #[default]
    Json,
    Csv,
    #[serde(skip)]
    Text,
}

#[derive(Clone, Copy)]
struct Page {
    offset: usize,
    limit: usize,
    total: usize,
}

impl Answer {
    pub(super) fn one(value: &impl Serialize) -> Result<Self> {
        Ok(Self { body: serde_json::to_string(value)?, form: Form::Json, page: None })
    }

    /// Whole in JSON, and its rows in CSV.
    pub(super) fn one_or_rows<R: Serialize>(value: &impl Serialize, rows: &[R], params: &Params) -> Result<Self> {
        if params.choice("format")? == Some(Form::Csv) { Self::list(rows, params) } else { Self::one(value) }
    }

    pub(super) fn text(body: String) -> Self {
        Self { body, form: Form::Text, page: None }
    }

    /// One page of the rows. CSV is an export, so it has all of them unless a limit is given.
    pub(super) fn list<R: Serialize>(rows: &[R], params: &Params) -> Result<Self> {
        let form = params.choice("format")?.unwrap_or_default();
        let limit = if form == Form::Csv { rows.len() } else { DEFAULT_LIMIT };
        Self::paged(rows, params, limit, form, |shown| match form {
            Form::Csv => output::csv(shown),
            _ => Ok(serde_json::to_string(shown)?),
        })
    }

    /// What is made of one page of the rows: as it is in JSON, and laid `flat` in CSV.
    pub(super) fn made_of<R, T: Serialize, F: Serialize>(
        rows: &[R],
        params: &Params,
        make: impl FnOnce(&[R]) -> T,
        flat: fn(&T) -> Vec<F>,
    ) -> Result<Self> {
        let form = params.choice("format")?.unwrap_or_default();
        Self::paged(rows, params, DEFAULT_LIMIT, form, |shown| match form {
            Form::Csv => output::csv(&flat(&make(shown))),
            _ => Ok(serde_json::to_string(&make(shown))?),
        })
    }

    fn paged<R>(
        rows: &[R],
        params: &Params,
        default_limit: usize,
        form: Form,
        write: impl FnOnce(&[R]) -> Result<String>,
    ) -> Result<Self> {
        let (offset, limit) = (params.offset()?, params.number("limit", 1..=MAX_LIMIT)?.unwrap_or(default_limit));
        let rest = rows.get(offset..).unwrap_or_default();
        Ok(Self {
            body: write(&rest[..limit.min(rest.len())])?,
            form,
            page: Some(Page { offset, limit, total: rows.len() }),
        })
    }

    /// The offset of the next page and the number of all rows, where there is a next page.
    pub(crate) fn more(&self) -> Option<(usize, usize)> {
        self.page.map(|page| (page.offset + page.limit, page.total)).filter(|(next, total)| next < total)
    }

    pub(super) fn into_response(self, service: &Service, request: &HttpRequest, name: &str) -> HttpResponse {
        let mut response = HttpResponse::Ok();
        if let Some(Page { offset, limit, total }) = self.page {
            let path = format!("{}{}", service.app.config.serve.prefix(), service.without_prefix(request.path()));
            let link = |(relation, offset): (&str, usize)| {
                let kept =
                    url::form_urlencoded::parse(request.query_string().as_bytes()).filter(|(name, _)| name != "offset");
                let mut query = url::form_urlencoded::Serializer::new(String::new());
                query.extend_pairs(kept).append_pair("offset", &offset.to_string());
                format!("<{path}?{}>; rel=\"{relation}\"", query.finish())
            };
            let previous = (offset > 0).then(|| ("prev", offset.saturating_sub(limit)));
            let links: Vec<_> =
                self.more().map(|(next, _)| ("next", next)).into_iter().chain(previous).map(link).collect();
            if !links.is_empty() {
                response.insert_header((header::LINK, links.join(", ")));
            }
            response.insert_header(("x-total-count", total));
        }
        match self.form {
            Form::Json => response.content_type("application/json"),
            Form::Text => response.content_type("text/plain; charset=utf-8"),
            Form::Csv => response
                .content_type("text/csv; charset=utf-8")
                .insert_header((header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\""))),
        };
        response.body(self.body)
    }
}
