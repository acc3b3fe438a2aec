//! Advice as a patch to the files of a checkout. All of it blocks.

use std::{fs, path::PathBuf, process::Command};

use analysis::{
    Advice,
    patch::{self, Patch, Setting},
};

/// Bounds on the search of a checkout for settings to suggest.
const MAX_SEARCHED_FILES: usize = 5000;
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Patches {
    pub folder: PathBuf,
    pub settings: Vec<Setting>,
}

impl Patches {
    /// From the files that the settings name. It respects all of the `standing` advice.
    pub fn make(&self, chosen: &[&Advice], standing: &[Advice]) -> Patch {
        self.make_with(chosen, standing, Vec::new())
    }

    /// As [`Self::make`], and where the folder is a Git checkout it also searches that for settings to suggest.
    pub fn make_and_suggest(&self, chosen: &[&Advice], standing: &[Advice]) -> Patch {
        let list = ["ls-files", "-z", "--", "*.yaml", "*.yml", "*.sh", ":!vendor/"];
        let listed = Command::new("git").arg("-C").arg(&self.folder).args(list).output().map(|output| output.stdout);
        let names = String::from_utf8_lossy(listed.as_deref().unwrap_or_default());
        self.make_with(
            chosen,
            standing,
            names.split_terminator('\0').take(MAX_SEARCHED_FILES).map(Into::into).collect(),
        )
    }

    fn make_with(&self, chosen: &[&Advice], standing: &[Advice], more_files: Vec<String>) -> Patch {
        let read = |name: String| {
            let path = self.folder.join(&name);
            fs::metadata(&path).ok().filter(|about| about.is_file() && about.len() <= MAX_FILE_BYTES)?;
            Some((name, fs::read_to_string(path).ok()?))
        };
        let names = self.settings.iter().map(|setting| setting.file.clone()).chain(more_files);
        patch::make(chosen, standing, &self.settings, &names.filter_map(read).collect())
    }
}
