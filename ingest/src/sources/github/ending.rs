//! How a job ended. Its conclusion does not say: one that ran out of time is `cancelled`, like one that a person
//! stopped. What the service decided is only in the job's annotations.

use model::RunOutcome;

use super::wire::Job;

const OVERRAN: [&str; 2] = ["exceeded the maximum execution time", "has timed out after"];
const LOST: [&str; 6] = [
    "lost communication with the server",
    "received a shutdown signal",
    "was not acquired by Runner",
    "while awaiting a runner",
    "job was not started because",
    "hosted runner encountered an error",
];
const STOPPED: [&str; 3] =
    ["Canceling since a higher priority", "strategy configuration was canceled", "was canceled by"];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// Its steps ran their course.
    Own(RunOutcome),
    /// It ran into its limit or a step's, lost its runner or never got one, in these words.
    CutShort(String),
    /// By a person, a newer push or another leg's failure.
    Stopped,
}

/// What is known about a job that did not pass.
pub(super) struct Signs<'a> {
    /// None where the token may not read them.
    pub(super) annotations: Option<&'a [String]>,
    /// The end of its log. None where it has none.
    pub(super) log: Option<&'a str>,
    /// Its `timeout-minutes`.
    pub(super) limit_minutes: Option<f64>,
}

impl Ending {
    pub(super) fn of(job: &Job, signs: &Signs<'_>) -> Self {
        let errors =
            signs.log.into_iter().flat_map(str::lines).filter_map(|line| Some(line.split_once("##[error]")?.1));
        let notes: Vec<&str> = signs.annotations.into_iter().flatten().map(String::as_str).chain(errors).collect();
        let said = |phrases: &[&str]| notes.iter().find(|note| phrases.iter().any(|phrase| note.contains(phrase)));
        // A test's own error can be an annotation too, and tests time out as well.
        let overran =
            notes.iter().find(|note| note.starts_with("The ") && OVERRAN.iter().any(|words| note.contains(words)));
        let cut_short = said(&LOST).or(overran).map(|note| Self::CutShort((*note).into()));
        match job.conclusion.as_deref() {
            Some("success") => Self::Own(RunOutcome::Passed),
            // Stopping a job shuts its runner down, where each job has its own.
            Some("cancelled") if overran.is_none() && said(&STOPPED).is_some() => Self::Stopped,
            Some("cancelled") => cut_short.or_else(|| Self::by_its_length(job, signs)).unwrap_or(Self::Stopped),
            Some("timed_out") => cut_short.unwrap_or_else(|| Self::CutShort("The job timed out".into())),
            Some("failure") => {
                cut_short.unwrap_or_else(|| match job.failed_step().is_some_and(|step| step.conclusion.is_some()) {
                    false if signs.log.is_none() => {
                        Self::CutShort("The runner lost communication with the server, or never started the job".into())
                    }
                    _ => Self::Own(RunOutcome::Failed),
                })
            }
            _ => Self::Own(RunOutcome::Unknown),
        }
    }

    fn by_its_length(job: &Job, signs: &Signs<'_>) -> Option<Self> {
        let minutes = signs.limit_minutes.filter(|_| signs.annotations.is_none() && job.steps().next().is_some())?;
        let overran = format!("The job has exceeded the maximum execution time of {minutes} minutes");
        (job.duration_s()? >= 60.0 * minutes).then_some(Self::CutShort(overran))
    }

    pub(super) fn outcome(&self) -> RunOutcome {
        match self {
            Self::Own(outcome) => *outcome,
            Self::CutShort(_) => RunOutcome::Failed,
            Self::Stopped => RunOutcome::Aborted,
        }
    }
}
