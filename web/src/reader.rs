//! Who is looking at a page, what they have just sent, and how they would run a command.

use std::collections::BTreeSet;

/// None stands for every project.
type Projects = Option<BTreeSet<String>>;

#[derive(Debug)]
pub struct Reader {
    pub name: Option<String>,
    pub has_session: bool,
    pub sees_every_project: bool,
    pub triages: Projects,
    pub administers: Projects,
}

/// A form that was sent to this page, and the answer to it.
#[derive(Clone, Debug, Default)]
pub struct Submitted {
    pub fields: Vec<(String, String)>,
    pub refusal: Option<String>,
    pub warnings: Vec<String>,
}

/// What makes a copied command reach this server's data from any folder.
#[derive(Clone, Debug)]
pub enum Terminal {
    /// The reader is on the server's machine. The paths are absolute.
    Beside {
        database: String,
        config: Option<String>,
        checkout: String,
    },
    Elsewhere {
        url: String,
    },
}

impl Default for Reader {
    fn default() -> Self {
        let none = Some(BTreeSet::new());
        Self { name: None, has_session: false, sees_every_project: true, triages: none.clone(), administers: none }
    }
}

impl Default for Terminal {
    fn default() -> Self {
        Self::Elsewhere { url: String::new() }
    }
}

impl Reader {
    pub(crate) fn may_triage(&self, project: &str) -> bool {
        self.triages.as_ref().is_none_or(|projects| projects.contains(project))
    }

    pub(crate) fn may_administer(&self, project: &str) -> bool {
        self.administers.as_ref().is_none_or(|projects| projects.contains(project))
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.administers.as_ref().is_none_or(|projects| !projects.is_empty())
    }

    pub(crate) fn is(&self, name: &Option<String>) -> bool {
        name.is_some() && *name == self.name
    }
}

impl Submitted {
    pub(crate) fn field(&self, name: &str) -> &str {
        self.fields.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }
}

impl Terminal {
    /// `arguments` are quoted already.
    pub(crate) fn command(&self, arguments: &str) -> String {
        match self {
            Self::Beside { database, config, .. } => {
                let config = config.as_ref().map_or(String::new(), |config| format!(" --config {}", quoted(config)));
                format!("flakescope {arguments} --db {}{config}", quoted(database))
            }
            Self::Elsewhere { url } => format!("FLAKESCOPE_URL={} flakescope {arguments}", quoted(url)),
        }
    }

    pub(crate) fn git_apply(&self) -> String {
        match self {
            Self::Beside { checkout, .. } => format!("git -C {} apply", quoted(checkout)),
            Self::Elsewhere { .. } => "git apply".into(),
        }
    }

    pub(crate) fn is_beside(&self) -> bool {
        matches!(self, Self::Beside { .. })
    }
}

/// As one word for a shell.
pub(crate) fn quoted(text: &str) -> String {
    shlex::try_quote(&text.replace(char::is_control, " ")).unwrap_or_default().into()
}
