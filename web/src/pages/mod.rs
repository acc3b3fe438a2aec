//! One type for each page, holding what the page shows. Its template has the same name.

mod advice;
mod failures;
mod overview;
mod people;
mod tests;
mod triage;

pub use advice::{AdviceList, AdvicePage, Quarantine, Verifications};
pub use failures::{Cluster, Failures, Regions, Run, Runs};
pub use overview::{Branches, Compare, HealthPage, Inbox, Overview, Source, Sources, Trouble, Welcome};
pub use people::{SignIn, TokenRow, Tokens};
pub use tests::{Changes, GridPage, Suites, Test, Tests};
pub use triage::{Decisions, KnownIssues, Summary};

/// What the templates call.
mod prelude {
    pub(super) use askama::Template;

    pub(super) use crate::{
        Paged, Ui,
        charts::{Bars, HeatMap, Interval, Meter, Spark, Strip, Timeline},
        report,
        words::{Count, Label, Look, Measure, Moment, Text, stage_name},
    };
}
