//! The folder or the bucket that holds the archive. A file is replaced in one step, or not at all.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use remote::{
    Http, Policy,
    bucket::{Bucket, S3, Service},
};

use crate::{
    Error, Result, compute,
    staged::{Staged, unwritable},
};

const MOST_BYTES: u64 = 2 << 30;

pub(super) enum Files {
    Folder(PathBuf),
    Bucket { http: Http, s3: Arc<S3>, name: String, prefix: String },
}

impl Files {
    /// A relative `location` starts from `folder`.
    pub(super) fn at(location: &str, folder: &Path) -> Result<Self> {
        match location.split_once("://") {
            Some(("s3", path)) => {
                let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
                let prefix = prefix.split('/').filter(|part| !part.is_empty()).flat_map(|part| [part, "/"]).collect();
                Ok(Self::Bucket {
                    http: Http::new(Policy::default())?,
                    s3: S3::from_env()?.into(),
                    name: name.into(),
                    prefix,
                })
            }
            Some(_) => Err(Error::Blocked("`location` under [archive] must be a folder, or s3://BUCKET/PREFIX".into())),
            None => Ok(Self::Folder(std::path::absolute(folder.join(location)).map_err(unwritable(folder))?)),
        }
    }

    /// Without a final slash.
    pub(super) fn url(&self) -> String {
        let url = match self {
            Self::Folder(root) => format!("file://{}", root.display()),
            Self::Bucket { name, prefix, .. } => format!("s3://{name}/{prefix}"),
        };
        url.trim_end_matches('/').into()
    }

    /// None where there is no such file.
    pub(super) async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let read = match self {
            Self::Folder(root) => tokio::fs::read(root.join(path)).await,
            Self::Bucket { http, s3, name, prefix } => {
                let bucket = Bucket::new(http.clone(), Service::S3(s3.clone()), name);
                let (mut body, mut bytes) = match bucket.get(&format!("{prefix}{path}"), MOST_BYTES).await {
                    Err(error) if error.status() == Some(404) => return Ok(None),
                    body => (body?, Vec::new()),
                };
                body.read_to_end(&mut bytes).map(|_| bytes)
            }
        };
        match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => {
                read.map(Some).map_err(|error| Error::Blocked(format!("cannot read {}/{path}: {error}", self.url())))
            }
        }
    }

    /// With no `content`, it is deleted.
    pub(super) async fn write(&self, path: &str, content: Option<Vec<u8>>) -> Result<()> {
        match self {
            Self::Folder(root) => {
                let path = root.join(path);
                compute(move || write_file(&path, content)).await?
            }
            Self::Bucket { http, s3, name, prefix } => {
                Ok(s3.write(http, name, &format!("{prefix}{path}"), content).await?)
            }
        }
    }
}

/// It is on the disk when this returns, since the run may then be pruned.
fn write_file(path: &Path, content: Option<Vec<u8>>) -> Result<()> {
    let (folder, failed) = (path.parent().unwrap_or(path), unwritable(path));
    fs::create_dir_all(folder).map_err(&failed)?;
    match content {
        Some(content) => {
            let staged = Staged::beside(path)?;
            let mut file = File::create(staged.path()).map_err(&failed)?;
            file.write_all(&content).and_then(|()| file.sync_all()).map_err(&failed)?;
            staged.finish()?;
        }
        None if path.exists() => fs::remove_file(path).map_err(&failed)?,
        None => {}
    }
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)
}
