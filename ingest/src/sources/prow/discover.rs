//! Finds the builds under a path of a bucket, and keeps each job's cursor.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
};

use chrono::TimeDelta;
use futures_util::{StreamExt, stream};
use model::{Origin, RunOutcome, RunRecord, Time};
use remote::bucket::{Listing, Query};
use serde::{Deserialize, Serialize};

use super::{
    bucket::Reader,
    build::{self, LONGEST_BUILD},
    metadata::{self, first_snowflake_at, snowflake_time},
};
use crate::sources::{Cursor, Error, Message};

const BUILDS_AT_ONCE: usize = 24;
const MAX_PAGES: usize = 2000;
/// From the top of a bucket to a presubmit's job: `pr-logs/pull/REPO/N/JOB`, and a path prefix.
const MAX_DEPTH: usize = 7;
/// The cursor stays behind this many of the newest builds, since a build's folder can appear after later ones.
const CURSOR_LAG: usize = 100;
/// A build's id is drawn before it starts, by as long as its pod is pending.
const LONGEST_PENDING: TimeDelta = TimeDelta::hours(2);
/// After this many builds in a row that cannot be read, the bucket is taken to be down.
const FAILURES_IN_A_ROW: usize = 2 * BUILDS_AT_ONCE;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct JobCursor {
    /// Every build up to this id is stored, too old, or given up on.
    through: u64,
    /// Later builds that had not finished, or had no files, and when each was first seen so.
    waiting: BTreeMap<u64, Time>,
}

/// A build's folder, or the link file that leads to it.
struct Entry {
    build: String,
    folder: Option<String>,
}

impl Entry {
    fn number(&self) -> Option<u64> {
        self.build.parse().ok()
    }
}

pub(super) async fn ingest(reader: &Reader<'_>, path: &str, cursor: &mut Cursor) -> Result<(), Error> {
    let mut pending = vec![(path.to_owned(), 0)];
    let mut found = false;
    while let Some((path, depth)) = pending.pop() {
        let address = reader.bucket.address(&path);
        let mut jobs: BTreeMap<String, JobCursor> = cursor.get("prow");
        let mut job = jobs.remove(&address).unwrap_or_default();
        let listing = list(reader, &path, &job).await?;
        let has = |name: &str| listing.objects.iter().any(|object| last_part(&object.name) == name);
        if metadata::FILES.iter().any(|name| has(name)) {
            found = true;
            let (job, build) = path.rsplit_once('/').unwrap_or(("", &path));
            let entry = Entry { build: build.into(), folder: Some(path.clone()) };
            read_all(reader, job, sift(reader, job, vec![entry]).await?, &mut JobCursor::default()).await?;
        } else if has("latest-build.txt") || is_job(&path) {
            let mut entries = entries(&listing);
            if let Some((above, name)) = path.split_once("pr-logs/directory/") {
                // Batches have no link files.
                entries.extend(self::entries(&list(reader, &format!("{above}pr-logs/pull/batch/{name}"), &job).await?));
            }
            found |= !entries.is_empty();
            ingest_job(reader, &path, entries, &mut job).await?;
            jobs.insert(address, job);
            reader.sender.send(cursor.advance("prow", &jobs)).await?;
        } else if depth < MAX_DEPTH {
            // The links in `pr-logs/directory` lead to every build of `pr-logs/pull`.
            let has_links = listing.folders.iter().any(|folder| folder.ends_with("pr-logs/directory/"));
            let below = listing.folders.iter().rev().filter(|folder| !(has_links && folder.ends_with("pr-logs/pull/")));
            pending.extend(below.map(|folder| (folder.trim_end_matches('/').to_owned(), depth + 1)));
        }
    }
    let what = "holds no builds. Check the job's name: a presubmit is under pr-logs/directory/, other jobs under logs/";
    if found { Ok(()) } else { Err(Error::at(reader.bucket.address(path), what)) }
}

fn is_job(path: &str) -> bool {
    matches!(path.rsplit('/').nth(1), Some("logs" | "directory" | "batch"))
}

