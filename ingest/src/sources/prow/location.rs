//! The many ways in which people name a job or a build.

use std::{fmt, path::PathBuf, str::FromStr};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Gcs,
    S3,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Location {
    Folder(PathBuf),
    Bucket {
        scheme: Scheme,
        bucket: String,
        /// Without a slash at either end.
        path: String,
        /// Prow's own address, where the location was one of its pages.
        deck: Option<Url>,
    },
}

impl Location {
    /// The job's folder, where this names one of its builds.
    pub fn whole_job(&self) -> Self {
        let Self::Bucket { scheme, bucket, path, deck } = self.clone() else { return self.clone() };
        let parts: Vec<&str> = path.split('/').collect();
        let is_number = |part: &str| part.parse::<u64>().is_ok();
        let path = match parts[..] {
            [ref above @ .., "logs", job, build] if is_number(build) => [above, &["logs", job]].concat().join("/"),
            ["pr-logs", "pull", .., pull, job, build] if is_number(build) && (is_number(pull) || pull == "batch") => {
                format!("pr-logs/directory/{job}")
            }
            _ => path,
        };
        Self::Bucket { scheme, bucket, path, deck }
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains("://") {
            return Ok(Self::Folder(text.into()));
        }
        let url = Url::parse(text).map_err(|error| format!("not a URL: {error}"))?;
        let decoded = percent_decode_str(url.path()).decode_utf8_lossy();
        let parts: Vec<&str> = decoded.split('/').filter(|part| !part.is_empty()).collect();
        let host = url.host_str().unwrap_or_default();
        let deck = Url::parse(&url.origin().ascii_serialization()).ok();
        let (scheme, bucket, path, deck) = match (url.scheme(), &parts[..]) {
            ("gs", path) => (Scheme::Gcs, host, path, None),
            ("s3", path) => (Scheme::S3, host, path, None),
            ("http" | "https", ["view", "prowjob", ..] | ["pr-history", ..] | []) => return Err(NO_BUCKET.into()),
            ("http" | "https", ["view" | "job-history", "s3", bucket, path @ ..]) => (Scheme::S3, *bucket, path, deck),
            (
                "http" | "https",
                ["view" | "job-history", "gs" | "gcs", bucket, path @ ..] | ["job-history", bucket, path @ ..],
            ) => (Scheme::Gcs, *bucket, path, deck),
            ("http" | "https", ["gcs", bucket, path @ ..] | ["storage", "browser", bucket, path @ ..]) => {
                (Scheme::Gcs, *bucket, path, None)
            }
            (_, [bucket, path @ ..]) if matches!(host, "storage.googleapis.com" | "storage.cloud.google.com") => {
                (Scheme::Gcs, *bucket, path, None)
            }
            _ => return Err(NO_BUCKET.into()),
        };
        if bucket.is_empty() {
            return Err(NO_BUCKET.into());
        }
        // A link to one of a build's files stands for the build.
        let is_within_build = |(index, part): (usize, &&str)| {
            let after_number = index > 0 && path[index - 1].parse::<u64>().is_ok();
            let is_file = [".json", ".txt"].iter().any(|extension| part.ends_with(extension));
            *part == "latest-build.txt" || after_number && (*part == "artifacts" || is_file)
        };
        let end = path.iter().enumerate().position(is_within_build).unwrap_or(path.len());
        Ok(Self::Bucket { scheme, bucket: bucket.into(), path: path[..end].join("/"), deck })
    }
}

const NO_BUCKET: &str =
    "this URL names no bucket: use gs://BUCKET/logs/JOB, or the address of a build's page or of its Job History";

impl TryFrom<String> for Location {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(root) => root.display().fmt(f),
            Self::Bucket { scheme: Scheme::Gcs, bucket, path, .. } => write!(f, "gs://{bucket}/{path}"),
            Self::Bucket { scheme: Scheme::S3, bucket, path, .. } => write!(f, "s3://{bucket}/{path}"),
        }
    }
}
