//! A throwaway PostgreSQL server, started from the installed binaries, and a database of each engine for a test.

use std::{
    env, fs,
    io::Write,
    net::TcpListener,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A value for `--db`, naming a database that is empty.
#[derive(Debug)]
pub struct Database {
    pub address: String,
    _folder: Option<TempDir>,
}

impl Database {
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { address: folder.path().join("test.db").display().to_string(), _folder: Some(folder) }
    }

    /// On the server that this process's tests share. See [`Server::start`] for `None`.
    pub fn postgres() -> Option<Self> {
        static SHARED: OnceLock<Option<Server>> = OnceLock::new();
        let server = SHARED.get_or_init(|| binaries().map(Server::start_from)).as_ref();
        server.or_else(skip).map(Server::database)
    }

    /// One of each engine.
    pub fn both() -> Vec<Self> {
        [Some(Self::sqlite()), Self::postgres()].into_iter().flatten().collect()
    }
}

#[derive(Debug)]
pub struct Server {
    binaries: PathBuf,
    folder: PathBuf,
    port: u16,
    /// Stops the server and removes its files when its input closes, which happens however this process ends.
    janitor: Child,
}

impl Server {
    /// Without PostgreSQL's binaries this says that the calling test was skipped; in CI it fails the test.
    pub fn start() -> Option<Self> {
        binaries().or_else(skip).map(Self::start_from)
    }

    fn start_from(binaries: PathBuf) -> Self {
        let folder = TempDir::with_prefix("flakescope-postgres-").unwrap().keep();
        if fs::metadata(&folder).unwrap().uid() == 0 {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let janitor = as_owner_of(&folder, Path::new("sh"))
            .args(["-c", r#"read -r _; "$0/pg_ctl" -D "$1/data" -m immediate stop; rm -rf "$1""#])
            .args([&binaries, &folder])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { binaries, folder, port, janitor };
        server
            .tool("initdb", &["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]);
        server.resume();
        server
    }

    pub fn database(&self) -> Database {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.tool("createdb", &["-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "postgres", &name]);
        Database { address: format!("postgres://postgres@127.0.0.1:{}/{name}", self.port), _folder: None }
    }

    /// Stops it as a crash would.
    pub fn crash(&self) {
        self.tool("pg_ctl", &["-D", "data", "-m", "immediate", "stop"]);
    }

    pub fn resume(&self) {
        let options = format!("-p {} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=200", self.port);
        self.tool("pg_ctl", &["-D", "data", "-l", "log", "-o", &options, "--wait", "start"]);
    }

    fn tool(&self, name: &str, arguments: &[&str]) {
        let output = as_owner_of(&self.folder, &self.binaries.join(name)).args(arguments).output().unwrap();
        assert!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the janitor's input first.
        let _ = self.janitor.wait();
    }
}

fn as_owner_of(folder: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    if fs::metadata(folder).unwrap().uid() == NOBODY {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

/// Where Debian keeps them, or on the PATH.
fn binaries() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|entry| entry.path().join("bin"));
    let initdb = debian.chain(env::split_paths(&path)).find_map(|folder| folder.join("initdb").canonicalize().ok())?;
    initdb.parent().map(Path::to_owned)
}

fn skip<T>() -> Option<T> {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(env::var_os("CI").is_none(), "{test} needs PostgreSQL's initdb, which CI must install");
    // Past the test harness, which hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped on PostgreSQL, since initdb is not installed: {test}");
    None
}
