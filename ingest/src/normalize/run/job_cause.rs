//! What a job's log says of a failure that no test explains.

use model::{Failure, LogEvidence};

use crate::normalize::{Baseline, Normalizer};

#[derive(Clone, Debug)]
pub(crate) struct JobCause {
    pub(super) message: String,
    log: LogEvidence,
}

impl JobCause {
    /// `locate` turns a line of this text into the line of the whole log, and a link.
    pub(super) fn find(
        normalizer: &Normalizer,
        log: &[u8],
        baseline: &Baseline,
        locate: impl FnOnce(u64) -> (Option<u64>, Option<String>),
    ) -> Option<Self> {
        let found = normalizer.diagnose_log(log, baseline).ok()?;
        let (line, url) = locate(found.line?);
        let excerpt = normalizer.redact(&found.excerpts.first()?.text);
        let url = url.map(|url| normalizer.redact(&url));
        Some(Self { message: normalizer.redact(&found.summary), log: LogEvidence { excerpt, line, url } })
    }

    /// The failure is then to be diagnosed again.
    pub(super) fn explain(&self, failure: &mut Failure) {
        failure.message.clone_from(&self.message);
        failure.evidence.get_or_insert_default().log = Some(self.log.clone());
    }
}
