//! One build in a bucket, in as few requests as will do.

use std::collections::{BTreeMap, VecDeque};

use futures_util::{StreamExt, future::join_all, stream};
use model::{Problem, RunOutcome, RunRecord, Time};
use remote::bucket::{Bucket, Listing, Query};
use url::Url;

use super::{
    build,
    metadata::{self, Metadata},
};
use crate::{
    formats::limits,
    normalize::{JOB_LOG, LOG_END, Want},
    sources::{Error, RunSender, blocking, open_run::OpenRun, problem_of, tree::Excerpt},
};

/// The kinds of file that can be a report, metadata or evidence.
const READABLE_GLOB: &str = "**.{json,jsonl,xml,trx,txt,log,yaml,yml,gz}";
/// Pages of up to 1,000 names, in the search for the reports of a large build.
const REPORT_PAGES: usize = 200;
/// Folders of a large build that are listed in the search for evidence.
const EVIDENCE_FOLDERS: usize = 200;
/// How much of a gzipped log is fetched to reach its end.
const PACKED_LOG_BYTES: u64 = 256 << 20;
const FILES_AT_ONCE: usize = 8;

pub(super) struct Reader<'a> {
    pub(super) sender: &'a RunSender,
    pub(super) bucket: &'a Bucket,
    pub(super) deck: Option<&'a Url>,
}

/// A build's files and their sizes, by their paths within it.
struct Files {
    prefix: String,
    sizes: BTreeMap<String, u64>,
    /// It was too large to list at once, so only its reports and its top level are known.
    is_large: bool,
}

impl Files {
    fn add(&mut self, listing: &Listing) {
        let within = listing.objects.iter().filter_map(|o| Some((o.name.strip_prefix(&self.prefix)?.into(), o.size)));
        self.sizes.extend(within);
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.sizes.keys().map(String::as_str)
    }

    fn name(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }
}

