//! Brings a pull request on GitHub up to date with its stored runs. Doing it twice is the same as doing it once.

use std::time::Duration;

use remote::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use service::{Error, Result};

use super::{Pull, Report, check_run, rerun};
use crate::{
    Bots,
    github::{Bot, Post},
    turns::exclusively,
};

/// Longer than a lease lasts, in pauses of a second.
const TURNS: usize = 330;

/// What became of the comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[strum(to_string = "posted the comment")]
    Posted,
    #[strum(to_string = "edited the comment")]
    Edited,
    #[strum(to_string = "the comment is up to date")]
    Unchanged,
    #[strum(to_string = "nothing has failed, so there is no comment")]
    Silent,
    #[strum(to_string = "no run of the pull request's current commit is stored, so nothing was posted")]
    Outdated,
    #[strum(to_string = "the pull request is closed, so nothing was posted")]
    Closed,
}

/// Waits for any other process that is at it.
pub async fn publish_in_turn(bots: &Bots, pull: &Pull) -> Result<Outcome> {
    let bot = Bot::new(bots, &pull.repository)?;
    for _ in 0..TURNS {
        if let Some(outcome) = publish(bots, &bot, pull).await? {
            return Ok(outcome);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Err(Error::Blocked(format!("another flakescope keeps working on pull request {}: try again later", pull.number)))
}

/// None where another process is at it.
pub(crate) async fn publish(bots: &Bots, bot: &Bot, pull: &Pull) -> Result<Option<Outcome>> {
    let name = format!("pull/{}/{}", pull.repository.as_str().to_lowercase(), pull.number);
    exclusively(&bots.queries.database, &name, bring_up_to_date(bots, bot, pull)).await
}

async fn bring_up_to_date(bots: &Bots, bot: &Bot, pull: &Pull) -> Result<Outcome> {
    let Some(head) = open_head(bot, pull).await? else { return Ok(Outcome::Closed) };
    let Some(report) = Report::of(&bots.queries, pull, Some(&head)).await? else { return Ok(Outcome::Outdated) };
    let (body, own) = (report.comment(&bots.links), own_comments(bot, pull).await?);
    // The analysis takes time, in which the contributor may have pushed.
    match open_head(bot, pull).await? {
        None => return Ok(Outcome::Closed),
        Some(now) if now != head => return Ok(Outcome::Outdated),
        Some(_) => {}
    }
    let outcome = match own.is_empty() {
        true if report.has_failures() => post(bot, pull, &body).await?,
        true => return Ok(Outcome::Silent),
        false => keep_one(bot, &body, &own).await?,
    };
    // Neither a missing permission for the one, nor a failure of it, holds up the other.
    let checked = match bots.config.check_run && bot.github.is_app() {
        true => check_run::publish(bot, &report, &body, &head).await,
        false => Ok(()),
    };
    rerun::failed_jobs(bot, &report, bots.config.max_reruns).await?;
    checked.map(|()| outcome)
}

/// None where it is closed.
async fn open_head(bot: &Bot, pull: &Pull) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Wire {
        state: String,
        head: Side,
    }
    #[derive(Deserialize)]
    struct Side {
        sha: String,
    }
    let Wire { state, head } = bot.github.get(&format!("pulls/{}", pull.number), &[]).await?;
    Ok((state == "open").then_some(head.sha))
}

fn comments_of(pull: &Pull) -> String {
    format!("issues/{}/comments", pull.number)
}

async fn own_comments(bot: &Bot, pull: &Pull) -> Result<Vec<Post>> {
    bot.own_posts(&comments_of(pull), &[], &pull.marker()).await
}

/// It is not repeated when its reply is lost: the next attempt starts by looking for the comment.
async fn post(bot: &Bot, pull: &Pull, body: &str) -> Result<Outcome> {
    bot.ensure_it_knows_itself()?;
    let posted: Post = bot.github.send(Method::POST, &comments_of(pull), &json!({"body": body})).await?;
    bot.note_author(&posted).await?;
    if let Err(error) = bot.ensure_it_knows_itself() {
        delete(bot, &posted).await?;
        return Err(error);
    }
    // Jobs with databases of their own share no lease, and may have posted at the same moment.
    keep_one(bot, body, &own_comments(bot, pull).await?).await?;
    Ok(Outcome::Posted)
}

async fn keep_one(bot: &Bot, body: &str, own: &[Post]) -> Result<Outcome> {
    let Some((first, doubles)) = own.split_first() else { return Ok(Outcome::Unchanged) };
    for double in doubles {
        delete(bot, double).await?;
    }
    if first.body.as_deref().map(str::trim_end) == Some(body.trim_end()) {
        return Ok(Outcome::Unchanged);
    }
    let path = format!("issues/comments/{}", first.id);
    bot.github.send::<Value>(Method::PATCH, &path, &json!({"body": body})).await?;
    Ok(Outcome::Edited)
}

async fn delete(bot: &Bot, comment: &Post) -> Result<()> {
    match bot.github.send::<Value>(Method::DELETE, &format!("issues/comments/{}", comment.id), &json!({})).await {
        Err(error) if !error.is_final() => Err(error.into()),
        _ => Ok(()),
    }
}
