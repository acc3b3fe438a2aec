//! Which of a run's files are worth a request.

use crate::normalize::names::prefixes;

pub(crate) const JOB_LOG: &str = "build-log.txt";
/// Variables and inputs are printed before the work starts.
pub(super) const LOG_HEAD_BYTES: u64 = 256 * 1024;
pub(crate) const LOG_END: Want = Want::Tail(4 * 1024 * 1024);
pub(super) const RESOURCE_BYTES: u64 = 1024 * 1024;

/// Which bytes of an artifact are worth fetching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// At most this many bytes from its start.
    Head(u64),
    /// At most this many bytes from its end.
    Tail(u64),
}

/// A file of the run other than a report: a dumped resource, a controller's log, the build log.
#[derive(Clone, Copy, Debug)]
pub struct Artifact<'a> {
    /// Within the run, with forward slashes. The job's own log is always `build-log.txt`.
    pub path: &'a str,
    pub url: Option<&'a str>,
    pub bytes: &'a [u8],
    /// False where the start was left out, so that line numbers are unknown.
    pub from_start: bool,
}

/// In the order of their use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    JobLog,
    /// A provider's cluster, which has the region.
    Cluster,
    /// Any other resource that can say why a cluster did not come up.
    Machine,
    Events,
    ControllerLog,
}

impl Kind {
    pub(super) fn of(path: &str) -> Option<Self> {
        let (stem, extension) = path.rsplit('/').next()?.rsplit_once('.')?;
        let is_events = stem.contains("events") || stem.contains("Events");
        match (extension, resource(path)) {
            _ if path == JOB_LOG => Some(Self::JobLog),
            ("yaml" | "yml" | "json", Some((_, kind))) => Self::of_resource(kind),
            ("yaml" | "yml" | "json", None) if is_events => Some(Self::Events),
            ("log" | "txt", _) => {
                let of_controller =
                    ["controller", "manager", "karpenter", "autoscaler"].iter().any(|word| path.contains(word));
                (is_events || (of_controller && !stem.contains("rbac-proxy") && !stem.contains("metrics")))
                    .then_some(Self::ControllerLog)
            }
            _ => None,
        }
    }

    fn of_resource(kind: &str) -> Option<Self> {
        let ends = |ends: &[&str]| ends.iter().any(|end| kind.ends_with(end));
        match kind {
            "Event" => Some(Self::Events),
            "Cluster" | "KubeadmControlPlane" | "DockerCluster" => Some(Self::Machine),
            _ if ends(&["Cluster", "ControlPlane"]) => Some(Self::Cluster),
            _ if ends(&["Machine", "MachinePool", "NodeClaim"]) => Some(Self::Machine),
            _ => None,
        }
    }

    fn most(self) -> usize {
        match self {
            Self::JobLog => 1,
            Self::Cluster | Self::Machine => 96,
            Self::Events => 32,
            Self::ControllerLog => 8,
        }
    }
}

/// The namespace and the kind in `…/resources/NAMESPACE/KIND/NAME.yaml`.
fn resource(path: &str) -> Option<(&str, &str)> {
    let mut parts = path.rsplit('/').skip(1);
    let (kind, namespace) = (parts.next()?, parts.next()?);
    (parts.next()? == "resources").then_some((namespace, kind))
}

/// What a run has yet to learn.
#[derive(Debug)]
pub(super) struct Needs<'a> {
    /// The namespaces and clusters of the failures that lack a cause.
    pub(super) names: Vec<&'a str>,
    pub(super) log_head: bool,
    pub(super) log_tail: bool,
}

impl Needs<'_> {
    fn concerns(&self, namespace: &str) -> bool {
        // A test may have announced only its cluster, whose name starts with that of its namespace.
        self.names.iter().any(|name| prefixes(name).any(|start| start == namespace))
            || (namespace == "default" && !self.names.is_empty())
    }

    fn wants(&self, kind: Kind, namespace: Option<&str>) -> bool {
        match kind {
            Kind::JobLog => self.log_tail || self.log_head,
            Kind::Cluster => true,
            _ => namespace.map_or(!self.names.is_empty(), |namespace| self.concerns(namespace)),
        }
    }

    pub(super) fn below(&self, folder: &str) -> bool {
        let parts: Vec<&str> = folder.split('/').filter(|part| !part.is_empty()).collect();
        match parts[..] {
            [.., "resources", namespace, kind] => {
                Kind::of_resource(kind).is_some_and(|kind| self.wants(kind, Some(namespace)))
            }
            [] | ["artifacts"] | [.., "clusters"] | [.., "clusters", _] | [.., "resources"] | [.., "resources", _] => {
                true
            }
            _ => !self.names.is_empty() && !parts.contains(&"machines"),
        }
    }

    /// The same whatever the order of `paths`.
    pub(super) fn choose<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Vec<(&'p str, Want)> {
        let mut useful: Vec<_> = paths
            .into_iter()
            .filter_map(|path| {
                let (kind, namespace) = (Kind::of(path)?, resource(path).map(|(namespace, _)| namespace));
                // The providers' controllers run in the management cluster.
                let remote = kind == Kind::ControllerLog && !path.contains("bootstrap") && !path.contains("management");
                self.wants(kind, namespace).then_some((kind, remote, path))
            })
            .collect();
        useful.sort_unstable();
        useful.dedup();
        let chosen = useful.chunk_by(|a, b| a.0 == b.0).flat_map(|group| group.iter().take(group[0].0.most()));
        let mut wanted = Vec::new();
        for (kind, _, path) in chosen {
            let is_log = matches!(kind, Kind::JobLog | Kind::ControllerLog);
            if *kind == Kind::JobLog && self.log_head {
                wanted.push((*path, Want::Head(LOG_HEAD_BYTES)));
            }
            if *kind != Kind::JobLog || self.log_tail {
                wanted.push((*path, if is_log { LOG_END } else { Want::Head(RESOURCE_BYTES) }));
            }
        }
        wanted
    }
}
