//! Packs one run's files into a zip archive, for an upload.

use std::{
    fs::File,
    io::{self, Cursor, Read, Write},
};

use model::Problem;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{
    files::{Source, is_archive, outermost},
    tree::{self, NAMED_REPORTS, Tree},
};
use crate::normalize::Want;

/// Logs and resources go along for regions and causes: this much from the end of each, and this much in all.
const EVIDENCE_FILE_BYTES: u64 = 4 << 20;
const EVIDENCE_BYTES: usize = 256 << 20;

struct Packer {
    zip: ZipWriter<Cursor<Vec<u8>>>,
    evidence_bytes: usize,
    problems: Vec<Problem>,
}

/// The same files always give the same bytes. Also gives what could not be read.
pub fn pack(sources: &[Source]) -> io::Result<(Vec<u8>, Vec<Problem>)> {
    let mut packer = Packer { zip: ZipWriter::new(Cursor::default()), evidence_bytes: 0, problems: Vec::new() };
    for (index, source) in outermost(sources).enumerate() {
        let folder = if index == 0 { String::new() } else { format!("{index}/") };
        if !source.path.is_dir() {
            packer.file(&folder, source)?;
            continue;
        }
        let (mut tree, problems) = Tree::folder(&source.path);
        for (nth, problem) in problems.into_iter().enumerate() {
            packer.lost(&format!("{folder}unlisted-{nth}"), problem)?;
        }
        for archive in tree.paths().iter().filter(|path| is_archive(path)) {
            packer.file(&format!("{folder}{archive}/"), &source.path.join(archive).into())?;
        }
        packer.tree(&folder, &mut tree)?;
    }
    Ok((packer.zip.finish()?.into_inner(), packer.problems))
}

impl Packer {
    fn add(&mut self, name: &str, mut bytes: impl Read) -> io::Result<()> {
        self.zip.start_file(name, SimpleFileOptions::default().last_modified_time(zip::DateTime::default()))?;
        io::copy(&mut bytes, &mut self.zip).and_then(|_| self.zip.flush())
    }

    /// An empty report stands in for one that was lost, so that the server knows that the run is not whole.
    fn lost(&mut self, name: &str, problem: Problem) -> io::Result<()> {
        self.problems.push(problem);
        self.add(&format!("{NAMED_REPORTS}{name}"), io::empty())
    }

    fn file(&mut self, folder: &str, source: &Source) -> io::Result<()> {
        let name = format!("{folder}{}", source.path.file_name().unwrap_or_default().display());
        match File::open(&source.path).map_err(|error| Problem::new(&source.name, error)) {
            Ok(file) if !is_archive(&name) => self.add(&format!("{NAMED_REPORTS}{name}"), file),
            opened => match opened.and_then(|file| Tree::zip(&source.name, file)) {
                Ok(mut tree) => self.tree(folder, &mut tree),
                Err(problem) => self.lost(&name, problem),
            },
        }
    }

    fn tree(&mut self, folder: &str, tree: &mut Tree) -> io::Result<()> {
        for path in tree.paths().to_vec() {
            let (name, place) = (format!("{folder}{path}"), tree.place(&path));
            let is_evidence =
                [".yaml", ".yml", ".log", ".txt"].iter().any(|end| tree::plain_name(&path).ends_with(end));
            if tree::expectation(&path).is_some() {
                match tree.open(&path) {
                    Ok(bytes) => self.add(&name, bytes)?,
                    Err(error) => self.lost(&name, Problem::new(place, error))?,
                }
            } else if is_evidence
                && self.evidence_bytes < EVIDENCE_BYTES
                && let Ok(excerpt) = tree.excerpt(&path, Want::Tail(EVIDENCE_FILE_BYTES))
            {
                self.evidence_bytes += excerpt.bytes.len();
                self.add(&name, &excerpt.bytes[..])?;
            }
        }
        Ok(())
    }
}
