//! Brings the formats of one runner to one path. That is the path of its JUnit report, where the others can give it.

use model::{Id, Test};

use super::dialect::{Dialect, Naming};
use crate::{Case, Suite, formats::pytest_address};

/// What the cases of one suite have in common, beyond what each says.
#[derive(Debug)]
pub(in crate::normalize) struct Scope {
    pub(in crate::normalize) dialect: &'static Dialect,
    /// Equal for scopes that give equal cases the same path.
    pub(super) key: Id,
    outer: String,
    file: String,
    host: String,
    /// Of the first test in this file, which is what jest-junit names the suite after.
    first_describe: String,
}

impl Default for Scope {
    fn default() -> Self {
        let (key, outer, file, host, first_describe) = Default::default();
        Self { dialect: Dialect::unknown(), key, outer, file, host, first_describe }
    }
}

impl Scope {
    pub(in crate::normalize) fn enter(&mut self, suite: &Suite<'_>) {
        let (dialect, file) = (Dialect::of(suite), within_project(suite.file));
        let is = |namings: &[Naming]| namings.contains(&dialect.naming);
        if !is(&[Naming::Jest]) {
            self.first_describe.clear();
        } else if file != self.file {
            self.first_describe = suite.name.split(" > ").nth(1).unwrap_or("undefined").into();
        }
        // Cypress names the file only on its first suite.
        if !(is(&[Naming::Mocha]) && file.is_empty()) {
            self.file = file;
        }
        // For other runners it is a machine, which is another in every run.
        self.host = if is(&[Naming::Playwright, Naming::Framework]) { suite.host.into() } else { String::new() };
        self.outer = suite.outer.into();
        self.speak(dialect);
    }

    /// Some runners are known only by a property, which follows the start of their suite.
    pub(in crate::normalize) fn property(&mut self, key: &str) {
        Dialect::with_property(key).inspect(|dialect| self.speak(dialect));
    }

    fn speak(&mut self, dialect: &'static Dialect) {
        self.dialect = dialect;
        self.key = Id::of([&dialect.name, &self.outer, &self.file, &self.host, &self.first_describe]);
    }

    pub(super) fn path_of(&self, case: &Case) -> Test {
        let (suite, class, name) = (&*case.suite, &*case.classname, case.name.as_str());
        let has_file = !self.file.is_empty();
        match self.dialect.naming {
            Naming::Pytest if name.contains(".py::") && class.is_empty() => {
                let (class, name) = pytest_address(name);
                Test::new("pytest", class, name)
            }
            // go-junit-report's first version has only the last word of the package as the class.
            Naming::Go if suite.rsplit('/').next() == Some(class) => Test::new(suite, suite, name),
            Naming::Jest if has_file && class.is_empty() => Test::new(&self.first_describe, name, name),
            Naming::Vitest if has_file && class.is_empty() => Test::new(&self.file, &self.file, name),
            // Its CTRF has only the file and the full title. Its JUnit can have the title as either name.
            Naming::Mocha => Test::new(&self.file, "", if class.ends_with(name) { class } else { name }),
            Naming::Playwright if self.host.is_empty() => playwright_path(case),
            Naming::Playwright => {
                let name = name.strip_prefix(&format!("[{}] ", self.host)).unwrap_or(name);
                Test::new(suite, class, name).with_variant(&self.host)
            }
            Naming::Framework => Test::new(suite, class, name).with_variant(&self.host),
            naming if naming == Naming::Innermost || self.outer.is_empty() => Test::new(suite, class, name),
            _ => Test::new(format!("{} > {suite}", self.outer), class, name),
        }
    }
}

/// From CTRF, whose suite is `PROJECT > FILE > DESCRIBE…`.
fn playwright_path(case: &Case) -> Test {
    let parts: Vec<&str> = case.suite.split(" > ").map(|part| part.trim_start_matches("> ")).collect();
    let is_file = |part: &&str| part.rsplit_once('.').is_some_and(|(_, end)| end.contains("js") || end.contains("ts"));
    let Some(at) = parts.iter().position(is_file) else {
        return Test::new(&*case.suite, &*case.classname, &case.name);
    };
    let name = [&parts[at + 1..], &[&case.name]].concat().join(" › ");
    Test::new(parts[at], parts[at], name).with_variant(parts[..at].concat())
}

/// No report says where its project starts, so an absolute path is cut before the folders that projects keep tests in.
fn within_project(file: &str) -> String {
    let path = file.replace('\\', "/");
    if !(path.starts_with('/') || path.get(1..3) == Some(":/")) {
        return path.trim_start_matches("./").into();
    }
    let parts: Vec<&str> = path.split('/').collect();
    let is_usual =
        |part: &&str| matches!(*part, "src" | "lib" | "test" | "tests" | "__tests__" | "spec" | "e2e" | "cypress");
    let start = match parts.iter().rposition(is_usual) {
        Some(last) => last - parts[..last].iter().rev().take_while(|part| is_usual(part)).count(),
        None => parts.len() - 1,
    };
    parts[start..].join("/")
}
