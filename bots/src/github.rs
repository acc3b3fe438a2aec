//! The bot's account on one repository, and how it knows its own posts.

use std::sync::OnceLock;

use model::Time;
use remote::github::{GitHub, Repository};
use serde::Deserialize;
use serde_json::Value;
use service::{Error, Result};
use tokio::sync::OnceCell;

use crate::Bots;

/// The account of a workflow's own token.
const ACTIONS: &str = "github-actions[bot]";

pub(super) struct Bot {
    pub(super) github: GitHub,
    login: OnceCell<String>,
    unexpected_login: OnceLock<String>,
}

/// A comment or an issue.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Post {
    pub(super) id: u64,
    pub(super) number: u64,
    pub(super) body: Option<String>,
    pub(super) html_url: Option<String>,
    pub(super) closed_at: Option<Time>,
    pub(super) state_reason: Option<String>,
    user: Option<User>,
    performed_via_github_app: Value,
}

#[derive(Debug, Deserialize)]
struct User {
    login: String,
}

impl Bot {
    pub(super) fn new(bots: &Bots, repository: &Repository) -> Result<Self> {
        let of_source = bots.queries.sources.reading(repository.as_str()).map(|source| source.access.clone());
        let github = bots.config.access().or(of_source.unwrap_or_default()).client(repository.clone())?;
        Ok(Self { github, login: OnceCell::new_with(bots.config.login.clone()), unexpected_login: OnceLock::new() })
    }

    /// Its own posts that start with the marker, oldest first. Anyone can copy a marker, so the author counts too.
    pub(super) async fn own_posts(&self, path: &str, query: &[(&str, &str)], marker: &str) -> Result<Vec<Post>> {
        let mut own = Vec::new();
        for post in self.github.paged::<Post>(path, query, None).await? {
            if post.body.as_ref().is_some_and(|body| body.starts_with(marker)) && self.wrote(&post).await? {
                own.push(post);
            }
        }
        own.sort_by_key(|post| post.id);
        Ok(own)
    }

    /// Takes note of whom GitHub named as the author of a post that it has just made.
    pub(super) async fn note_author(&self, post: &Post) -> Result<()> {
        if let Some(User { login }) = &post.user
            && !self.wrote(post).await?
        {
            self.unexpected_login.get_or_init(|| login.clone());
        }
        Ok(())
    }

    /// A bot that cannot recognise its own comment would post it again every time.
    pub(super) fn ensure_it_knows_itself(&self) -> Result<()> {
        let Some(login) = self.unexpected_login.get() else { return Ok(()) };
        let remedy = format!("set `login = {login:?}` under [bot], so that it finds its own comment");
        Err(Error::Blocked(format!("the token posts as {login}: {remedy}")))
    }

    /// Whether this is GitHub's description of the App that the bot runs as. An App has two ids, and either signs in.
    pub(super) fn is_app(&self, described: &Value) -> bool {
        self.github.app_id().is_some_and(|id| {
            described["client_id"] == id || id.parse::<u64>().is_ok_and(|number| described["id"] == number)
        })
    }

    async fn wrote(&self, post: &Post) -> Result<bool> {
        if self.github.is_app() {
            return Ok(self.is_app(&post.performed_via_github_app));
        }
        let ask = || async {
            match self.github.get::<User>("/user", &[]).await {
                // An installation's token may not ask who it is.
                Err(error) if error.status() == Some(403) => Ok(ACTIONS.to_owned()),
                user => user.map(|user| user.login),
            }
        };
        let login = self.login.get_or_try_init(ask).await?;
        Ok(post.user.as_ref().is_some_and(|user| user.login.eq_ignore_ascii_case(login)))
    }
}
