//! A team's rule is tried before it is believed.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{reading::Reading, rule::Rule, rule_set::RuleSet};
use crate::normalize::pattern::Pattern;

impl Rule {
    /// Compiles the rule and runs its examples.
    fn check(self) -> Result<CheckedRule, String> {
        let invalid = |reason: String| format!("rule {:?}: {reason}", self.name);
        if self.codes.is_empty() && self.patterns.is_empty() {
            return Err(invalid("it needs `codes` or `patterns`".into()));
        }
        if self.codes.iter().any(|code| code.trim().is_empty()) {
            return Err(invalid("one of its `codes` is empty".into()));
        }
        for source in self.patterns.iter().chain(&self.unless) {
            Pattern::checked(source).map_err(invalid)?;
            Pattern::checked(&format!("(?i){source}")).map_err(invalid)?;
        }
        let alone = RuleSet::new(vec![self.clone()]);
        let missed = |example: &&String| alone.search(&Reading::of(example)).best(|_| true).is_none();
        match self.examples.iter().find(missed) {
            Some(example) => Err(invalid(format!("it does not match its example {example:?}"))),
            None => Ok(CheckedRule(self)),
        }
    }
}

/// A rule whose patterns compile and whose examples match.
#[derive(Clone, Debug)]
pub(in crate::normalize) struct CheckedRule(pub(super) Rule);

impl<'de> Deserialize<'de> for CheckedRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An error gets the line of this rule, and not that of the list, only if it arises inside a visitor.
        struct Table;
        impl<'de> Visitor<'de> for Table {
            type Value = CheckedRule;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a rule")
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<CheckedRule, A::Error> {
                Rule::deserialize(MapAccessDeserializer::new(table))?.check().map_err(A::Error::custom)
            }
        }
        deserializer.deserialize_map(Table)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::normalize::Normalizer;

    #[test]
    fn every_built_in_rule_compiles_and_decides_its_examples() {
        let (mut names, normalizer) = (HashSet::new(), Normalizer::default());
        for rule in Rule::built_in() {
            assert!(names.insert(rule.name.clone()) && rule.priority < 100 && !rule.examples.is_empty(), "{rule:?}");
            rule.clone().check().unwrap();
            for example in &rule.examples {
                let text = if rule.refines.is_some() { format!("{example}: timed out") } else { example.clone() };
                assert_eq!(
                    normalizer.classify(&text).category,
                    rule.category,
                    "{text}: {:#?}",
                    normalizer.explain(&text)
                );
            }
        }
    }
}
