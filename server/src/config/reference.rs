//! Writes `docs/reference/config.md` from the doc comments of the structs that read the config.

use std::fs;

use expect_test::expect_file;
use regex::Regex;
use syn::{Attribute, Expr, Item, Lit, Meta};

use super::Config;

const HEAD: &str = "\
# Config keys

<!-- Generated from the structs that read the config. To update it: UPDATE_EXPECT=1 cargo test -p flakescope reference -->

Every command reads `flakescope.toml` in the current folder, or the file that `--config` names. Only `sync` and the
commands that run suites need one, and `flakescope init` writes a first one for you.

An unknown key, or a value outside its range such as `max_flake_rate = 20`, is an error that gives its line. Write a
duration like `\"90s\"`, `\"10m\"` or `\"7d\"`. Secrets never go in the file: a key that ends in `_env` takes the name of
an environment variable.
";

/// Each table's header, the struct that reads it, and the page that explains it.
const TABLES: [(&str, &str, &str, &str); 31] = [
    ("", "server/src/config/mod.rs", "Config", "sources.md"),
    ("[[sources]]", "service/src/sources.rs", "Common", "sources.md"),
    ("[[sources]] github", "ingest/src/sources/github/source.rs", "Keys", "sources.md#github-actions"),
    ("[[sources]] prow", "ingest/src/sources/prow/source.rs", "Jobs", "sources.md#prow"),
    ("[[sources]] testgrid", "ingest/src/sources/testgrid/source.rs", "Tabs", "sources.md#testgrid"),
    ("[failures]", "ingest/src/normalize/mod.rs", "Settings", "failures.md#redaction"),
    ("[[failures.rules]]", "ingest/src/normalize/diagnosis/rule.rs", "Rule", "failures.md#add-a-rule"),
    (
        "[[failures.dimensions]]",
        "ingest/src/normalize/run/dimensions.rs",
        "DimensionRule",
        "failures.md#expose-a-region",
    ),
    ("[[renames]]", "store/src/load.rs", "Rename", "dialects.md#identity"),
    ("[[settings]]", "analysis/src/patch/mod.rs", "Setting", "advice.md#patches"),
    ("[health]", "analysis/src/health/policy.rs", "Policy", "health.md"),
    ("[health.branches.NAME]", "analysis/src/health/policy.rs", "BranchPolicy", "health.md"),
    ("[owners]", "analysis/src/triage/owners.rs", "Ownership", "triage.md#owners"),
    ("[[owners.rules]]", "analysis/src/triage/owners.rs", "OwnerRule", "triage.md#owners"),
    ("[bot]", "bots/src/config.rs", "Config", "pull-requests.md#the-bot"),
    ("[[bot.issues]]", "bots/src/config.rs", "IssuesConfig", "triage.md#tracking-issues"),
    ("[[bot.issues.owners]]", "bots/src/config.rs", "Owners", "triage.md#tracking-issues"),
    ("[[bot.fixes]]", "bots/src/config.rs", "FixesConfig", "fixes.md#the-pull-request"),
    ("[[notifications]]", "bots/src/config.rs", "NotificationConfig", "triage.md#notifications"),
    ("[suites.NAME]", "runner/src/suite.rs", "Suite", "runner.md#suites"),
    ("[suites.NAME.github]", "runner/src/suite.rs", "Workflow", "runner.md#on-a-ci-service"),
    ("[suites.NAME.prow]", "runner/src/suite.rs", "Gangway", "runner.md#on-a-ci-service"),
    ("[runner]", "service/src/executions/mod.rs", "Config", "runner.md#from-the-service"),
    ("[retention]", "service/src/maintenance/mod.rs", "Retention", "operations.md#retention-and-deletion"),
    ("[archive]", "service/src/archive/config.rs", "Config", "archive.md"),
    ("[archive.trino]", "service/src/archive/config.rs", "TrinoConfig", "archive.md#ask-about-old-windows-with-trino"),
    ("[serve]", "server/src/config/serve.rs", "Config", "web.md"),
    ("[[serve.roles]]", "service/src/access/mod.rs", "Grant", "access.md#roles"),
    ("[serve.oidc]", "server/src/config/serve.rs", "Oidc", "access.md#signing-in"),
    ("[serve.github]", "server/src/config/serve.rs", "GitHubSignIn", "access.md#signing-in"),
    ("[serve.proxy]", "server/src/config/serve.rs", "Proxy", "access.md#behind-a-proxy"),
];

/// Each key with its doc comment.
fn keys_of(file: &str, name: &str) -> Vec<(String, String)> {
    let source = syn::parse_file(&fs::read_to_string(format!("{}/../{file}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    let fields = source.unwrap().items.into_iter().find_map(|item| match item {
        Item::Struct(own) if own.ident == name => Some(own.fields),
        _ => None,
    });
    let doc = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    };
    let list = |attribute: &Attribute| {
        if let Meta::List(list) = &attribute.meta { list.tokens.to_string() } else { String::new() }
    };
    let rename = Regex::new(r#"rename = "(\w+)""#).unwrap();
    let key = |field: syn::Field| {
        let serde: String = field.attrs.iter().map(list).collect();
        let name = rename.captures(&serde).map_or(field.ident?.to_string(), |found| found[1].into());
        (serde != "skip").then(|| (name, field.attrs.iter().filter_map(doc).collect()))
    };
    fields.unwrap().into_iter().filter_map(key).collect()
}

/// What the real reader says to an unknown key in that table. It lists those that it knows.
fn refusal(header: &str) -> String {
    let table = match header.split_once(' ') {
        Some((header, kind)) => format!("{header}\n{kind} = 'a/b'"),
        None if header == "[[sources]]" => format!("{header}\nprow = 'logs'"),
        None if header == "[[bot.issues.owners]]" => format!("[[bot.issues]]\n{header}"),
        None => header.into(),
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("{table}\n_unknown = 1")).unwrap();
    Config::load(Some(file.path()), None).unwrap_err().to_string()
}

#[test]
fn the_reference_has_every_key_that_is_read() {
    let mut page = String::from(HEAD);
    let is_table = |path: &str| {
        TABLES.iter().any(|(header, ..)| {
            let header = header.trim_matches(['[', ']']);
            header == path || header.strip_prefix(path) == Some(".NAME")
        })
    };
    for (header, file, name, link) in TABLES {
        let title = match header.split_once(' ') {
            Some((header, kind)) => format!("`{header}` with `{kind}`"),
            None if header.is_empty() => "Before any table".into(),
            None => format!("`{header}`"),
        };
        page += &format!("\n## {title}\n\n[How it works]({link})\n\n| Key | Meaning |\n| --- | --- |\n");
        let refusal = refusal(header);
        for (key, doc) in keys_of(file, name) {
            assert!(refusal.contains(&key), "{header} does not take {key}: {refusal}");
            if !is_table(format!("{}.{key}", header.trim_matches(['[', ']'])).trim_start_matches('.')) {
                assert!(!doc.is_empty(), "{key} of {name} in {file} needs a doc comment");
                page += &format!("| `{key}` |{doc} |\n");
            }
        }
    }
    expect_file!["../../../docs/reference/config.md"].assert_eq(&page);
}
