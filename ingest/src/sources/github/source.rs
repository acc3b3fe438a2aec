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
    /// The repository, as `OWNER/NAME`.
    github: Repository,
    /// The workflows to read, by file, name or id. By default all are read.
    #[serde(default, deserialize_with = "one_or_many")]
    workflows: Vec<String>,
    /// Globs over the names of the jobs to read. By default all are read.
    #[serde(default, deserialize_with = "one_or_many")]
    jobs: Vec<Glob>,
    /// Globs over the names of the artifacts to read. By default, those up to 32 MiB and those named like reports are
    /// read.
    #[serde(default, deserialize_with = "one_or_many")]
    artifacts: Vec<Glob>,
    /// The names of the values in a job's name, in order. By default they come from the workflow's file or its inputs.
    #[serde(default, deserialize_with = "one_or_many")]
    matrix: Vec<String>,
    /// The events whose runs speak for a branch. The default is `["push", "schedule"]`.
    #[serde(default, deserialize_with = "one_or_many")]
    branch_events: Vec<String>,
    /// `https://HOST/api/v3` on Enterprise Server. By default it is `GITHUB_API_URL`, or else github.com.
    api_url: Option<Url>,
    /// The variable that holds the token. By default `GITHUB_TOKEN`, `GH_TOKEN` and then `gh auth token` are tried.
    token_env: Option<String>,
    /// The id of a GitHub App to sign in as, in place of a token. By default it is `GITHUB_APP_ID`.
    app_id: Option<u64>,
    /// The variable that holds that App's private key. The default is `"GITHUB_APP_PRIVATE_KEY"`.
    app_key_env: Option<String>,
    /// The variable that holds the webhook's secret. The default is `"GITHUB_WEBHOOK_SECRET"`.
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
