//! Advice as a patch to the files of a checkout. All of it blocks.

use std::{fs, path::PathBuf, process::Command};

use analysis::{
    Advice,
    patch::{self, Patch, Setting},
};

/// Bounds on the search of a checkout for a limit that no setting names.
const MAX_SEARCHED_FILES: usize = 5000;
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Patches {
    pub folder: PathBuf,
    pub settings: Vec<Setting>,
}

impl Patches {
    /// From the files that the settings name, and for other advice from those that Git tracks in the folder. It
    /// respects all of the `standing` advice.
    pub fn make(&self, chosen: &[&Advice], standing: &[Advice]) -> Patch {
        let is_untied =
            |advice: &&Advice| advice.changes_a_setting() && patch::settings_for(advice, &self.settings).is_empty();
        let untied = Vec::from_iter(chosen.iter().copied().filter(is_untied));
        let tracked = if untied.is_empty() { Vec::new() } else { self.tracked() };
        // A link could lead out of the checkout.
        let searched = patch::files_to_read(&untied, standing, &tracked).into_iter().take(MAX_SEARCHED_FILES);
        let searched = searched.filter(|name| !self.folder.join(name).is_symlink());
        let read = |name: &String| {
            let path = self.folder.join(name);
            fs::metadata(&path).ok().filter(|about| about.is_file() && about.len() <= MAX_FILE_BYTES)?;
            Some((name.clone(), fs::read_to_string(path).ok()?))
        };
        let names = self.settings.iter().map(|setting| &setting.file).chain(searched);
        patch::make(chosen, standing, &self.settings, &names.filter_map(read).collect())
    }

    fn tracked(&self) -> Vec<String> {
        let list = ["ls-files", "-z", "--", ".", ":!vendor/"];
        let listed = Command::new("git").arg("-C").arg(&self.folder).args(list).output().map(|output| output.stdout);
        String::from_utf8_lossy(listed.as_deref().unwrap_or_default()).split_terminator('\0').map(Into::into).collect()
    }
}
