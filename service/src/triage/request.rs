//! What someone asks to have done. The pages' forms, the API and the command line all send this.

use model::{Id, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Role;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ActionRequest)]
pub struct Request {
    #[serde(flatten)]
    pub action: Action,
    /// Why, or the text of a comment. A comment, a dismissal, a quarantine, a waiver and an incident need one.
    pub reason: Option<String>,
    /// The `version` of what was last read. If someone else has since decided about the same thing, the answer is 409.
    pub seen: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Take {
        cause: Id,
    },
    Assign {
        cause: Id,
        owner: String,
    },
    Comment {
        cause: Id,
    },
    Link {
        cause: Id,
        ticket: String,
    },
    Dismiss {
        cause: Id,
    },
    Reopen {
        cause: Id,
    },
    Merge {
        cause: Id,
        into: Id,
    },
    Fix {
        cause: Id,
        commit: String,
    },
    Verify {
        cause: Id,
    },
    Bisect {
        cause: Id,
    },
    /// `test` is an id, a name, or a part of a name that no other test has.
    Quarantine {
        test: String,
        days: Option<u32>,
    },
    Release {
        test: String,
    },
    /// Accepts the suggested rename of the test that had this id.
    Rename {
        from: Id,
    },
    /// With either a cluster or a pattern.
    KnownIssue {
        cluster: Option<Id>,
        pattern: Option<String>,
        ticket: String,
        days: Option<u32>,
    },
    /// `failure` is the id of a cause, or a test as for `quarantine`.
    Waive {
        failure: String,
        branch: String,
        #[schema(value_type = String, format = DateTime)]
        until: Time,
    },
    Incident {
        #[schema(value_type = String, format = DateTime)]
        since: Time,
        #[schema(value_type = String, format = DateTime)]
        until: Time,
    },
    Undo {
        entry: Id,
    },
}

impl Action {
    pub(super) fn needs_reason(&self) -> bool {
        use Action::{Comment, Dismiss, Incident, Quarantine, Waive};
        matches!(self, Comment { .. } | Dismiss { .. } | Quarantine { .. } | Waive { .. } | Incident { .. })
    }
}

/// What can open a gate takes an admin.
pub(super) fn role_for(act: &analysis::triage::Act) -> Role {
    use analysis::triage::Act::{Incident, Waive};
    if matches!(act, Waive(_) | Incident { .. }) { Role::Admin } else { Role::Triager }
}
