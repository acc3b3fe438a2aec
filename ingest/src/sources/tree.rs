//! The files of a folder or a zip archive, and which of them may be reports.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use model::Problem;
use walkdir::WalkDir;
use zip::ZipArchive;

use crate::{
    formats::{limits, unpacked},
    normalize::Want,
};

/// The folder of an upload's archive for the files that were named one by one, and so are meant as reports.
pub const NAMED_REPORTS: &str = ".reports/";

pub(super) trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

pub(super) struct Tree {
    /// Sorted, with forward slashes.
    paths: Vec<String>,
    storage: Storage,
}

enum Storage {
    Folder(PathBuf),
    Zip {
        name: String,
        archive: ZipArchive<BufReader<Box<dyn Seekable>>>,
        index: HashMap<String, usize>,
        room: Cell<u64>,
    },
}

impl Tree {
    /// Also gives the parts of the folder that could not be listed.
    pub(super) fn folder(root: &Path) -> (Self, Vec<Problem>) {
        let (mut paths, mut problems) = (Vec::new(), Vec::new());
        let is_foreign = |entry: &walkdir::DirEntry| {
            entry.depth() > 0 && matches!(entry.file_name().to_str(), Some(".git" | "node_modules" | "__MACOSX"))
        };
        // Bazel's results lie behind links. Links that dangle or loop are common among artifacts, and lose nothing.
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(|entry| !is_foreign(entry)) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let path = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_string_lossy();
                    paths.push(path.replace(std::path::MAIN_SEPARATOR, "/"));
                }
                Ok(_) => {}
                Err(error) => problems.extend(
                    (error.io_error().filter(|cause| cause.kind() != io::ErrorKind::NotFound))
                        .map(|cause| Problem::new(error.path().unwrap_or(root).display().to_string(), cause)),
                ),
            }
        }
        paths.sort_unstable();
        (Self { paths, storage: Storage::Folder(root.into()) }, problems)
    }

    /// Nothing is ever extracted, so an entry's name cannot lead anywhere.
    pub(super) fn zip(name: &str, bytes: impl Seekable + 'static) -> Result<Self, Problem> {
        let archive = ZipArchive::new(BufReader::new(Box::new(bytes) as Box<dyn Seekable>))
            .map_err(|error| Problem::new(name, format_args!("not a readable zip archive: {error}")))?;
        if archive.len() > limits::ARCHIVE_ENTRIES {
            return Err(Problem::new(name, format_args!("more than the limit of {} entries", limits::ARCHIVE_ENTRIES)));
        }
        let index: HashMap<_, _> = (archive.file_names_raw().zip(0..))
            .map(|(path, index)| (String::from_utf8_lossy(path).replace('\\', "/"), index))
            .filter(|(path, _)| !path.ends_with('/') && !path.starts_with("__MACOSX/"))
            .collect();
        let mut paths: Vec<_> = index.keys().cloned().collect();
        paths.sort_unstable();
        let room = Cell::new(limits::ARCHIVE_BYTES);
        Ok(Self { paths, storage: Storage::Zip { name: name.into(), archive, index, room } })
    }

    pub(super) fn paths(&self) -> &[String] {
        &self.paths
    }

    /// How a problem names one of the files.
    pub(super) fn place(&self, path: &str) -> String {
        match &self.storage {
            Storage::Folder(root) => root.join(path).display().to_string(),
            Storage::Zip { name, .. } => format!("{name}!{path}"),
        }
    }

    pub(super) fn open(&mut self, path: &str) -> io::Result<Box<dyn Read + '_>> {
        match &mut self.storage {
            Storage::Folder(root) => Ok(Box::new(File::open(root.join(path))?)),
            Storage::Zip { archive, index, room, .. } => {
                let entry = archive.by_index(*index.get(path).ok_or(io::ErrorKind::NotFound)?)?;
                if entry.size() > limits::FILE_BYTES {
                    let limit = limits::FILE_BYTES >> 30;
                    return Err(io::Error::other(format!(
                        "unpacks to more than the limit of {limit} GiB for one file"
                    )));
                }
                // Gzip within the archive counts at its unpacked size.
                Ok(Box::new(Rationed { bytes: unpacked(entry)?, room }))
            }
        }
    }

    pub(super) fn excerpt(&mut self, path: &str, want: Want) -> io::Result<Excerpt> {
        if let (Storage::Folder(root), Want::Tail(count), false) = (&self.storage, want, path.ends_with(".gz")) {
            let mut file = File::open(root.join(path))?;
            let mut magic = [0; 2];
            if file.metadata()?.len() > count && file.read_exact(&mut magic).is_ok() && magic != [0x1f, 0x8b] {
                file.seek(SeekFrom::End(-count.cast_signed()))?;
                return Ok(Excerpt { from_start: false, ..Excerpt::of(file, want)? });
            }
        }
        Excerpt::of(self.open(path)?, want)
    }
}

