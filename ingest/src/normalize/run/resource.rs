//! The few fields of a dumped Kubernetes resource that say where it is and what is wrong with it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Resource {
    metadata: Metadata,
    spec: Option<Spec>,
    status: Option<Status>,
    /// Of a list.
    items: Option<Vec<Resource>>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    reason: Option<String>,
    #[serde(alias = "note")]
    message: Option<String>,
    #[serde(alias = "regarding")]
    involved_object: Option<Metadata>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    labels: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    location: Option<String>,
    region: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    failure_message: Option<String>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    status: Option<String>,
    reason: Option<String>,
    message: Option<String>,
}

/// Something that a resource says went wrong.
#[derive(Debug)]
pub(super) struct Complaint {
    pub(super) text: String,
    /// The controller has given up, so this is a cause whether or not a rule knows it.
    pub(super) terminal: bool,
    /// Text to find its line by.
    pub(super) marker: String,
}

impl Resource {
    /// Every resource of a file, with lists taken apart.
    pub(super) fn read(text: &str) -> Result<Vec<Self>, String> {
        let documents: Vec<Self> = if text.trim_start().starts_with('{') {
            vec![serde_json::from_str(text).map_err(|error| error.to_string())?]
        } else {
            serde_saphyr::from_multiple(text)
                .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?
        };
        Ok(documents.into_iter().flat_map(|mut each| each.items.take().unwrap_or_else(|| vec![each])).collect())
    }

    pub(super) fn region(&self) -> Option<&str> {
        let spec = self.spec.as_ref()?;
        spec.location.as_deref().or(spec.region.as_deref()).filter(|region| !region.is_empty() && !region.contains('$'))
    }

    /// The names by which a test may know it.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let cluster = self.metadata.labels.as_ref().and_then(|labels| labels.get("cluster.x-k8s.io/cluster-name"));
        let involved = self.involved_object.as_ref().map(|object| &object.name);
        let names = [Some(&self.metadata.namespace), Some(&self.metadata.name), cluster, involved];
        names.into_iter().flatten().filter_map(Option::as_deref)
    }

    pub(super) fn complaints(&self) -> Vec<Complaint> {
        let passing = |reason: &Option<String>, message: &Option<String>| {
            let message = message.as_deref()?;
            let text = reason.as_ref().map_or(message.to_owned(), |reason| format!("{reason}: {message}"));
            // YAML wraps and escapes a long message, but its first words stand as they are.
            let marker = message.chars().take(30).take_while(|c| !matches!(c, '"' | '\'' | '\n')).collect();
            Some(Complaint { text, terminal: false, marker })
        };
        let status = self.status.iter();
        let failure =
            status.clone().filter_map(|status| status.failure_message.clone()).filter(|text| !text.trim().is_empty());
        let conditions = status.flat_map(|status| status.conditions.iter().flatten());
        let unmet = conditions.filter(|condition| condition.status.as_deref() != Some("True"));
        let event = passing(&self.reason, &self.message).filter(|_| self.event_type.as_deref() == Some("Warning"));
        failure
            .map(|text| Complaint { text, terminal: true, marker: "failureMessage".into() })
            .chain(unmet.filter_map(|condition| passing(&condition.reason, &condition.message)))
            .chain(event)
            .collect()
    }
}
