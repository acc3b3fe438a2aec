use model::{Dimension, Phase, Problem, Step};

use crate::{BUILT_IN, begin, configured, failed, finish};

const SECRET: &str = "Zq8vX2mK9pL4wR7tY1nB5cD3fG6hJ0sA2eU4";

#[test]
fn secrets_go_in_all_their_usual_forms() {
    for form in [
        "https://ci:#@git.example/repo",
        "postgres://app:p@#@db/shop",
        "https://disk.example/a.vhd?sv=2024&sig=#%3D&se=1",
        r#"{\"url\":\"https://disk.example/a?sv=1\u0026sig=#\"}"#,
        "Authorization: Bearer #",
        "authorization: Basic #",
        "AZURE_CLIENT_SECRET=#",
        "curl -sS -u admin:# https://shop.example",
        "mysql -uroot -p# shop",
        "DB_PASS=#",
        "export AWS_SECRET_ACCESS_KEY='#'",
        "Endpoint=x;AccountKey=#==;Suffix=y",
        r##"{"clientSecret": "#", "a": 1}"##,
        r#"{\"password\":\"a #\"}"#,
        "users:\n- user:\n    client-key-data: #\n    token: #\n",
        "az login --service-principal -u app -p # --tenant t",
        "kubeadm join --token #",
        "pushing with ghp_#",
        "got eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiIxIn0.#",
        "-----BEGIN RSA PRIVATE KEY-----\n#\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n#",
        "token=\x1b[1m#",
    ] {
        let clean = BUILT_IN.redact(&form.replace('#', SECRET));
        assert!(!clean.contains(SECRET) && clean.contains("[redacted]"), "{form} became {clean}");
        assert_eq!(BUILT_IN.redact(&clean), clean);
    }
}

#[test]
fn prose_about_secrets_stays() {
    for text in [
        "failed to refresh token: AADSTS700024: the assertion is too old",
        "cannot get secret: secrets \"shop-kubeconfig\" not found",
        "invalid password: too short",
        "basic authentication is off at https://git.example:8443/a@b",
    ] {
        assert_eq!(BUILT_IN.redact(text), text);
    }
}

#[test]
fn a_secret_at_the_cut_of_a_long_message_goes_too() {
    for padding in (2400..2520).step_by(7) {
        let text = format!("{} password={SECRET} {}", "a".repeat(padding), "b ".repeat(3000));
        assert!(!BUILT_IN.redact(&text).contains(&SECRET[..4]));
    }
}

#[test]
fn a_teams_pattern_takes_its_group_or_all_of_its_match() {
    let own = configured(r"redact = ['licence (\d+)', 'LAB-\w+']");
    assert_eq!(own.redact("licence 1234 of LAB-x9"), "licence [redacted] of [redacted]");
}

#[test]
fn nothing_in_a_record_holds_a_secret() {
    let url = format!("https://ci:{SECRET}@git.example");
    let output = format!("STEP: Creating namespace \"shop-a1\"\nSTEP: Cloning {url}\nerror: QuotaExceeded at {url}");
    let mut builder = begin([failed(&format!("clones {url}"), &format!("timed out at {url}"), &output)]);
    builder.job_failure(Phase::Cleanup, Some(&url), Some(&url));
    builder.fact(&url, "KUBERNETES_VERSION", &url);
    let run = builder.run();
    run.problems.push(Problem::new(&url, &url));
    run.steps.push(Step { text: url.clone(), ..Step::default() });
    run.dimensions.insert("mirror".into(), Dimension::new(&url, &url));
    let record = format!("{:?}", finish(builder, &[]));
    assert!(record.contains("QuotaExceeded") && !record.to_lowercase().contains(&SECRET.to_lowercase()), "{record}");
}
