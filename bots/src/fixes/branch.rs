//! Makes a commit through GitHub's API, so that the checkout needs no right to push.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use remote::{Method, github::GitHub};
use runner::ChangedFile;
use serde::Deserialize;
use serde_json::{Value, json};
use service::Result;

#[derive(Deserialize)]
struct Object {
    sha: String,
}

#[derive(Deserialize)]
struct Pointer {
    #[serde(alias = "tree")]
    object: Object,
}

fn in_path(branch: &str) -> String {
    const KEPT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(&branch.replace("..", ""), KEPT).to_string()
}

/// None where there is no such branch.
pub(super) async fn tip(github: &GitHub, branch: &str) -> Result<Option<String>> {
    match github.get::<Pointer>(&format!("git/ref/heads/{}", in_path(branch)), &[]).await {
        Err(error) if error.status() == Some(404) => Ok(None),
        found => Ok(Some(found?.object.sha)),
    }
}

/// Makes the branch one commit on top of `parent`, whatever it was. Gives that commit.
pub(super) async fn push(
    github: &GitHub,
    branch: &str,
    parent: &str,
    message: &str,
    files: &[ChangedFile],
) -> Result<String> {
    let make = async |kind: &str, body: Value| {
        github.send::<Object>(Method::POST, &format!("git/{kind}"), &body).await.map(|made| made.sha)
    };
    let mut entries = Vec::new();
    for ChangedFile { path, mode, content } in files {
        let blob = match content {
            Some(bytes) => {
                Some(make("blobs", json!({"content": BASE64_STANDARD.encode(bytes), "encoding": "base64"})).await?)
            }
            None => None,
        };
        entries.push(json!({"path": path, "mode": mode, "type": "blob", "sha": blob}));
    }
    let before = github.get::<Pointer>(&format!("git/commits/{parent}"), &[]).await?.object.sha;
    let tree = make("trees", json!({"base_tree": before, "tree": entries})).await?;
    let commit = make("commits", json!({"message": message, "tree": tree, "parents": [parent]})).await?;
    let (method, path, body) = match tip(github, branch).await? {
        None => (Method::POST, "git/refs".into(), json!({"ref": format!("refs/heads/{branch}"), "sha": commit})),
        Some(_) => {
            (Method::PATCH, format!("git/refs/heads/{}", in_path(branch)), json!({"sha": commit, "force": true}))
        }
    };
    Ok(github.send::<Value>(method, &path, &body).await.map(|_| commit)?)
}
