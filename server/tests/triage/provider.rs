//! A real OpenID provider on loopback, and a client that keeps cookies as a browser does.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
};

use serde_json::json;

use crate::support::{Reply, program, request, skip};

pub(crate) const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
pub(crate) const FROM_HERE: (&str, &str) = ("sec-fetch-site", "same-origin");

pub(crate) struct Provider {
    child: Child,
    pub(crate) url: String,
}

impl Provider {
    pub(crate) fn start() -> Option<Self> {
        let Some(program) = program(&["oidc-provider-mock"]) else {
            skip("`pip install oidc-provider-mock 'authlib<1.7'`");
            return None;
        };
        let mut command = Command::new(program);
        let mut child = command.args(["--port=0", "--require-nonce=true"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines.find_map(|line| Some(line.split_once("running on ")?.1.split(' ').next()?.to_owned()));
        thread::spawn(move || lines.count());
        Some(Self { child, url: url.unwrap() })
    }

    /// Their name is `SUBJECT@shop.test`.
    pub(crate) fn enrol(&self, subject: &str, groups: &[&str]) {
        let claims = json!({"email": format!("{subject}@shop.test"), "groups": groups, "email_verified": subject != "unverified"});
        request(
            "PUT",
            &format!("{}/users/{subject}", self.url),
            &[("content-type", "application/json")],
            claims.to_string(),
        );
    }

    pub(crate) fn remove(&self, subject: &str) {
        assert_eq!(request("POST", &format!("{}/users/{subject}/revoke-tokens", self.url), &[], "").status, 204);
    }

    /// For a server at this port, whose environment has `OIDC_SECRET`. `more` goes under `[serve]`.
    pub(crate) fn config(&self, port: u16, more: &str) -> String {
        format!(
            "[serve]\npublic_url = 'http://127.0.0.1:{port}'\nread = 'roles'\n{more}\n\
             [serve.oidc]\nissuer = '{}'\nclient_id = 'flakescope'\nclient_secret_env = 'OIDC_SECRET'\n\
             [[serve.roles]]\nrole = 'triager'\ngroups = ['acme/payments']\n\
             [[serve.roles]]\nrole = 'viewer'\nusers = ['viewer@shop.test']\n",
            self.url
        )
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Clone, Default)]
pub(crate) struct Visitor(pub(crate) BTreeMap<String, String>);

impl Visitor {
    pub(crate) fn send(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let cookies = Vec::from_iter(self.0.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
        let reply = request(method, url, &[headers, &[("cookie", &cookies), ("accept", "text/html")]].concat(), body);
        for cookie in reply.headers.get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap()) {
            assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"), "{cookie}");
            let (name, value) = cookie.split(';').next().unwrap().split_once('=').unwrap();
            self.0.insert(name.into(), value.into());
        }
        reply
    }

    pub(crate) fn get(&mut self, url: &str) -> Reply {
        self.send("GET", url, &[], "")
    }

    /// Goes as far as the address to which the provider sends them back.
    pub(crate) fn authorize(&mut self, server: &str, subject: &str) -> String {
        let at_provider = location(&self.get(&format!("{server}/sign-in/begin?next=/tests")));
        location(&request("POST", &at_provider, &[FORM], format!("sub={subject}")))
    }

    pub(crate) fn signed_in(server: &str, subject: &str) -> Self {
        let mut visitor = Self::default();
        let back = visitor.authorize(server, subject);
        assert_eq!(location(&visitor.get(&back)), "/tests");
        visitor
    }
}

#[track_caller]
pub(crate) fn location(reply: &Reply) -> String {
    reply.headers.get("location").unwrap_or_else(|| panic!("no redirect: {reply:?}")).to_str().unwrap().into()
}
