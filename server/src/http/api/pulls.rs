use actix_web::{
    HttpRequest,
    web::{Data, Json},
};
use bots::{Annotation, Bots};

use crate::{
    http::{access::Reader, problem::Problem, site::params_of},
    questions::{
        describe,
        parameters::{OfProject, OfPull},
    },
};

/// The comment that the bot would post on a pull request, with the JSON of `annotate`
#[utoipa::path(
    get,
    path = "/api/v1/pulls/{number}/comment",
    params(("number" = u32, Path), ("repository" = Option<String>, Query, description = "As OWNER/NAME"), OfProject),
    responses((status = OK, description = "Nothing is posted", body = Object)),
)]
pub(super) async fn comment(
    Reader(views): Reader,
    bots: Data<Bots>,
    request: HttpRequest,
) -> Result<Json<Annotation>, Problem> {
    let params = params_of(&request);
    params.check_names(&[describe::<OfPull>(), describe::<OfProject>()].concat())?;
    params.check_text()?;
    let (OfPull { number, repository }, bots) = (&params.parse()?, &bots);
    let annotate = |project: Option<String>| async move {
        Annotation::of(bots, project.as_ref().unwrap_or(&bots.project), repository.clone(), (*number).into()).await
    };
    Ok(Json(views.in_project(params.get("project"), false, annotate).await?))
}