/// Draws on the bytes that one archive may unpack to, whatever sizes its entries claim.
struct Rationed<'a, R> {
    bytes: R,
    room: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.room.get() == 0 {
            let limit = limits::ARCHIVE_BYTES >> 30;
            return Err(io::Error::other(format!("the archive unpacks to more than the limit of {limit} GiB")));
        }
        let count = self.bytes.read(buffer)?;
        self.room.set(self.room.get().saturating_sub(count as u64));
        Ok(count)
    }
}

/// The start or the end of a file, unpacked.
pub(super) struct Excerpt {
    pub(super) bytes: Vec<u8>,
    pub(super) from_start: bool,
}

impl Excerpt {
    /// A stream that breaks off gives what came before, as a clipped download of a gzipped file always does.
    pub(super) fn of(bytes: impl Read, want: Want) -> io::Result<Self> {
        let mut source = unpacked(bytes)?.take(limits::FILE_BYTES);
        let (Want::Head(count) | Want::Tail(count)) = want;
        let mut excerpt = Self { bytes: Vec::new(), from_start: true };
        loop {
            let read = source.by_ref().take(count).read_to_end(&mut excerpt.bytes);
            let excess = (excerpt.bytes.len() as u64).saturating_sub(count);
            excerpt.bytes.drain(..excess as usize);
            excerpt.from_start &= excess == 0;
            match read {
                Err(error) if excerpt.bytes.is_empty() => return Err(error),
                Ok(1..) if want == Want::Tail(count) => {}
                _ => return Ok(excerpt),
            }
        }
    }
}

/// The file's own name in lower case, without `.gz`.
pub(super) fn plain_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.strip_suffix(".gz").unwrap_or(name).to_ascii_lowercase()
}

pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A file that is given by such a name is the job's log, and need name no test.
pub(super) fn is_log(path: &str) -> bool {
    let name = plain_name(path);
    name.ends_with(".log") || name.ends_with(".txt")
}

pub(super) fn is_named_log(path: &str) -> bool {
    path.starts_with(NAMED_REPORTS) && is_log(path)
}

pub(super) fn is_xml(path: &str) -> bool {
    let name = plain_name(path);
    name.ends_with(".xml") || name.ends_with(".trx")
}

/// How sure it is that a file is a report, which decides whether finding something else is a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expect {
    /// Anything else is a report that was lost.
    Report,
    /// A sound document of another kind is fine, but a damaged one may have been a report.
    Document,
    Anything,
}

/// What a file's name promises. Nothing, where it is not worth opening.
pub(super) fn expectation(path: &str) -> Option<Expect> {
    if path.starts_with(NAMED_REPORTS) {
        return Some(if is_log(path) { Expect::Anything } else { Expect::Report });
    }
    let name = plain_name(path);
    let (stem, extension) = name.rsplit_once('.').filter(|_| !name.starts_with("._"))?;
    match extension {
        "xml" if stem.contains("junit") || stem == "test" || stem.starts_with("test-") => Some(Expect::Report),
        "trx" => Some(Expect::Report),
        "xml" => Some(Expect::Document),
        "json" if stem.contains("ctrf") || stem.contains("ginkgo") => Some(Expect::Document),
        "json" | "jsonl" | "ndjson" => Some(Expect::Anything),
        _ => None,
    }
}

/// The files that may be reports, XML first.
pub(super) fn candidates(paths: &[String]) -> Vec<(String, Expect)> {
    let mut found: Vec<_> = paths.iter().filter_map(|path| Some((expectation(path)?, path))).collect();
    found.sort_by_cached_key(|(_, path)| !is_xml(path));
    found.into_iter().map(|(expect, path)| (path.clone(), expect)).collect()
}
