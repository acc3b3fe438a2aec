//! Roles for each project.

use std::fs;

use serde_json::{Value, json};

use crate::{
    provider::{FORM, FROM_HERE},
    shop::{LOCKED, PAYS, Shop, report},
    support::{Flakescope, Reply, Server},
};

const CONFIG: &str = "
[serve]
read = 'roles'
sync_every = '0s'
[serve.proxy]
addresses = ['127.0.0.1']
user_header = 'X-User'
groups_header = 'X-Groups'
[[serve.roles]]
role = 'triager'
projects = ['default']
groups = ['payments']
[[serve.roles]]
role = 'viewer'
projects = ['second']
users = ['both']
[[serve.roles]]
role = 'admin'
users = ['root']
[[sources]]
name = 'covert-source'
project = 'covert'
prow = 'covert-folder'
";

fn as_user(server: &Server, user: &str, path: &str) -> Reply {
    server.send("GET", path, &[("x-user", user), ("x-groups", "staff, payments")], "")
}

/// With the projects `second` and `covert`, in which all is named after the project.
fn three_projects() -> Shop {
    let shop = Shop::new(Flakescope::new());
    for (project, run) in ["second", "covert"].into_iter().flat_map(|project| (0..12).map(move |run| (project, run))) {
        let (test, message) = (format!("{project} test"), format!("{project} says that {LOCKED}"));
        let mut flags =
            vec![format!("--project={project}"), format!("--dim={project}=on"), format!("--region={project}")];
        flags.extend((run == 11).then(|| "--pr=9".into()));
        shop.add_with(
            &Vec::from_iter(flags.iter().map(String::as_str)),
            &[(&test, (run % 3 == 2).then_some(&message))],
        );
    }
    shop.ask(&["cause", "comment", &shop.id("covert test"), "covert remark"]);
    shop.ask(&["quarantine", "add", "covert test", "--reason", "covert reason"]);
    shop.write("flakescope.toml", CONFIG);
    shop
}

#[test]
fn a_project_that_someone_may_not_see_is_absent_everywhere() {
    let shop = three_projects();
    let server = shop.serve();
    let first = |path: &str, key: &str| {
        as_user(&server, "root", &format!("/api/v1/{path}?project=covert")).json()[0][key].clone()
    };
    let ids = [first("tests", "id"), first("runs", "id"), first("causes", "id"), first("clusters", "cluster")];
    let document = as_user(&server, "root", "/api/v1/openapi.json").json();
    let routes = document["paths"].as_object().unwrap().iter().filter(|(_, item)| item["get"].is_object());
    let with_required = |(path, item): (&String, &Value)| {
        let all = item["get"]["parameters"].as_array().into_iter().flatten();
        let required = all.filter(|own| own["in"] == "query" && (own["required"] == true || own["name"] == "pattern"));
        let value = |name: &str| if matches!(name, "q" | "pattern") { "ledger+lease+is+held" } else { "main" };
        let pairs = required.map(|own| own["name"].as_str().unwrap()).map(|name| format!("{name}={}&", value(name)));
        format!("{}?{}", path.replace("{number}", "9"), pairs.collect::<String>())
    };
    let pages = "/? /advice? /advice/{id}? /branches? /health?branch=main& /compare?branch=main&against=main& /tests?q=test& /tests/{id}? \
        /changes? /quarantine? /suites? /grid? /regions? /failures?q=ledger& /failures/{id}? /runs?pr=9& /runs?test={id}& /runs/{id}? \
        /runs?advice={id}& /verifications? /sources? /summary? /decisions? /known-issues?pattern=ledger+lease+is+held& /tokens? \
        /tests?since=2020-02-01&until=2020-01-01& /badge/main.svg? /metrics?";
    let mut shown_to_root = 0;
    for path in routes.map(with_required).chain(pages.split_whitespace().map(Into::into)) {
        let named = ids.iter().take(if path.contains("{id}") { ids.len() } else { 1 });
        for path in named.map(|id| path.replace("{id}", id.as_str().unwrap())) {
            shown_to_root += usize::from(as_user(&server, "root", &path).body.contains("covert"));
            for user in ["one", "both"] {
                let reply = as_user(&server, user, &path);
                assert!(reply.status < 500 && !reply.body.contains("covert"), "{user} sees {path}: {reply:?}");
            }
            // It is refused as one that does not exist is.
            let [hidden, missing] =
                ["covert", "absent"].map(|name| as_user(&server, "one", &format!("{path}project={name}")));
            assert_eq!(
                (hidden.status, hidden.body.replace("=covert", "").replace("%3Dcovert", "").contains("covert t")),
                (missing.status, false),
                "{path}"
            );
        }
    }
    assert!(shown_to_root > 40, "{shown_to_root}");

    assert!(as_user(&server, "one", "/api/v1/tests").body.contains(PAYS));
    assert!(as_user(&server, "both", "/api/v1/tests").body.contains("default and second: name one"));
    assert!(as_user(&server, "both", "/metrics").body.contains("project=\"second\""));
    assert_eq!(as_user(&server, "both", &format!("/advice/{}", shop.id("second test"))).status, 200);
    let take = |test: &str| {
        let headers = [("x-user", "both"), ("x-groups", "payments"), FORM, FROM_HERE];
        server.send("POST", "/", &headers, format!("action=take&cause={}", shop.id(test))).status
    };
    assert_eq!([take(PAYS), take("second test"), take("covert test")], [303, 403, 404]);
}

#[test]
fn a_token_for_uploads_to_one_project_can_do_nothing_else() {
    let shop = Shop::new(Flakescope::new());
    shop.write("flakescope.toml", "[serve]\nread = 'roles'");
    let (server, token) = (shop.serve(), shop.token("ci", "uploader", &["--project", "till"]));
    let headers = [("authorization", &*format!("Bearer {token}")), ("content-type", "application/json")];
    let upload = |query: &str| server.send("POST", &format!("/api/v1/uploads?{query}"), &headers, report(&[])).status;
    assert_eq!([upload(""), upload("project=default")], [200, 403]);
    assert_eq!(shop.ask(&["report", "runs", "--project", "till"]).as_array().unwrap().len(), 1);
    assert_eq!(server.send("GET", "/api/v1/runs?project=till", &headers, "").status, 403);
    for (path, body) in [
        ("actions", json!({"action": "take", "cause": shop.id(PAYS)})),
        ("tokens", json!({"name": "more", "role": "admin", "project": "till"})),
        ("executions", json!({"suite": "e2e"})),
    ] {
        assert_eq!(server.send("POST", &format!("/api/v1/{path}"), &headers, body.to_string()).status, 403, "{path}");
    }
    let stored = ["flakescope.db", "flakescope.db-wal"].map(|file| fs::read(shop.path(file)).unwrap()).concat();
    assert!(!String::from_utf8_lossy(&stored).contains(&token[4..]));
    shop.refuses(&["token", "create", "ci", "--role", "admin"], "is taken");
    shop.ask(&["token", "revoke", "ci"]);
    assert_eq!(upload(""), 401);
}
