//! Go fails a test when one of its subtests fails. That is one failure, not two.

use foldhash::HashMap;
use model::{Category, Failure, Id, Outcome, TestResult};

use crate::normalize::pattern::Pattern;

/// Such a parent is recorded as skipped: its result says nothing that its subtest's does not.
pub(super) fn fold_parents(results: &mut [TestResult]) {
    let failed = |result: &TestResult| {
        matches!(result.outcome, Outcome::Failed | Outcome::Retried) && result.test.name().starts_with("Test")
    };
    let key = |result: &TestResult, name: &str| {
        Id::of([result.test.suite(), result.test.classname(), name, &result.outcome.to_string()])
    };
    let mut below: HashMap<Id, Vec<Option<Id>>> = HashMap::default();
    for result in results.iter().filter(|result| failed(result)) {
        let name = result.test.name();
        for (slash, _) in name.match_indices('/') {
            below.entry(key(result, &name[..slash])).or_default().push(failure(result).map(Failure::signature));
        }
    }
    if below.is_empty() {
        return;
    }
    for result in results.iter_mut().filter(|result| failed(result)) {
        let Some(children) = below.get(&key(result, result.test.name())) else { continue };
        if failure(result).is_none_or(|own| !has_complaint(own) || children.contains(&Some(own.signature()))) {
            (result.outcome, result.detail) = (Outcome::Skipped, None);
        }
    }
}

fn failure(result: &TestResult) -> Option<&Failure> {
    result.detail.as_ref()?.failure.as_ref()
}

/// `t.Log` and `t.Error` print alike, so the words have to tell.
fn has_complaint(failure: &Failure) -> bool {
    static COMPLAINT: Pattern = Pattern::built_in(r"(?i)\.go:\d+: .*(?:err|fail|want|expect|cannot|could not|unable)");
    failure.symptom.category != Category::Unknown || COMPLAINT.is_match(&failure.message)
}
