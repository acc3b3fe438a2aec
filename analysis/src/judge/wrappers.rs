//! Rows that stand for the step which ran the tests, and so fail whenever one of them does.

use model::{History, Outcome, StoredRun, Test, TestIndex};

/// As OpenShift's ci-operator names them. They also fail by themselves, so they stay rows of their own.
fn is_wrapper(test: &Test) -> bool {
    let name = test.name();
    let of_template = name.starts_with("Run template ") && name.ends_with(" container test");
    let is_test_stage = name.ends_with("-test container test")
        || !(name.contains(" - ") || name.ends_with("pre phase") || name.ends_with("post phase"));
    of_template || (name.starts_with("Run multi-stage test ") && is_test_stage)
}

/// Any step of a job that is reported like a test, such as the one that installs the cluster.
pub(crate) fn is_job_step(name: &str) -> bool {
    name.starts_with("Run template ") || name.starts_with("Run multi-stage test ")
}

pub(super) fn is_wrapper_at(history: &History, test: TestIndex) -> bool {
    is_wrapper(&history.test(test).test)
}

/// How many of a run's tests failed, not counting the rows that only repeat that.
pub(super) fn failed_tests(history: &History, stored: &StoredRun) -> usize {
    let failed = stored.test_failures().filter(|(result, _)| result.outcome() == Outcome::Failed);
    failed.filter(|(result, _)| !is_wrapper_at(history, result.test())).count()
}
