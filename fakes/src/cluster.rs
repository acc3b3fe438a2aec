//! A real Trino cluster and a real S3 store on loopback, started from their installed programs.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::{fs::symlink, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

pub const ACCESS_KEY: &str = "archive";
pub const SECRET_KEY: &str = "only-for-tests";

/// Ends when this is dropped, or when this process ends in any way.
struct Daemon(Child);

impl Daemon {
    fn start(folder: &Path, program: &Path, arguments: &[String]) -> Self {
        let log = File::create(folder.join("log")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", r#""$@" </dev/null & read -r _; kill -9 $!; wait"#, "sh"]).arg(program).args(arguments);
        shell.envs([("AWS_ACCESS_KEY_ID", ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]);
        shell.envs([("AWS_REGION", "us-east-1"), ("AWS_EC2_METADATA_DISABLED", "true")]);
        shell.current_dir(folder).process_group(0).stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        Self(shell.spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}

/// All held at once, so that they differ.
fn free_ports<const N: usize>() -> [u16; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|own| own.local_addr().unwrap().port())
}

/// Until the reply has these words.
fn wait_for(folder: &Path, port: u16, path: &str, words: &str) {
    let get = || {
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\nX-Trino-User: tests\r\n\r\n")?;
        stream.read_to_string(&mut reply).map(|_| reply)
    };
    let deadline = Instant::now() + Duration::from_secs(600);
    while !get().is_ok_and(|reply| reply.contains(words)) {
        let log = fs::read_to_string(folder.join("log")).unwrap_or_default();
        assert!(Instant::now() < deadline && !log.contains("Configuration errors"), "it did not start: {log}");
        thread::sleep(Duration::from_millis(200));
    }
}

/// The folder into which conda-forge's `trino-server` and `seaweedfs` were installed.
pub fn prefix() -> Option<PathBuf> {
    std::env::var_os("TRINO_PREFIX").map(PathBuf::from).filter(|prefix| prefix.join("opt/trino-server").is_dir())
}

/// SeaweedFS. A bucket is made when its first object is written.
pub struct S3 {
    pub url: String,
    _daemon: Daemon,
    _folder: TempDir,
}

impl S3 {
    pub fn start(prefix: &Path) -> Self {
        let (folder, ports) = (TempDir::new().unwrap(), free_ports::<8>());
        let names =
            ["s3", "master", "volume", "filer"].map(|part| [format!("{part}.port"), format!("{part}.port.grpc")]);
        let fixed = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=127.0.0.1 -s3.port.iceberg=0 \
                     -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=100 -volume.minFreeSpace=10MiB \
                     -s3.localSocket=s3.sock -filer.localSocket=filer.sock";
        let own = names.as_flattened().iter().zip(ports).map(|(name, port)| format!("-{name}={port}"));
        let arguments = Vec::from_iter(fixed.split_whitespace().map(String::from).chain(own));
        let daemon = Daemon::start(folder.path(), &prefix.join("bin/weed"), &arguments);
        wait_for(folder.path(), ports[0], "/healthz", "200 OK");
        Self { url: format!("http://127.0.0.1:{}", ports[0]), _daemon: daemon, _folder: folder }
    }
}

/// A coordinator and a worker of 2 GB each. Its catalog `hive` reads files, and the buckets of one S3 store.
pub struct Trino {
    pub url: String,
    _daemons: [Daemon; 2],
    _folder: TempDir,
}

impl Trino {
    /// For a brief life, it does without Java's optimising compiler, which would take more time than it saves.
    pub fn start(prefix: &Path, s3: Option<&S3>, is_brief: bool) -> Self {
        let (folder, home, ports) = (TempDir::new().unwrap(), prefix.join("opt/trino-server"), free_ports::<2>());
        let (root, url) = (folder.path(), format!("http://127.0.0.1:{}", ports[0]));
        for name in ["plugin", "catalog", "metastore", "coordinator", "worker"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        // Loading all its plugins takes minutes.
        symlink(home.join("plugin/hive"), root.join("plugin/hive")).unwrap();
        let mut catalog = format!(
            "connector.name=hive\nhive.metastore=file\nhive.metastore.catalog.dir=file://{}/metastore\n",
            root.display()
        );
        catalog.extend(s3.map(|s3| format!("hive.s3.endpoint={}\nhive.s3.path-style-access=true\n", s3.url)));
        fs::write(root.join("catalog/hive.properties"), catalog).unwrap();
        let start = |(name, port): (&str, u16)| {
            let is_coordinator = name == "coordinator";
            let own = if is_coordinator { "node-scheduler.include-coordinator=false" } else { "" };
            let config = format!(
                "coordinator={is_coordinator}\n{own}\nhttp-server.http.port={port}\nhttp-server.log.enabled=false\n\
                 discovery.uri={url}\nnode.id={name}\nnode.environment=tests\nnode.bind-ip=127.0.0.1\n\
                 node.internal-address=127.0.0.1\nplugin.dir=../plugin\ncatalog.config-dir=../catalog\n"
            );
            fs::write(root.join(name).join("config.properties"), config).unwrap();
            let libraries = format!("{}/lib/*", home.display());
            let arguments = [
                "-Xmx2G",
                "-XX:+UseG1GC",
                if is_brief { "-XX:TieredStopAtLevel=1" } else { "-XX:TieredStopAtLevel=4" },
                "-Djdk.attach.allowAttachSelf=true",
                "-Dconfig=config.properties",
                "-cp",
                &libraries,
                "io.trino.server.TrinoServer",
            ];
            Daemon::start(&root.join(name), &prefix.join("bin/java"), &arguments.map(String::from))
        };
        let daemons = [("coordinator", ports[0]), ("worker", ports[1])].map(start);
        wait_for(&root.join("coordinator"), ports[0], "/v1/info", r#""starting":false"#);
        wait_for(&root.join("worker"), ports[1], "/v1/info", r#""starting":false"#);
        Self { url, _daemons: daemons, _folder: folder }
    }
}
