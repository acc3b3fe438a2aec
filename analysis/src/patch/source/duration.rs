//! What an expression comes to, and how to write another duration in its manner.

use tree_sitter::Node;

use super::{
    Edit,
    document::{Document, Language, ancestors, children, descendants},
    waits::Wait,
};
use crate::patch::edit;

const GO_UNITS: [(&str, f64); 4] =
    [("time.Hour", 3600e9), ("time.Minute", 60e9), ("time.Second", 1e9), ("time.Millisecond", 1e6)];
/// How many names and operators an expression may go through, which also ends a circle of definitions.
const DEPTH: usize = 8;

/// The expression that a wait's limit is written in.
pub(super) struct Written<'t> {
    document: &'t Document<'t>,
    node: Node<'t>,
    pub(super) seconds: f64,
    /// The name by which the wait refers to it.
    pub(super) constant: Option<&'t str>,
}

/// A document, and those that share their names with it.
#[derive(Clone, Copy)]
struct Package<'t>(&'t Document<'t>, &'t [Document<'t>]);

/// Without what floating point adds.
pub(super) fn number(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

fn literal(text: &str) -> Option<f64> {
    text.starts_with(|c: char| c.is_ascii_digit())
        .then(|| text.replace('_', "").trim_end_matches(['L', 'l']).parse().ok())?
}

impl<'t> Package<'t> {
    /// The value that a name is given once, in the nearest scope that has it.
    fn definition(self, document: &'t Document<'t>, name: Node<'t>) -> Option<(&'t Document<'t>, Node<'t>)> {
        let wanted = document.text_of(name);
        let given = |own: &'t Document<'t>| {
            let values = descendants(own.root()).filter_map(move |node| {
                let left = node
                    .child_by_field_name("name")
                    .or(node.child_by_field_name("left"))
                    .filter(|left| own.text_of(*left) == wanted)?;
                let is_definition =
                    ["spec", "declarat", "assignment", "parameter"].iter().any(|kind| node.kind().contains(kind));
                let value = node.child_by_field_name("value").or(node.child_by_field_name("right"));
                let scope = ancestors(left).find(|own| {
                    own.kind().contains("func") || own.kind().contains("method") || own.kind().contains("class_")
                });
                is_definition.then_some((own, scope, value.filter(|_| !node.kind().contains("parameter"))))
            });
            values.filter(move |(_, scope, _)| {
                scope.is_none_or(|scope| own.path == document.path && scope.byte_range().contains(&name.start_byte()))
            })
        };
        let all = Vec::from_iter([self.0].into_iter().chain(self.1).flat_map(given));
        let nearest = all.iter().map(|(_, scope, _)| scope.map(|scope| scope.start_byte())).max()?;
        let [(own, _, value)] = Vec::from_iter(
            all.into_iter().filter(|(_, scope, _)| scope.map(|scope| scope.start_byte()) == nearest),
        )[..] else {
            return None;
        };
        // A parameter of that name, in a language that gives it no node of its own, hides a constant.
        let hides = |outer: Node<'_>| {
            outer
                .child_by_field_name("parameters")
                .is_some_and(|all| descendants(all).any(|own| document.text_of(own) == wanted))
        };
        let value = value.filter(|_| !ancestors(name).any(hides))?;
        Some((own, if value.kind() == "expression_list" { value.named_child(0)? } else { value }))
    }

    fn value(self, document: &'t Document<'t>, node: Node<'t>, depth: usize) -> Option<f64> {
        let (text, depth) = (document.text_of(node), depth.checked_sub(1)?);
        let of_field = |name| self.value(document, node.child_by_field_name(name)?, depth);
        let of_unit = GO_UNITS.iter().find(|(name, _)| *name == text).map(|(_, nanoseconds)| *nanoseconds);
        match node.kind() {
            "identifier" => self.definition(document, node).and_then(|(own, value)| self.value(own, value, depth)),
            "parenthesized_expression" => self.value(document, *children(node).first()?, depth),
            "binary_expression" | "binary_operator" => match document.text_of(node.child_by_field_name("operator")?) {
                "*" => Some(of_field("left")? * of_field("right")?),
                "+" => Some(of_field("left")? + of_field("right")?),
                _ => None,
            },
            "call_expression" if text.starts_with("time.Duration(") => {
                self.value(document, *document.call(node)?.1.first()?, depth)
            }
            // Gomega takes "10m" too.
            "interpreted_string_literal" => Some(edit::seconds(document.string(node)?, None)? * 1e9),
            _ => of_unit.or_else(|| literal(text)),
        }
    }
}

impl<'t> Written<'t> {
    pub(super) fn of(document: &'t Document<'t>, siblings: &'t [Document<'t>], wait: &Wait<'t>) -> Option<Self> {
        let package = Package(document, siblings);
        let value = package.value(document, wait.value, DEPTH)?;
        // To Gomega a bare number is seconds.
        let is_bare = document.language == Language::Go && value < 1e6;
        let seconds = number(if is_bare { value } else { value * wait.unit });
        let constant = (wait.value.kind() == "identifier").then(|| document.text_of(wait.value));
        let (document, node) =
            if constant.is_some() { package.definition(document, wait.value)? } else { (document, wait.value) };
        Some(Self { document, node, seconds, constant })
    }

    /// It changes one number where that gives the very value, and otherwise all of the expression.
    pub(super) fn rewritten(&self, wait: &Wait<'_>, seconds: f64) -> Edit {
        let Self { document, node, .. } = *self;
        let (text, file) = (document.text_of(node), document.path.to_owned());
        if let Some(old) = document.string(node) {
            return Edit {
                file,
                span: node.byte_range(),
                text: text.replace(old, &edit::written_like(old, None, seconds)),
            };
        }
        let first = descendants(node)
            .filter(|own| own.named_child_count() == 0)
            .find_map(|own| Some((own, literal(document.text_of(own))?)));
        let is_product = !text.contains('+');
        match first.map(|(own, old)| (own, number(old * seconds / self.seconds))) {
            Some((own, new)) if is_product && (new.fract() == 0.0 || document.language == Language::Python) => {
                Edit { file, span: own.byte_range(), text: in_style_of(document.text_of(own), new) }
            }
            _ => self.anew(document, node, wait, seconds),
        }
    }

    /// A value for this wait alone, where it now names the constant.
    pub(super) fn in_place_of(&self, document: &Document<'_>, wait: &Wait<'_>, seconds: f64) -> Edit {
        self.anew(document, wait.value, wait, seconds)
    }

    fn anew(&self, document: &Document<'_>, node: Node<'_>, wait: &Wait<'_>, seconds: f64) -> Edit {
        let amount = |unit: f64| Some(number(seconds / unit)).filter(|amount| amount.fract() == 0.0);
        let edit = |node: Node<'_>, text| Edit { file: document.path.into(), span: node.byte_range(), text };
        match document.language {
            Language::Go if document.text.contains("\"time\"") || document.text.contains("time.") => {
                let (name, amount) = GO_UNITS
                    .iter()
                    .find_map(|(name, nanoseconds)| Some((*name, amount(nanoseconds / 1e9)?)))
                    .unwrap_or(("time.Nanosecond", (seconds * 1e9).round()));
                edit(node, format!("{amount} * {name}"))
            }
            // It would not compile with a package that it does not import.
            Language::Go => edit(
                node,
                format!("({}) / {} * {}", document.text_of(node), number(self.seconds * 1e3), number(seconds * 1e3)),
            ),
            Language::Java
                if amount(wait.unit).is_none()
                    && let Some(all) = ancestors(wait.value).find(|own| own.kind() == "annotation_argument_list") =>
            {
                edit(
                    all,
                    format!("(value = {}, unit = java.util.concurrent.TimeUnit.MILLISECONDS)", number(seconds * 1e3)),
                )
            }
            _ => edit(node, number(seconds / wait.unit).to_string()),
        }
    }
}

/// With underscores between the thousands where the old one has them.
fn in_style_of(old: &str, new: f64) -> String {
    let digits = new.to_string();
    if !old.contains('_') || new.fract() != 0.0 {
        return digits + if old.ends_with(".0") && new.fract() == 0.0 { ".0" } else { "" };
    }
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join("_")
}
