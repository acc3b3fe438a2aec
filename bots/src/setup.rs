use std::sync::Arc;

use service::{Queries, Triage};

use crate::{Config, Links, NotificationConfig};

/// What the bots are told to do, and where they learn what there is to say.
pub struct Bots {
    pub config: Config,
    pub notifications: Vec<NotificationConfig>,
    pub queries: Arc<Queries>,
    pub triage: Arc<Triage>,
    pub links: Links,
    /// Of an entry that names none.
    pub project: String,
}