impl Reader<'_> {
    /// When a build started, in one request. Nothing where it does not say.
    pub(super) async fn start_of(&self, path: &str) -> Option<Time> {
        let name = metadata::FILES[0];
        let bytes = self.bucket.get(&format!("{path}/{name}"), metadata::FILE_BYTES).await.ok()?;
        let mut metadata = Metadata::default();
        metadata.add(name, path, bytes);
        metadata.start()
    }

    /// Nothing where the build's files have expired. An error where not even its metadata could be fetched.
    pub(super) async fn read(&self, path: &str) -> Result<Option<RunRecord>, Error> {
        let (mut files, is_listed_whole) = self.list(path).await?;
        if files.sizes.is_empty() {
            return Ok(None);
        }
        let metadata = self.metadata(&files).await?;
        let (key, place) = (build::key(self.sender, path), self.bucket.address(path));
        let started = build::start(&metadata, &key).ok_or_else(|| Error::at(&place, "the build has no start time"))?;
        let mut open = build::begin(self.sender, key, path, started, &metadata);
        if let (None, Some(deck)) = (&open.run().url, self.deck) {
            open.run().url = deck.join(&format!("view/{}", place.replacen("://", "/", 1))).ok().map(String::from);
        }
        if !is_listed_whole {
            open.gap(Problem::new(&place, "has too many files to list, so reports may be missing"));
        }
        open = self.read_reports(open, &files).await?;
        if open.lacks_reports() && files.sizes.contains_key(JOB_LOG) {
            open = self.read_log(open, &files).await?;
        }
        build::conclude(self.sender, &mut open, &place, &metadata);
        if files.is_large {
            self.list_evidence(&mut open, &mut files).await;
        }
        self.read_evidence(open, &files).await.map(Some)
    }

    async fn list(&self, path: &str) -> Result<(Files, bool), Error> {
        let prefix = format!("{path}/");
        let mut files = Files { prefix: prefix.clone(), sizes: BTreeMap::new(), is_large: false };
        let query = Query { prefix: &prefix, ..Query::default() };
        let first = self.bucket.list(Query { glob: Some(&files.name(READABLE_GLOB)), ..query }, 2).await?;
        files.add(&first);
        if first.next.is_none() {
            return Ok((files, true));
        }
        files.is_large = true;
        // Metadata first: if the build is finished by then, the listing of its reports is complete.
        files.add(&self.bucket.list(Query { shallow: true, ..query }, REPORT_PAGES).await?);
        let glob = files.name(build::REPORTS_GLOB);
        let reports = self.bucket.list(Query { glob: Some(&glob), ..query }, REPORT_PAGES).await?;
        files.add(&reports);
        Ok((files, reports.next.is_none()))
    }

    async fn metadata(&self, files: &Files) -> Result<Metadata, Error> {
        let present = metadata::FILES.into_iter().filter(|name| files.sizes.contains_key(*name));
        let fetches: Vec<_> = present.map(|name| self.fetch(files, name, metadata::FILE_BYTES)).collect();
        let mut metadata = Metadata::default();
        for (name, bytes) in join_all(fetches).await {
            match bytes {
                Ok(bytes) => metadata.add(name, &self.bucket.address(&files.name(name)), bytes),
                Err(error) if error.is_final() => metadata.problems.push(problem_of(&error)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(metadata)
    }

    async fn fetch<'p>(
        &self,
        files: &Files,
        path: &'p str,
        limit: u64,
    ) -> (&'p str, Result<remote::Download, remote::Error>) {
        (path, self.bucket.get(&files.name(path), limit).await)
    }

    async fn read_reports(&self, mut open: OpenRun, files: &Files) -> Result<OpenRun, Error> {
        // Each group is fetched whole before it is parsed, so that no transfer stalls behind a parser.
        for group in build::reports(files.paths()).chunks(FILES_AT_ONCE) {
            let fetches: Vec<_> = group.iter().map(|(path, _)| self.fetch(files, path, limits::FILE_BYTES)).collect();
            let fetched: Vec<_> = (join_all(fetches).await.into_iter().zip(group))
                .map(|((path, bytes), (_, expect))| (self.bucket.address(&files.name(path)), bytes, *expect))
                .collect();
            open = blocking(move || {
                for (place, bytes, expect) in fetched {
                    match bytes {
                        Ok(bytes) => drop(open.report(&place, bytes, expect)),
                        Err(error) => open.out_of_reach(&error, true),
                    }
                }
                open
            })
            .await?;
        }
        Ok(open)
    }

    async fn read_log(&self, mut open: OpenRun, files: &Files) -> Result<OpenRun, Error> {
        let (place, (_, bytes)) =
            (self.bucket.address(&files.name(JOB_LOG)), self.fetch(files, JOB_LOG, PACKED_LOG_BYTES).await);
        blocking(move || {
            match bytes {
                Ok(bytes) => drop(open.log(&place, bytes)),
                Err(error) => open.out_of_reach(&error, false),
            }
            open
        })
        .await
    }

    /// Walks a large build folder by folder, leaving out those that hold nothing of use.
    async fn list_evidence(&self, open: &mut OpenRun, files: &mut Files) {
        let mut folders = VecDeque::from([files.name("artifacts/")]);
        let mut room = EVIDENCE_FOLDERS;
        while room > 0 && !folders.is_empty() {
            let group: Vec<String> = folders.drain(..folders.len().min(FILES_AT_ONCE).min(room)).collect();
            room -= group.len();
            let list = |prefix| self.bucket.list(Query { prefix, shallow: true, ..Query::default() }, 1);
            for listing in join_all(group.iter().map(String::as_str).map(list).collect::<Vec<_>>()).await {
                match listing {
                    Ok(listing) => {
                        files.add(&listing);
                        let is_wanted = |folder: &String| {
                            folder.strip_prefix(&files.prefix).is_some_and(|folder| open.builder.wants_below(folder))
                        };
                        folders.extend(listing.folders.into_iter().filter(is_wanted));
                    }
                    Err(error) => open.out_of_reach(&error, false),
                }
            }
        }
        if !folders.is_empty() && open.run().outcome == RunOutcome::Failed {
            let what = format!(
                "only {EVIDENCE_FOLDERS} of its folders were searched for the cause, and at least {} more were not. \
                 To search them all, copy the build to disk, and run `db delete --run` and then `ingest prow` on it",
                folders.len()
            );
            open.problem(Problem::new(self.bucket.address(&files.prefix), what));
        }
    }

    async fn read_evidence(&self, mut open: OpenRun, files: &Files) -> Result<RunRecord, Error> {
        let mut wanted = open.builder.wanted(files.paths());
        if open.builder.would_learn() && files.sizes.contains_key(JOB_LOG) && !wanted.contains(&(JOB_LOG, LOG_END)) {
            wanted.push((JOB_LOG, LOG_END));
        }
        let fetches: Vec<_> = wanted.iter().map(|(path, want)| self.fetch_part(files, path, *want)).collect();
        let fetched: Vec<_> = stream::iter(fetches).buffered(FILES_AT_ONCE).collect().await;
        let parts: Vec<_> = (wanted.into_iter().zip(fetched))
            .map(|((path, want), part)| (path.to_owned(), self.bucket.web_url(&files.name(path)), want, part))
            .collect();
        let place = self.bucket.address(&files.prefix);
        blocking(move || {
            for (path, url, want, part) in parts {
                match part.map(|(bytes, is_end)| (Excerpt::of(bytes, want), is_end)) {
                    Ok((Ok(mut excerpt), is_end)) => {
                        excerpt.from_start &= !is_end;
                        if (&*path, want) == (JOB_LOG, LOG_END) {
                            open.builder.learn_from(&excerpt.bytes);
                        }
                        open.evidence(&path, url.as_ref().map(Url::as_str), &excerpt);
                    }
                    Ok((Err(error), _)) => open.problem(Problem::new(format!("{place}{path}"), error)),
                    Err(error) => open.out_of_reach(&error, false),
                }
            }
            open.finish()
        })
        .await
    }

    /// The bytes, and whether they are only the file's end.
    async fn fetch_part(
        &self,
        files: &Files,
        path: &str,
        want: Want,
    ) -> Result<(remote::Download, bool), remote::Error> {
        let name = files.name(path);
        match want {
            Want::Head(count) => Ok((self.bucket.head(&name, count).await?, false)),
            Want::Tail(count) if files.sizes.get(path) > Some(&count) && !path.ends_with(".gz") => {
                self.bucket.tail(&name, count, PACKED_LOG_BYTES).await
            }
            Want::Tail(_) => Ok((self.bucket.get(&name, PACKED_LOG_BYTES).await?, false)),
        }
    }
}
