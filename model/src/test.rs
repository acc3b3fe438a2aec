use crate::Id;

/// What a row of a report stands for. The numbers are stored: never change one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, strum::FromRepr)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum TestKind {
    #[default]
    Test = 0,
    /// The setup or cleanup of a class or a file, which is reported only when it fails.
    Hook = 1,
    /// A step of the job, reported like a test.
    Step = 2,
    /// The step that installs what is tested. No test runs after it fails.
    InstallStep = 3,
    /// The step that runs the tests, which fails whenever one of them does.
    TestStep = 4,
}

/// Joins a test's past, under a path that it no longer has, to its present.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RenamedTest {
    pub project: String,
    /// Each is a [`Test::path`].
    pub from: [String; 4],
    pub to: [String; 4],
}

/// A test, under the path that stays the same from run to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Test {
    suite: String,
    classname: String,
    name: String,
    variant: String,
    kind: TestKind,
    fingerprint: Id,
    former_fingerprint: Option<Id>,
}

impl Test {
    pub fn new(suite: impl Into<String>, classname: impl Into<String>, name: impl Into<String>) -> Self {
        let (suite, classname, name) = (suite.into(), classname.into(), name.into());
        let (variant, kind) = Default::default();
        Self { suite, classname, name, variant, kind, fingerprint: Id::default(), former_fingerprint: None }.sealed()
    }

    /// The same test as one browser or one target framework runs it, which is a test of its own.
    pub fn with_variant(self, variant: impl Into<String>) -> Self {
        Self { variant: variant.into(), ..self }.sealed()
    }

    /// Its suite, class name, name and variant.
    pub fn path(&self) -> [String; 4] {
        [&self.suite, &self.classname, &self.name, &self.variant].map(Clone::clone)
    }

    pub fn at([suite, classname, name, variant]: [String; 4]) -> Self {
        Self::new(suite, classname, name).with_variant(variant)
    }

    pub fn with_kind(self, kind: TestKind) -> Self {
        Self { kind, ..self }
    }

    /// Notes the identity that it had in databases of format 2, which knew no paths and no dialects.
    pub fn formerly(self, former: &Self) -> Self {
        Self { former_fingerprint: Some(former.fingerprint).filter(|former| *former != self.fingerprint), ..self }
    }

    fn sealed(self) -> Self {
        // Ginkgo and Go repeat the suite as the class name, and TestGrid has no class name: it is one test.
        let class = if self.classname == self.suite { "" } else { &self.classname };
        let variant = Some(self.variant.as_str()).filter(|variant| !variant.is_empty());
        Self { fingerprint: Id::of([self.suite.as_str(), class, &self.name].into_iter().chain(variant)), ..self }
    }

    /// With the suites around it, as in `Cart > when empty`.
    pub fn suite(&self) -> &str {
        &self.suite
    }

    pub fn classname(&self) -> &str {
        &self.classname
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn variant(&self) -> Option<&str> {
        Some(self.variant.as_str()).filter(|variant| !variant.is_empty())
    }

    pub fn kind(&self) -> TestKind {
        self.kind
    }

    /// What a sentence calls it: its name with its variant. Hooks are all named alike, so their class tells them apart.
    pub fn title(&self) -> String {
        let owner = Some(self.suite.as_str()).filter(|suite| self.kind == TestKind::Hook && !self.name.contains(suite));
        match self.variant().or(owner) {
            Some(more) => format!("{} ({more})", self.name).trim_start().into(),
            None => self.name.clone(),
        }
    }

    /// Equal for the same test, within a repository.
    pub fn fingerprint(&self) -> Id {
        self.fingerprint
    }

    pub(crate) fn former_fingerprint(&self) -> Option<Id> {
        self.former_fingerprint
    }

    /// Its id in reports and links, in the project's first repository.
    pub fn id_in(&self, project: &str) -> Id {
        id_in(project, self.fingerprint)
    }

    /// See [`Self::formerly`]. None where its identity has not changed.
    pub fn former_id_in(&self, project: &str) -> Option<Id> {
        self.former_fingerprint.map(|former| id_in(project, former))
    }
}

fn id_in(project: &str, fingerprint: Id) -> Id {
    Id::of([project.as_bytes(), &fingerprint.to_bits().to_le_bytes()])
}
