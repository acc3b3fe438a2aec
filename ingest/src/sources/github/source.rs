use std::path::Path;

use futures_util::future::BoxFuture;
use model::Origin;
use remote::{GitHubAccess, github::Repository};
use serde::Deserialize;
use url::Url;

use super::{Glob, Options, ingest};
use crate::sources::{Cursor, Error, Pass, RunSender, Source, source::one_or_many};

/// A repository's workflows, as a source.
#[derive(Debug, Deserialize)]
#[serde(from = "Keys")]
pub struct Workflows {
    pub repository: Repository,
    pub options: Options,
    pub access: GitHubAccess,
    /// The variable that holds the secret of its webhook.
    pub webhook_secret_env: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    github: Repository,
    #[serde(default, deserialize_with = "one_or_many")]
    workflows: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    jobs: Vec<Glob>,
    #[serde(default, deserialize_with = "one_or_many")]
    artifacts: Vec<Glob>,
    #[serde(default, deserialize_with = "one_or_many")]
    matrix: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    branch_events: Vec<String>,
    api_url: Option<Url>,
    token_env: Option<String>,
    app_id: Option<u64>,
    app_key_env: Option<String>,
    webhook_secret_env: Option<String>,
}

impl From<Keys> for Workflows {
    fn from(keys: Keys) -> Self {
        let Keys { workflows, jobs, artifacts, matrix, branch_events, api_url, token_env, app_id, app_key_env, .. } =
            keys;
        let options = Options { workflows, jobs, artifacts, matrix, branch_events };
        let access = GitHubAccess { api_url, token_env, app_id, app_key_env };
        Self { repository: keys.github, options, access, webhook_secret_env: keys.webhook_secret_env }
    }
}

impl Source for Workflows {
    fn origin(&self) -> Origin {
        Origin::GitHub
    }

    fn locations(&self) -> Vec<String> {
        vec![self.repository.to_string()]
    }

    fn name(&self) -> Option<String> {
        Some([self.locations(), self.options.workflows.clone()].concat().join(" "))
    }

    fn choices(&self) -> Vec<String> {
        let lines = |globs: &[Glob]| globs.iter().map(Glob::as_str).collect::<Vec<_>>().join("\n");
        vec![self.options.workflows.join("\n"), lines(&self.options.jobs), lines(&self.options.artifacts)]
    }

    fn read<'a>(
        &'a self,
        sender: &'a RunSender,
        _: &'a Path,
        cursor: &'a mut Cursor,
    ) -> BoxFuture<'a, Result<Pass, Error>> {
        Box::pin(async move {
            let client = self.access.client(self.repository.clone())?;
            let pass = Pass::of(ingest(sender, &client, &self.options, cursor).await, false);
            Ok(Pass { requests_left: client.remaining_requests(), ..pass })
        })
    }
}
