//! What was released keeps compiling under its old name.
#![expect(deprecated)]

use flakescope_analysis::{
    Analysis, FailureKind,
    views::{GroupHistory, LaneHistory},
};

#[test]
fn released_names_stand_for_their_successors() {
    let _: fn(LaneHistory) -> GroupHistory = |history| history;
    assert!(matches!(FailureKind::Secondary, FailureKind::Echo));
    assert_eq!(serde_json::json!(FailureKind::Secondary), "echo");
    let analysis = Analysis::new(Default::default());
    assert!(analysis.suites().is_ok() && analysis.regions().is_ok() && analysis.rates_by("job").is_ok());
    assert!(analysis.failures().is_ok() && analysis.clusters().is_ok() && analysis.cluster_details().is_ok());
}