fn last_part(name: &str) -> &str {
    name.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

fn entries(listing: &Listing) -> Vec<Entry> {
    let folders = listing
        .folders
        .iter()
        .map(|folder| Entry { build: last_part(folder).into(), folder: Some(folder.trim_end_matches('/').into()) });
    let links = listing.objects.iter().filter_map(|object| {
        let build = last_part(&object.name).strip_suffix(".txt").filter(|build| *build != "latest-build")?;
        Some(Entry { build: build.into(), folder: object.link.as_deref().and_then(link_target) })
    });
    folders.chain(links).collect()
}

/// The path in a link. Its bucket is left out, since it may be one that the files have since been moved from.
fn link_target(link: &str) -> Option<String> {
    Some(link.trim().split_once("://")?.1.split_once('/')?.1.trim_end_matches('/').into())
}

/// Snowflake ids sort by time, so the listing can jump over the old ones. Counted ids do not.
async fn list(reader: &Reader<'_>, path: &str, cursor: &JobCursor) -> Result<Listing, Error> {
    let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
    let query = Query { prefix: &prefix, shallow: true, ..Query::default() };
    let mut listing = reader.bucket.list(query, 1).await?;
    if listing.next.is_none() {
        return Ok(listing);
    }
    let seen = entries(&listing);
    let mut after = seen.iter().map(|entry| entry.build.clone()).max().unwrap_or_default();
    if snowflake_time(&after).is_some() {
        let through = Some(cursor.through.to_string()).filter(|through| snowflake_time(through).is_some());
        after = after.max(first_snowflake_at(earliest_id_time(reader)).max(through).unwrap_or_default());
    }
    let rest = reader.bucket.list(Query { after: Some(&format!("{prefix}{after}")), ..query }, MAX_PAGES).await?;
    if rest.next.is_some() {
        return Err(Error::at(reader.bucket.address(path), "has too many entries to list: name a job's folder"));
    }
    listing.objects.extend(rest.objects);
    listing.folders.extend(rest.folders);
    listing.folders.sort_unstable();
    listing.folders.dedup();
    Ok(listing)
}

fn earliest_id_time(reader: &Reader<'_>) -> Time {
    reader.sender.since.checked_sub_signed(LONGEST_PENDING).unwrap_or(reader.sender.since)
}

async fn sift(reader: &Reader<'_>, job: &str, entries: Vec<Entry>) -> Result<Vec<Entry>, Error> {
    let sender = reader.sender;
    sender.sift(Origin::Prow, entries, |entry| build::key(sender, &format!("{job}/{}", entry.build)).id()).await
}

async fn ingest_job(
    reader: &Reader<'_>,
    job: &str,
    mut entries: Vec<Entry>,
    cursor: &mut JobCursor,
) -> Result<(), Error> {
    let sender = reader.sender;
    entries.retain(|entry| {
        entry.number().is_none_or(|number| number > cursor.through || cursor.through == 0)
            && snowflake_time(&entry.build).is_none_or(|drawn| drawn >= earliest_id_time(reader))
    });
    entries
        .sort_by_cached_key(|entry| std::cmp::Reverse((entry.number().is_none(), entry.number(), entry.build.clone())));
    entries.dedup_by(|a, b| a.build == b.build);
    let numbers: Vec<u64> = entries.iter().filter_map(Entry::number).collect();

    let is_given_up = |number| cursor.waiting.get(&number).is_some_and(|seen| sender.now - *seen > LONGEST_BUILD);
    entries.retain(|entry| !entry.number().is_some_and(is_given_up));
    let mut entries = sift(reader, job, entries).await?;
    entries.truncate(count_recent(reader, job, &entries).await);
    let (unsettled, unread) = read_all(reader, job, entries, cursor).await?;
    let is_unread_or_running = |number: &&u64| unsettled.contains(number);
    let newest_unread = numbers.iter().take_while(is_unread_or_running).filter(|number| unread.contains(number));
    sender.send(Message::Unread(newest_unread.count())).await?;

    let is_passable = |number: &&u64| unsettled.first().is_none_or(|oldest| *number < oldest);
    cursor.through = numbers.iter().skip(CURSOR_LAG).find(is_passable).copied().unwrap_or(cursor.through);
    let through = cursor.through;
    cursor.waiting.retain(|number, _| *number > through && numbers.contains(number));
    Ok(())
}

/// How many of the entries, newest first, started recently enough. Counted ids hold no time, so it is searched for.
async fn count_recent(reader: &Reader<'_>, job: &str, entries: &[Entry]) -> usize {
    let mut low =
        entries.iter().take_while(|entry| entry.number().is_none() || snowflake_time(&entry.build).is_some()).count();
    let mut high = entries.len();
    // The newest comes first, since usually nothing is new.
    let mut probe = low;
    while low < high {
        let started = match folder_of(reader, job, &entries[probe]).await {
            Ok(folder) => reader.start_of(&folder).await,
            Err(_) => None,
        };
        match started.is_some_and(|started| started < earliest_id_time(reader)) {
            true => high = probe,
            false => low = probe + 1,
        }
        probe = low.midpoint(high);
    }
    low
}

async fn folder_of(reader: &Reader<'_>, job: &str, entry: &Entry) -> Result<String, Error> {
    if let Some(folder) = &entry.folder {
        return Ok(folder.clone());
    }
    let (name, mut link) = (format!("{job}/{}.txt", entry.build), String::new());
    let read = crate::formats::unpacked(reader.bucket.get(&name, 64 << 10).await?)
        .and_then(|bytes| bytes.take(4096).read_to_string(&mut link));
    read.ok()
        .and_then(|_| link_target(&link))
        .ok_or_else(|| Error::at(reader.bucket.address(&name), "not a link to a build"))
}

async fn read_entry(reader: &Reader<'_>, job: &str, entry: Entry) -> Result<Settling, Error> {
    let read: Result<Option<RunRecord>, Error> =
        async { reader.read(&folder_of(reader, job, &entry).await?).await }.await;
    let number = entry.number();
    match read {
        Ok(Some(record)) => {
            let is_unfinished = record.run.outcome == RunOutcome::Unknown && record.run.duration_s.is_none();
            let state = match (record.run.provisional, is_unfinished) {
                (false, _) => State::Settled,
                (true, true) => State::Waiting,
                (true, false) => State::Incomplete,
            };
            reader.sender.send(record.into()).await?;
            Ok((number, state))
        }
        Ok(None) => Ok((number, State::Waiting)),
        Err(Error::Stopped) => Err(Error::Stopped),
        Err(error) => {
            reader.sender.send(Message::Problem(error.to_problem())).await?;
            Ok(match error {
                Error::Remote(error) if !error.is_final() => (number, State::OutOfReach(error)),
                _ => (number, State::Unreadable),
            })
        }
    }
}

type Settling = (Option<u64>, State);

enum State {
    Settled,
    /// It may yet finish, but not for ever.
    Waiting,
    /// It may yet be mended, but not for ever.
    Unreadable,
    /// Some of its files met a passing fault.
    Incomplete,
    OutOfReach(remote::Error),
}

/// Gives the builds that the cursor must not pass, and those among them that a fault kept from being read.
async fn read_all(
    reader: &Reader<'_>,
    job: &str,
    entries: Vec<Entry>,
    cursor: &mut JobCursor,
) -> Result<(BTreeSet<u64>, BTreeSet<u64>), Error> {
    // Oldest first, so that what an interrupted ingest leaves is a history without holes.
    let mut reads = stream::iter(entries.into_iter().rev())
        .map(|entry| read_entry(reader, job, entry))
        .buffer_unordered(BUILDS_AT_ONCE);
    let (mut unsettled, mut unread, mut failures) = (BTreeSet::new(), BTreeSet::new(), 0);
    while let Some(read) = reads.next().await {
        let (number, state) = read?;
        failures = if matches!(state, State::OutOfReach(_)) { failures + 1 } else { 0 };
        unread.extend(number.filter(|_| !matches!(state, State::Settled | State::Waiting)));
        match (state, number) {
            (State::OutOfReach(error), _) if failures >= FAILURES_IN_A_ROW => return Err(error.into()),
            (_, None) => {}
            (State::Waiting | State::Unreadable, Some(number)) => {
                cursor.waiting.entry(number).or_insert(reader.sender.now);
                unsettled.insert(number);
            }
            (state, Some(number)) => {
                cursor.waiting.remove(&number);
                unsettled.extend((!matches!(state, State::Settled)).then_some(number));
            }
        }
    }
    Ok((unsettled, unread))
}
