//! Patches that find their limit in a test's source, from 20 minutes to 30.

use flakescope_analysis::{
    Advice, AdviceKind, Analysis,
    patch::{self, Files},
};
use model::{Detail, Diagnosis, Failure, Location, Outcome, Run, RunOutcome, RunRecord, Test, TestResult, Time};

/// The advice for a test with a slow tail, whose failures say this. A `place` is `FILE:LINE`.
fn raise([suite, class, name]: [&str; 3], message: &str, place: &str) -> Advice {
    let location = place.split_once(':').map(|(file, line)| Location { file: file.into(), line: line.parse().ok() });
    let symptom = Diagnosis { category: model::Category::Timeout, timeout_s: Some(1200.0), ..Diagnosis::default() };
    let run = |nth: i64| {
        let seconds = (700.0 + (nth * 37 % 100) as f64 * 5.8).min(1200.0);
        let failure = (seconds == 1200.0).then(|| Failure {
            message: message.into(),
            location: location.clone(),
            symptom: symptom.clone(),
            ..Failure::default()
        });
        let outcomes = if failure.is_some() {
            (Outcome::Failed, RunOutcome::Failed)
        } else {
            (Outcome::Passed, RunOutcome::Passed)
        };
        let detail = Some(Detail { failure, ..Detail::default() }.into());
        let mut run = Run {
            started: Time::from_timestamp(1_700_000_000 + nth * 3600, 0).unwrap(),
            outcome: outcomes.1,
            reports: model::Reports::Whole,
            ..Run::default()
        };
        run.key.build = nth.to_string();
        RunRecord {
            run,
            results: vec![TestResult {
                test: Test::new(suite, class, name).into(),
                outcome: outcomes.0,
                duration_s: Some(seconds),
                detail,
            }],
            failures: Vec::new(),
        }
    };
    let advice = Analysis::new((0..100).map(run).collect()).recommend().advice.remove(0);
    assert_eq!(advice.kind, AdviceKind::RaiseTimeout);
    Advice { proposed_s: Some(1800.0), ..advice }
}

/// The lines that come, or else the notes.
fn added(standing: &[Advice], files: &[(&str, &str)]) -> String {
    let paths = Vec::from_iter(files.iter().map(|(path, _)| (*path).to_owned()));
    let wanted = patch::files_to_read(&[&standing[0]], standing, &paths);
    let files: Files = files
        .iter()
        .map(|(path, text)| ((*path).to_owned(), (*text).to_owned()))
        .filter(|(path, _)| wanted.contains(&path))
        .collect();
    let patch = patch::make(&[&standing[0]], standing, &[], &files);
    let lines = patch.diff.lines().filter(|line| !line.starts_with("+++")).filter_map(|line| line.strip_prefix('+'));
    Vec::from_iter(lines.map(str::trim).chain(patch.notes.iter().map(String::as_str).filter(|_| patch.diff.is_empty())))
        .join("\n")
}

fn in_go(line: usize) -> Advice {
    raise(
        ["Shop", "Shop", "Nodes scale out"],
        "Timed out after 1200.001s.",
        &format!("/go/src/shop/e2e/scale_test.go:{line}"),
    )
}

fn go(body: &str) -> String {
    format!(
        "package e2e\nimport \"time\"\nvar _ = Describe(\"Nodes\", func() {{ It(\"scale out\", func() {{\n{body}\n}}) }})\n"
    )
}

#[test]
fn a_wait_in_go_is_changed_in_its_own_manner() {
    let constants =
        "package e2e\nconst (\n\tother = 20 * time.Minute\n\tready = 20 * time.Minute\n\thalf = 10 * time.Minute\n)\n";
    for (wait, changed) in [
        (
            "Eventually(up, 20*time.Minute, 20*time.Second).Should(Succeed())",
            "Eventually(up, 30*time.Minute, 20*time.Second).Should(Succeed())",
        ),
        ("Eventually(ctx, up, \"20m\").Should(Succeed())", "Eventually(ctx, up, \"30m\").Should(Succeed())"),
        ("Eventually(up, 1200).Should(Succeed())", "Eventually(up, 1800).Should(Succeed())"),
        (
            "Eventually(up).WithTimeout(2 * half).Should(Succeed())",
            "Eventually(up).WithTimeout(3 * half).Should(Succeed())",
        ),
        (
            "Eventually(up).Within(half + half).Should(Succeed())",
            "Eventually(up).Within(30 * time.Minute).Should(Succeed())",
        ),
        ("Eventually(func() error {\nreturn up()\n}, ready).Should(Succeed())", "ready = 30 * time.Minute"),
        (
            "Eventually(up, half).Should(Succeed())\nEventually(down, other).Should(Succeed())",
            "says 10m, but the runs timed out at 20m",
        ),
        (
            "Eventually(up, ready).Should(Succeed())\ntime.Sleep(ready)",
            "Eventually(up, 30 * time.Minute).Should(Succeed())",
        ),
    ] {
        let got = added(
            &[in_go(4)],
            &[("e2e/scale_test.go", &go(wait)), ("e2e/limits.go", constants), ("other/limits.go", constants)],
        );
        assert!(got.contains(changed) && got.lines().count() == 1, "{wait}: {got}");
    }
    let advice = raise(["shop/e2e", "shop/e2e", "TestJoin/fast"], "context deadline exceeded", "join_test.go:4");
    let test = "package e2e\nfunc TestJoin(t *testing.T) {\nctx, stop := context.WithTimeout(ctx, time.Minute*20)\njoin(ctx)\n}\n";
    assert_eq!(
        added(&[advice], &[("e2e/join_test.go", test), ("unit/join_test.go", "")]),
        "ctx, stop := context.WithTimeout(ctx, time.Minute*30)"
    );
}

