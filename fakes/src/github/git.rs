//! Git's objects and references, in a real bare repository, and the pull requests that are opened from them.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::Utc;
use serde_json::{Value, json};

use super::{State, error, model::next_id, wire};
use crate::http::{Reply, Request};

impl State {
    fn git(&self, arguments: &[&str], input: &[u8]) -> Option<String> {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(self.git.as_ref()?).args([
            "-c",
            "user.name=robot",
            "-c",
            "user.email=robot@example.test",
        ]);
        let mut child = git.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().into())
    }

    /// Moves its base to its head, and gives that commit.
    pub fn merge(&mut self, nth: usize) -> String {
        let [head, base] =
            ["head", "base"].map(|side| format!("refs/heads/{}", self.opened[nth][side].as_str().unwrap()));
        let commit = self.git(&["rev-parse", &head], b"").unwrap();
        self.git(&["update-ref", &base, &commit], b"").unwrap();
        let pull = &mut self.opened[nth];
        (pull["state"], pull["merged_at"]) = ("closed".into(), wire::time(Utc::now()).into());
        pull["merge_commit_sha"] = commit.clone().into();
        commit
    }

    pub(super) fn answer_for_git(&mut self, route: &[&str], request: &Request) -> Option<Reply> {
        self.git.as_ref()?;
        let mut sent: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let made = |sha: Option<String>| {
            sha.map_or(error(422, "Validation Failed"), |sha| Reply::json(201, &json!({"sha": sha})))
        };
        let found = |key: &str, name: String| {
            let sha = self.git(&["rev-parse", "--verify", "--quiet", &name], b"");
            sha.map_or(error(404, "Not Found"), |sha| Reply::json(200, &json!({key: {"sha": sha}})))
        };
        let position =
            |number: &str| self.opened.iter().position(|pull| pull["number"].as_u64() == number.parse().ok());
        Some(match (request.method.as_str(), route) {
            ("GET", ["git", "ref", name @ ..]) => found("object", format!("refs/{}", name.join("/"))),
            ("GET", ["git", "commits", sha]) => found("tree", format!("{sha}^{{tree}}")),
            ("POST", ["git", "blobs"]) => {
                made(self.git(&["hash-object", "-w", "--stdin"], &BASE64_STANDARD.decode(text(&sent["content"])).ok()?))
            }
            ("POST", ["git", "trees"]) => {
                let line = |entry: &Value| match entry["sha"].as_str() {
                    Some(sha) => format!("{} {sha}\t{}\n", text(&entry["mode"]), text(&entry["path"])),
                    None => format!("0 {}\t{}\n", "0".repeat(40), text(&entry["path"])),
                };
                self.git(&["read-tree", &text(&sent["base_tree"])], b"")?;
                self.git(
                    &["update-index", "--index-info"],
                    String::from_iter(sent["tree"].as_array()?.iter().map(line)).as_bytes(),
                )?;
                made(self.git(&["write-tree"], b""))
            }
            ("POST", ["git", "commits"]) => made(self.git(
                &["commit-tree", &text(&sent["tree"]), "-p", &text(&sent["parents"][0])],
                text(&sent["message"]).as_bytes(),
            )),
            ("POST", ["git", "refs"]) => {
                made(self.git(&["update-ref", &text(&sent["ref"]), &text(&sent["sha"]), ""], b""))
            }
            ("PATCH", ["git", "refs", name @ ..]) => {
                made(self.git(&["update-ref", &format!("refs/{}", name.join("/")), &text(&sent["sha"])], b""))
            }
            ("GET", ["pulls"]) => {
                let is_asked = |pull: &&Value| {
                    format!("acme:{}", text(&pull["head"])) == request.param("head")
                        && (pull["state"] == "open" || request.param("state") == "all")
                };
                self.page(request, None, self.opened.iter().filter(is_asked).cloned())
            }
            ("POST", ["pulls"]) => {
                let number = next_id();
                (sent["number"], sent["state"], sent["html_url"]) =
                    (number.into(), "open".into(), format!("{}/pull/{number}", wire::WEB).into());
                self.opened.push(sent.clone());
                Reply::json(201, &sent)
            }
            ("PATCH", ["pulls", number]) | ("POST", ["pulls", number, "requested_reviewers"]) => {
                let at = position(number)?;
                self.opened[at].as_object_mut()?.append(sent.as_object_mut()?);
                Reply::json(200, &self.opened[at])
            }
            _ => return None,
        })
    }
}
