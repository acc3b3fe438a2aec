//! What is kept of a failure for whoever fixes it.

use model::Evidence;

use crate::{CaseDetail, normalize::Normalizer};

const TRACE_BYTES: usize = 4000;
const OUTPUT_BYTES: usize = 2000;
const PROPERTY_BYTES: usize = 200;
const MOST_PROPERTIES: usize = 16;

impl Normalizer {
    /// `message` is what is stored already, and `seeds` are properties of the test's suite.
    pub(super) fn evidence(
        &self,
        case: &CaseDetail,
        message: &str,
        seeds: &[(String, String)],
    ) -> Option<Box<Evidence>> {
        let mut evidence = Evidence {
            error_type: case.error_type.clone(),
            trace: Some(self.redactor.clean(&case.trace, TRACE_BYTES)).filter(|trace| !message.contains(trace)),
            // A cut can part a secret from its label, so the final one comes after redaction.
            output: Some(last_lines(&case.output, 4 * OUTPUT_BYTES).into()),
            properties: seeds.iter().chain(&case.properties).take(MOST_PROPERTIES).cloned().collect(),
            ..Evidence::default()
        };
        self.redact_evidence(&mut evidence);
        (evidence != Evidence::default()).then(|| Box::new(evidence))
    }

    pub(in crate::normalize) fn redact_evidence(&self, evidence: &mut Evidence) {
        let clean =
            |text: &Option<String>, max| Some(self.redactor.clean(text.as_ref()?, max)).filter(|text| !text.is_empty());
        evidence.error_type = clean(&evidence.error_type, PROPERTY_BYTES);
        evidence.trace = clean(&evidence.trace, TRACE_BYTES);
        evidence.output = clean(&evidence.output, 8 * OUTPUT_BYTES).map(|text| last_lines(&text, OUTPUT_BYTES).into());
        evidence.log.iter_mut().for_each(|log| log.excerpt = self.redactor.clean(&log.excerpt, TRACE_BYTES));
        // The key may be all that shows its value to be a secret.
        let property = |(key, value): (&String, &String)| {
            let pair = self.redactor.clean(&format!("{key}=\"{value}\""), 2 * PROPERTY_BYTES);
            let (key, value) = pair.split_once("=\"")?;
            Some((key.to_owned(), value.strip_suffix('"').unwrap_or(value).to_owned()))
        };
        evidence.properties = evidence.properties.iter().filter_map(property).collect();
        evidence.circumstances = evidence.circumstances.iter().filter_map(property).collect();
    }
}

/// At most `max` bytes, from the start of a line where there is one.
fn last_lines(text: &str, max: usize) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(max))..];
    end.split_once('\n').filter(|_| end.len() < text.len()).map_or(end, |(_, whole_lines)| whole_lines)
}