#[test]
fn a_constant_that_also_governs_a_wait_that_must_stay_is_left_alone() {
    let source = go("Eventually(up, limit).Should(Succeed())\nEventually(down, limit).Should(Succeed())")
        + "const limit = 20 * time.Minute\n";
    let (files, keep) = ([("e2e/scale_test.go", &*source)], |line| Advice {
        kind: AdviceKind::KeepTimeout,
        proposed_s: None,
        ..in_go(line)
    });
    assert_eq!(added(&[in_go(4)], &files), "const limit = 30 * time.Minute");
    assert_eq!(added(&[in_go(4), keep(5)], &files), "Eventually(up, 30 * time.Minute).Should(Succeed())");
    assert!(added(&[in_go(4), keep(4)], &files).contains("must keep its timeout"));
}

#[test]
fn an_interval_is_found_by_its_call_or_by_the_words_of_the_failure() {
    let config = (
        "e2e/config.yaml",
        "intervals:\n  default/wait-nodes: [\"20m\", \"10s\"]\n  default/wait-control-plane: [\"20m\", \"10s\"]\n",
    );
    let source = go("Eventually(up, config.GetIntervals(spec, \"wait-nodes\")...).Should(Succeed())");
    assert_eq!(added(&[in_go(4)], &[("e2e/scale_test.go", &source), config]), "default/wait-nodes: [\"30m\", \"10s\"]");
    let inside = raise(
        ["Shop", "Shop", "starts"],
        "Timed out waiting for 3 control plane machines",
        "/go/pkg/mod/capi/e2e/scale_test.go:4",
    );
    assert_eq!(
        added(&[inside], &[("e2e/scale_test.go", &source), config]),
        "default/wait-control-plane: [\"30m\", \"10s\"]"
    );
}

#[test]
fn a_tests_own_limit_is_changed_and_one_that_it_inherits_gets_one_beside_it() {
    let pytest =
        || raise(["pytest", "tests.test_a.TestB", "test_c[1]"], "Failed: Timeout (>1200.0s) from pytest-timeout.", "");
    let class = |name: &str, marker: &str| format!("class {name}:\n{marker}    def test_c(self, n): pass\n");
    let python = |head: &str, marker: &str| {
        format!(
            "import pytest\n{head}\n{}{}",
            class("TestA", "    @pytest.mark.timeout(1200)\n"),
            class("TestB", marker)
        )
    };
    let jest = || {
        raise(
            ["Cart", "Cart adds", "Cart adds"],
            "thrown: Exceeded timeout of 1200000 ms for a test.\n at /ci/src/a.test.ts:2:3",
            "",
        )
    };
    let playwright = || raise(["a.spec.ts", "a.spec.ts", "Cart › adds"], "Test timeout of 1200000ms exceeded.", "");
    let script = |head: &str, body: &str, tail: &str| {
        format!(
            "describe('Cart', () => {{ {head}\ntest('adds', async (): Promise<void> => {{\n{body}\n}}{tail});\ntest('pays', () => {{}}, 1200000);\n}});\n"
        )
    };
    let junit = || raise(["shop.CartTest", "shop.CartTest", "adds()"], "adds() timed out after 20 minutes", "");
    let java = |head: &str, own: &str| {
        format!("{head} class CartTest {{\n@Test {own} void adds() {{}}\n@Test @Timeout(1200) void pays() {{}}\n}}\n")
    };
    let (py, ts, spec, class) =
        ("tests/test_a.py", "src/a.test.ts", "e2e/a.spec.ts", "src/test/java/shop/CartTest.java");
    for (advice, path, source, changed) in [
        (
            pytest(),
            py,
            python("", "    @pytest.mark.timeout(timeout=20 * 60)\n"),
            "@pytest.mark.timeout(timeout=30 * 60)",
        ),
        (pytest(), py, python("SLOW = 1200", "    @pytest.mark.timeout(SLOW)\n"), "SLOW = 1800"),
        (pytest(), py, python("pytestmark = pytest.mark.timeout(1200)", ""), "@pytest.mark.timeout(1800)"),
        (pytest(), py, python("pytestmark = pytest.mark.timeout(900)", ""), "no setting is tied"),
        (jest(), ts, script("", "add();", ", 1_200_000"), "}, 1_800_000);"),
        (jest(), ts, script("jest.setTimeout(1200000);", "add();", ""), "}, 1800000);"),
        (jest(), ts, script("", "add();", ""), "no setting is tied"),
        (
            playwright(),
            spec,
            script("", "test.setTimeout(20 * 60_000); see({ timeout: 1200000 });", ""),
            "test.setTimeout(30 * 60_000); see({ timeout: 1200000 });",
        ),
        (playwright(), spec, script("", "add();", ""), "test.setTimeout(1800000);"),
        (
            junit(),
            class,
            java("", "@Timeout(value = 20, unit = TimeUnit.MINUTES)"),
            "@Test @Timeout(value = 30, unit = TimeUnit.MINUTES) void adds() {}",
        ),
        (junit(), class, java("@Timeout(1200)", ""), "@Timeout(1800)"),
    ] {
        let config = (
            "e2e/playwright.config.ts",
            "export default defineConfig({ expect: { timeout: 5000 }, timeout: 1200 * 1000 });",
        );
        let got = added(&[advice], &[(path, &source), config]);
        assert!(got.contains(changed) && got.lines().count() == 1, "{source}: {got}");
    }
}
