//! The places in which each language's test libraries take a limit.

use tree_sitter::Node;

use super::{
    Edit,
    document::{Document, Language, ancestors, children, descendants},
    duration::number,
};

pub(super) struct Wait<'t> {
    pub(super) value: Node<'t>,
    /// The seconds that a bare 1 stands for.
    pub(super) unit: f64,
    /// It limits a whole test, or all in a file or a class.
    pub(super) is_of_test: bool,
}

const NANOSECOND: f64 = 1e-9;
const MILLISECOND: f64 = 1e-3;

impl Wait<'_> {
    /// Whether it is set for all tests of a file, a class or a group that has this one.
    pub(super) fn governs(&self, test: Node<'_>) -> bool {
        let is_scope = |node: &Node<'_>| {
            matches!(
                node.kind(),
                "statement_block"
                    | "program"
                    | "module"
                    | "block"
                    | "decorated_definition"
                    | "class_declaration"
                    | "method_declaration"
            )
        };
        // The limit of another test is in that test's call, which is in the same block as ours.
        let of_another = ancestors(self.value).take_while(|node| !is_scope(node)).any(|node| {
            node.kind() == "arguments"
                && children(node).iter().any(|own| own.kind().contains("func"))
                && !node.byte_range().contains(&test.start_byte())
        });
        self.is_of_test
            && !of_another
            && ancestors(self.value).find(is_scope).is_some_and(|scope| scope.byte_range().contains(&test.start_byte()))
    }

    /// Whether it is a config's limit for tests, and not for assertions or a web server.
    pub(super) fn is_of_config(&self, config: &Document<'_>) -> bool {
        let keys =
            ancestors(self.value).filter_map(|node| node.child_by_field_name("key")).map(|key| config.text_of(key));
        matches!(Vec::from_iter(keys)[..], ["timeout"] | ["testTimeout", ..])
    }
}

impl Document<'_> {
    pub(super) fn waits_in<'t>(&'t self, scope: Node<'t>) -> Vec<Wait<'t>> {
        descendants(scope).filter_map(|node| self.wait_at(node)).collect()
    }

    fn wait_at<'t>(&self, node: Node<'t>) -> Option<Wait<'t>> {
        let wait = |value: &Node<'t>, unit, is_of_test| Some(Wait { value: *value, unit, is_of_test });
        let key = node.child_by_field_name("key").or(node.child_by_field_name("name")).map(|key| self.text_of(key));
        let value = node.child_by_field_name("value");
        let caller = || ancestors(node).take(3).find(|own| self.call(*own).is_some());
        let is_marker = |call: Node<'_>| {
            self.text_of(call).contains("mark.timeout(") && self.call(call).is_some_and(|(name, _)| name == "timeout")
        };
        match (self.language, node.kind(), key) {
            (Language::Python, "keyword_argument", Some("timeout")) => {
                return wait(&value?, 1.0, caller().is_some_and(is_marker));
            }
            (Language::Script, "pair", Some("timeout" | "testTimeout")) => {
                let is_of_test = |call| {
                    self.title_of(call).is_some()
                        || self.call(call).is_some_and(|(name, _)| matches!(name, "configure" | "setConfig"))
                };
                return wait(&value?, MILLISECOND, caller().is_some_and(is_of_test));
            }
            _ => {}
        }
        let (name, arguments) = self.call(node)?;
        let named = |wanted: &str| {
            let pair = arguments
                .iter()
                .find(|own| own.child_by_field_name("key").is_some_and(|key| self.text_of(key) == wanted));
            pair?.child_by_field_name("value")
        };
        match (self.language, name, &arguments[..]) {
            (Language::Go, "WithTimeout" | "Within" | "NodeTimeout" | "SpecTimeout", [.., limit]) => {
                wait(limit, NANOSECOND, false)
            }
            (Language::Go, "PollUntilContextTimeout", [_, _, limit, ..]) => wait(limit, NANOSECOND, false),
            (Language::Go, "Poll" | "PollImmediate", [_, limit, _]) => wait(limit, NANOSECOND, false),
            // Before its limit come what it polls, and perhaps an offset, a context or testify's `t`.
            (Language::Go, "Eventually" | "EventuallyWithOffset" | "EventuallyWithT", [first, ..]) => {
                let has_lead = name != "Eventually" || matches!(self.text_of(*first), "t" | "ctx" | "s.T()");
                wait(arguments.get(1 + usize::from(has_lead))?, NANOSECOND, false)
            }
            (Language::Python, "timeout", [limit, ..]) if is_marker(node) && limit.kind() != "keyword_argument" => {
                wait(limit, 1.0, true)
            }
            (Language::Script, "setTimeout", [limit]) => wait(limit, MILLISECOND, true),
            (Language::Script, _, [_, body, limit])
                if body.kind().contains("func") && limit.kind() != "object" && self.title_of(node).is_some() =>
            {
                wait(limit, MILLISECOND, true)
            }
            (Language::Java, "Timeout", [first, ..]) if node.kind() == "annotation" => {
                let unit = match named("unit").and_then(|unit| self.text_of(unit).rsplit('.').next()) {
                    None | Some("SECONDS") => 1.0,
                    Some("MILLISECONDS") => MILLISECOND,
                    Some("MINUTES") => 60.0,
                    Some("HOURS") => 3600.0,
                    Some(_) => return None,
                };
                wait(&named("value").unwrap_or(*first), unit, true)
            }
            (Language::Java, "Test", _) => wait(&named("timeout")?, MILLISECOND, true),
            _ => None,
        }
    }

    /// As in `e2eConfig.GetIntervals(specName, "wait-nodes")`, where there is one.
    pub(super) fn interval_in(&self, scope: Node<'_>) -> Option<String> {
        let calls = descendants(scope).filter_map(|node| self.call(node)).filter(|(name, _)| *name == "GetIntervals");
        let mut keys = Vec::from_iter(calls.filter_map(|(_, arguments)| self.string(*arguments.last()?)));
        keys.dedup();
        if let [only] = keys[..] { Some(only.into()) } else { None }
    }

    /// Gives a test that has no limit of its own this one. Its failure's `message` tells Playwright from Jest.
    pub(super) fn limit_for(&self, test: Node<'_>, message: &str, seconds: f64) -> Option<Edit> {
        let indent = |node: Node<'_>| {
            let line = self.text[..node.start_byte()].rsplit('\n').next().unwrap_or_default();
            let end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
            format!("{end}{}", &line[..line.len() - line.trim_start().len()])
        };
        let (start, milliseconds) = (test.start_byte(), number(seconds / MILLISECOND));
        let (at, text) = match self.language {
            Language::Python if self.text.lines().any(|line| line.trim_end() == "import pytest") => {
                (start, format!("@pytest.mark.timeout({}){}", number(seconds), indent(test)))
            }
            Language::Java if seconds.fract() == 0.0 => (start, format!("@Timeout({seconds}){}", indent(test))),
            Language::Script => {
                let body = *self.call(test)?.1.last().filter(|body| body.kind().contains("func"))?;
                let first = body
                    .child_by_field_name("body")
                    .filter(|block| block.kind() == "statement_block")
                    .and_then(|block| block.named_child(0));
                match message.contains("Test timeout of") {
                    true => (first?.start_byte(), format!("test.setTimeout({milliseconds});{}", indent(first?))),
                    false => (body.end_byte(), format!(", {milliseconds}")),
                }
            }
            _ => return None,
        };
        Some(Edit { file: self.path.into(), span: at..at, text })
    }
}
