//! Reads each project's CODEOWNERS file. It blocks.

use std::{collections::BTreeSet, fs, path::PathBuf};

use analysis::triage::{CodeOwners, Owners, Ownership};

/// Where GitHub looks, in its order, and then GitLab.
const PLACES: [&str; 4] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];

pub struct OwnerFiles {
    pub config: Ownership,
    /// That of the config.
    pub folder: PathBuf,
    /// The config's own, which the file beside it is for. So is a database's only project.
    pub project: String,
}

impl OwnerFiles {
    pub(super) fn read(&self, projects: BTreeSet<&String>, is_only_project: bool) -> Owners<'_> {
        let read = |project: &String| {
            let bytes = match self.config.codeowners.get(project).map(|file| self.folder.join(file)) {
                Some(file) => fs::read(&file)
                    .inspect_err(|error| tracing::warn!(%error, "cannot read {}, which [owners] names", file.display()))
                    .ok(),
                None if is_only_project || *project == self.project => {
                    PLACES.iter().find_map(|place| fs::read(self.folder.join(place)).ok())
                }
                None => None,
            };
            Some((project.clone(), CodeOwners::parse(&String::from_utf8_lossy(&bytes?))))
        };
        Owners { config: &self.config, files: projects.into_iter().filter_map(read).collect() }
    }
}
