//! A parsed source file, and where a test or a line is in it.

use std::iter::successors;

use model::Test;
use tree_sitter::{Node, Parser, Point, Tree};

use crate::patch::Files;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Go,
    Python,
    /// JavaScript and TypeScript.
    Script,
    Java,
}

pub(super) struct Document<'f> {
    pub(super) path: &'f str,
    pub(super) language: Language,
    pub(super) text: &'f str,
    tree: Tree,
}

impl Language {
    pub(super) fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "go" => Some(Self::Go),
            "py" => Some(Self::Python),
            "js" | "jsx" | "cjs" | "mjs" | "ts" | "tsx" | "cts" | "mts" => Some(Self::Script),
            "java" => Some(Self::Java),
            _ => None,
        }
    }
}

/// It and all that is in it, in the order of the text.
pub(super) fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut waiting = vec![node];
    std::iter::from_fn(move || waiting.pop().inspect(|node| waiting.extend(children(*node).into_iter().rev())))
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.kind().contains("comment")).collect()
}

pub(super) fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    successors(node.parent(), Node::parent)
}

impl<'f> Document<'f> {
    pub(super) fn parse(path: &'f str, text: &'f str) -> Option<Self> {
        let (language, mut parser) = (Language::of(path)?, Parser::new());
        let grammar = match language {
            Language::Go => tree_sitter_go::LANGUAGE,
            Language::Python => tree_sitter_python::LANGUAGE,
            Language::Script => tree_sitter_typescript::LANGUAGE_TSX,
            Language::Java => tree_sitter_java::LANGUAGE,
        };
        parser.set_language(&grammar.into()).ok()?;
        Some(Self { path, language, text, tree: parser.parse(text, None)? })
    }

    pub(super) fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub(super) fn text_of(&self, node: Node<'_>) -> &'f str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// What a string holds.
    pub(super) fn string(&self, node: Node<'_>) -> Option<&'f str> {
        node.kind().contains("string").then(|| self.text_of(node).trim_matches(['"', '\'', '`']))
    }

    /// The name of what is called, without what stands before its last dot, and the arguments.
    pub(super) fn call<'t>(&self, node: Node<'t>) -> Option<(&'f str, Vec<Node<'t>>)> {
        let arguments = node.child_by_field_name("arguments")?;
        let callee = node.child_by_field_name("function").or(node.child_by_field_name("name"))?;
        Some((self.text_of(callee).rsplit('.').next()?.trim(), children(arguments)))
    }

    /// The other files of its Go package, which share their names with it.
    pub(super) fn package_in(&self, files: &'f Files) -> Vec<Self> {
        let folder = |path: &'f str| path.rsplit_once('/').map(|(folder, _)| folder);
        let is_sibling = |path: &'f str| {
            self.language == Language::Go
                && path.ends_with(".go")
                && path != self.path
                && folder(path) == folder(self.path)
        };
        files.iter().filter(|(path, _)| is_sibling(path)).filter_map(|(path, text)| Self::parse(path, text)).collect()
    }

    /// The smallest that has this line, which counts from 1.
    pub(super) fn statement_at(&self, line: usize) -> Option<Node<'_>> {
        let row = line.checked_sub(1)?;
        let text = self.text.lines().nth(row)?;
        let point = Point::new(row, text.len() - text.trim_start().len());
        let is_statement =
            |node: &Node<'_>| node.kind().ends_with("_statement") || node.kind().ends_with("_declaration");
        ancestors(self.root().descendant_for_point_range(point, point)?).find(is_statement)
    }

    pub(super) fn function_around<'t>(&self, node: Node<'t>) -> Option<Node<'t>> {
        ancestors(node)
            .find(|node| matches!(node.kind(), "func_literal" | "function_declaration" | "method_declaration"))
    }

    /// The call that declares a test by its title, with the titles of those around it.
    pub(super) fn title_of(&self, node: Node<'_>) -> Option<&'f str> {
        let (_, arguments) = self.call(node)?;
        let has_body = arguments.iter().any(|own| own.kind().contains("func"));
        self.string(*arguments.first()?).filter(|_| has_body)
    }

    /// None where two could be meant.
    pub(super) fn definition_of(&self, test: &Test) -> Option<Node<'_>> {
        let words =
            |text: &str| Vec::from_iter(text.split_whitespace().filter(|word| !matches!(*word, ">" | "›"))).join(" ");
        let (name, function) = (words(test.name()), test.name().split(['[', '(', '/']).next()?);
        let name_of = |node: Node<'_>| node.child_by_field_name("name").map(|name| self.text_of(name));
        let is_it = |node: &Node<'_>| match node.kind() {
            "function_definition" | "function_declaration" | "method_declaration" => {
                let class = ancestors(*node)
                    .find(|own| own.kind().starts_with("class_") && own.kind() != "class_body")
                    .and_then(name_of);
                let named =
                    test.classname().rsplit(['.', '$']).next().filter(|last| last.starts_with(char::is_uppercase));
                name_of(*node) == Some(function) && (self.language == Language::Go || class == named)
            }
            _ => self.title_of(*node).is_some_and(|_| {
                let mut titles =
                    Vec::from_iter([*node].into_iter().chain(ancestors(*node)).filter_map(|own| self.title_of(own)));
                titles.reverse();
                // A shared spec is declared apart from the containers that run it.
                name == words(&titles.join(" ")) || name.ends_with(&format!(" {}", words(&titles.join(" "))))
            }),
        };
        let [only] = Vec::from_iter(descendants(self.root()).filter(is_it))[..] else { return None };
        only.parent().filter(|parent| parent.kind() == "decorated_definition").or(Some(only))
    }
}
