//! What people do about causes. All of it is read from one [`Journal`], beside what the runs show.

mod cause;
mod codeowners;
mod entry;
mod fix;
mod journal;
mod known_issue;
mod owners;
mod renames;
mod week;

pub use self::{
    cause::{Cause, Stage},
    codeowners::CodeOwners,
    entry::{Act, Entry, Profile},
    fix::{Ancestry, Fix, Watch},
    journal::{Activity, Journal},
    known_issue::{KnownIssue, MatchedCluster, Matcher, Preview},
    owners::{OwnerRule, Owners, Ownership, is_same_name},
    renames::RenameSuggestion,
    week::{FixedCause, OwnerWeek, Week},
};
