//! Drives the built binary as its user would.
#![allow(dead_code, clippy::unwrap_used, reason = "each test program uses its own part of this")]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use aws_lc_rs::hmac;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The binary in an empty folder of its own, with none of this machine's environment but the PATH.
pub(crate) struct Flakescope {
    folder: TempDir,
    env: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Output {
    /// Both streams, without the line breaks that wrapping put in.
    pub(crate) fn words(&self) -> String {
        Vec::from_iter(self.stdout.split_whitespace().chain(self.stderr.split_whitespace())).join(" ")
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:#?}"))
    }
}

impl Flakescope {
    pub(crate) fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new() }
    }

    pub(crate) fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.into(), value.to_string()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flakescope"));
        command.current_dir(&self.folder).args(arguments).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).envs(self.env.iter().cloned());
        command
    }

    /// A script in the same folder and environment, that finds `flakescope` on its PATH and can commit.
    pub(crate) fn bash(&self, script: &str) -> Output {
        let mut bash = Command::new("bash");
        bash.current_dir(&self.folder).args(["-e", "-o", "pipefail", "-c", script]).env_clear();
        for role in ["AUTHOR", "COMMITTER"] {
            bash.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.test");
        }
        let folder = Path::new(env!("CARGO_BIN_EXE_flakescope")).parent().unwrap();
        bash.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        bash.envs(self.env.iter().cloned()).output().unwrap().into()
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        self.run_with_input(arguments, b"")
    }

    pub(crate) fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
        thread::spawn(move || stdin.write_all(&input));
        child.wait_with_output().unwrap().into()
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub(crate) fn ask(&self, arguments: &[&str]) -> Value {
        let output = self.run(&[arguments, &["--format", "json"]].concat());
        assert_eq!(output.status, 0, "{arguments:?} gave {output:#?}");
        output.json()
    }

    pub(crate) fn serve(&self) -> Server {
        self.listen("serve")
    }

    /// Starts `serve` or `demo` on a free port of the loopback interface.
    pub(crate) fn listen(&self, subcommand: &str) -> Server {
        self.listen_at(subcommand, 0)
    }

    pub(crate) fn listen_at(&self, subcommand: &str, port: u16) -> Server {
        let mut child = self
            .command(&[subcommand, "--listen", &format!("127.0.0.1:{port}")])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (lines, log) = (BufReader::new(child.stderr.take().unwrap()).lines(), Arc::<Mutex<String>>::default());
        let written = log.clone();
        thread::spawn(move || lines.map_while(Result::ok).for_each(|line| *written.lock().unwrap() += &(line + "\n")));
        let mut server = Server { child, url: String::new(), log };
        server.url = eventually("the server listens", || {
            assert!(server.child.try_wait().unwrap().is_none(), "the server ended: {}", server.log());
            Some(server.log().split_once("Serving on ")?.1.split_whitespace().next()?.to_owned())
        });
        server
    }
}

/// Killed when dropped.
pub(crate) struct Server {
    pub(crate) child: Child,
    pub(crate) url: String,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn logs(&self, words: &str) {
        eventually(words, || self.log().contains(words).then_some(()));
    }

    /// GitHub's webhook for a finished workflow run of `acme/shop`. Gives the reply's status.
    pub(crate) fn deliver(&self, secret: &str, id: u64, attempt: u32) -> u16 {
        let run = json!({"id": id, "run_attempt": attempt});
        let body =
            json!({"action": "completed", "workflow_run": run, "repository": {"full_name": "acme/shop"}}).to_string();
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
        let headers =
            [("x-github-event", "workflow_run"), ("x-hub-signature-256", &format!("sha256={}", hex::encode(tag)))];
        self.send("POST", "/api/v1/webhooks/github", &headers, body).status
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], Vec::new())
    }

    pub(crate) fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Reply {
        request(method, &format!("{}{path}", self.url), headers, body)
    }

    /// The link that it printed for whoever started it.
    pub(crate) fn link(&self) -> String {
        eventually("the link is printed", || Some(self.log().split_once("open this once: ")?.1.lines().next()?.into()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: reqwest::header::HeaderMap,
    pub(crate) body: String,
}

impl Reply {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("no JSON in {self:#?}"))
    }
}

/// Waits for a condition, with a deadline that only a broken test reaches.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(Instant::now() < deadline, "it never came true that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// On a thread of its own, so that it works inside an async test too.
pub(crate) fn request(method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Reply {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let request = client.request(method.parse().unwrap(), url).body(body.into());
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let exchange = async move {
        let reply = request.send().await.unwrap();
        Reply { status: reply.status().as_u16(), headers: reply.headers().clone(), body: reply.text().await.unwrap() }
    };
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::spawn(move || runtime().block_on(exchange)).join().unwrap()
}

/// For a server whose address must be known before it starts.
pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(crate) fn program(names: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let places = names.iter().flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)));
    places.into_iter().find(|file| file.is_file())
}

/// Whether these programs are there. If not, it says that the test is skipped.
pub(crate) fn has(programs: &[&str]) -> bool {
    programs.iter().find(|name| program(&[name]).is_none()).inspect(|name| skip(name)).is_none()
}

/// Says that a test lacks something, which in CI is a failure.
pub(crate) fn skip(needs: &str) {
    let why = format!("{} needs {needs}", thread::current().name().unwrap_or("a test"));
    assert!(std::env::var_os("CI").is_none(), "{why}");
    // Not eprintln, which the test harness would hide.
    let _ = writeln!(std::io::stderr(), "skipped: {why}");
}

/// Runs the scripts of `tests/browser`.
pub(crate) struct Browser {
    node: PathBuf,
    chromium: PathBuf,
}

impl Browser {
    const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser");

    pub(crate) fn find() -> Option<Self> {
        let named = std::env::var_os("CHROMIUM").map(Into::into);
        let chromium = named.or_else(|| program(&["chromium", "chromium-browser", "google-chrome"]));
        let found = chromium.zip(program(&["node"])).filter(|_| Path::new(Self::FOLDER).join("node_modules").is_dir());
        if found.is_none() {
            skip("Chromium, Node.js, and `npm ci` in server/tests/browser");
        }
        found.map(|(chromium, node)| Self { node, chromium })
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str, variables: &[(&str, &str)]) {
        let mut node = Command::new(&self.node);
        node.args(["--test-reporter=spec", script]).current_dir(Self::FOLDER).env("CHROMIUM", &self.chromium);
        let output =
            node.env("BINARY", env!("CARGO_BIN_EXE_flakescope")).envs(variables.iter().copied()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
}
