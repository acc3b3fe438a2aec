//! Who is asking, and what they may do.

mod sessions;
mod tokens;

use std::{collections::BTreeSet, sync::Arc};

use analysis::triage::is_same_name;
use aws_lc_rs::digest;
use model::Secret;
use serde::{Deserialize, Serialize};

pub use self::{
    sessions::{Person, Session},
    tokens::{NewToken, Token, TokenRequest},
};
use crate::{Database, Error, Result};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// May upload runs, and read nothing.
    Uploader,
    Viewer,
    Triager,
    Admin,
}

/// One `[[serve.roles]]` entry.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// `"viewer"`, `"triager"` or `"admin"`. Required.
    pub role: Role,
    /// The projects in which it holds. By default it holds in all.
    projects: Option<Vec<String>>,
    /// The people who have it. `"*"` is everyone who has signed in.
    #[serde(default)]
    users: Vec<String>,
    /// The groups whose members have it.
    #[serde(default)]
    groups: Vec<String>,
    /// With `true`, visitors who have not signed in have it too.
    #[serde(default)]
    everyone: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// None for someone who has not said who they are.
    pub name: Option<String>,
    pub groups: Vec<String>,
    /// Each in one project, or in all.
    roles: Vec<(Role, Option<String>)>,
}

/// Sessions and named tokens, which all replicas share.
pub struct Credentials(pub Arc<Database>);

impl Role {
    fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self, other) == (Self::Triager, Self::Viewer)
    }
}

impl Grant {
    /// Whether it lets someone with no name write, or applies to nobody.
    pub fn mistake(&self) -> Option<&'static str> {
        match self.everyone {
            true => (self.role != Role::Viewer).then_some("`everyone` goes only with role = \"viewer\""),
            false => {
                (self.users.is_empty() && self.groups.is_empty()).then_some("give it `users`, `groups` or `everyone`")
            }
        }
    }
}

impl Caller {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Whoever can open the database may do everything.
    pub fn at_the_database() -> Self {
        let user = ["FLAKESCOPE_USER", "USER", "LOGNAME"].into_iter().find_map(remote::variable);
        Self::named(user.as_deref().map_or("local user".into(), model::text::one_line)).with(Role::Admin, None)
    }

    pub fn with(mut self, role: Role, project: Option<&str>) -> Self {
        self.roles.push((role, project.map(Into::into)));
        self
    }

    /// With the roles that the config gives to a person, or with none to everyone.
    pub fn granted(person: Option<Person>, grants: &[Grant]) -> Self {
        let (name, groups) = person.map(|Person { name, groups }| (name, groups)).unzip();
        let (groups, mut roles) = (groups.unwrap_or_default(), Vec::new());
        for Grant { role, projects, users, groups: listed, everyone } in grants {
            let is_user = name.iter().any(|name| users.iter().any(|user| user == "*" || is_same_name(user, name)));
            if *everyone || is_user || listed.iter().any(|group| groups.iter().any(|own| is_same_name(group, own))) {
                match projects {
                    None => roles.push((*role, None)),
                    Some(projects) => roles.extend(projects.iter().map(|project| (*role, Some(project.clone())))),
                }
            }
        }
        Self { name, groups, roles }
    }

    pub fn only_reading(mut self) -> Self {
        self.roles.retain(|(role, _)| role.includes(Role::Viewer));
        self.roles.iter_mut().for_each(|(role, _)| *role = Role::Viewer);
        self
    }

    /// In one project, or with none in all.
    pub fn has(&self, role: Role, project: Option<&str>) -> bool {
        self.roles.iter().any(|(own, only)| own.includes(role) && (only.is_none() || only.as_deref() == project))
    }

    pub fn has_anywhere(&self, role: Role) -> bool {
        self.roles.iter().any(|(own, _)| own.includes(role))
    }

    pub fn need(&self, role: Role, project: Option<&str>) -> Result<()> {
        let place = project.map_or("every project".into(), |project| format!("the project {project}"));
        let who = self.name.as_deref().unwrap_or("someone who has not signed in");
        let refusal = || Error::Forbidden(format!("That takes the role {role} in {place}, which {who} does not have."));
        self.has(role, project).then_some(()).ok_or_else(refusal)
    }

    /// The projects in which they have a role. None where that is all of them.
    pub fn projects(&self, role: Role) -> Option<BTreeSet<String>> {
        self.roles.iter().filter(|(own, _)| own.includes(role)).map(|(_, project)| project.clone()).collect()
    }

    /// Their name and their groups.
    pub fn names(&self) -> Vec<String> {
        self.name.iter().chain(&self.groups).cloned().collect()
    }
}

/// 256 random bits.
pub fn new_secret() -> Secret {
    Secret::new(hex::encode(rand::random::<[u8; 32]>()))
}

/// The secrets are random, so no guess could be checked against it and it needs no salt.
fn digest_of(secret: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, secret.as_bytes()))
}
