//! A suite of two tests against a small TCP service. The service warms a cache before it listens, which usually
//! takes 170 ms, and the test that waits for it allows what `config.yaml` says. Sometimes that is not enough.

use std::{
    env,
    f64::consts::PI,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    process::ExitCode,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

/// Between 0 and 1. With `DRAWS` naming a file, successive runs step evenly through that range, so that a
/// demonstration always goes the same way.
fn luck() -> io::Result<f64> {
    let Some(path) = env::var_os("DRAWS") else { return Ok(RandomState::new().hash_one(0) as f64 / u64::MAX as f64) };
    let mut draws = File::options().create(true).append(true).open(path)?;
    draws.write_all(b".")?;
    Ok((draws.metadata()?.len() as f64 * 0.618_033_988_75).fract())
}

fn start_service(warm_up: Duration) -> io::Result<mpsc::Receiver<TcpStream>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (ready, connection) = mpsc::channel();
    thread::spawn(move || -> io::Result<()> {
        thread::sleep(warm_up);
        let _ = ready.send(TcpStream::connect(listener.local_addr()?)?);
        listener.accept()?.0.write_all(b"hello")
    });
    Ok(connection)
}

fn greets(warm_up: Duration, limit: Duration) -> Result<(), String> {
    let connection = start_service(warm_up).map_err(|error| error.to_string())?.recv_timeout(limit);
    let mut stream = connection.map_err(|_| format!("Timed out after {:.3}s waiting for the service", limit.as_secs_f64()))?;
    let mut greeting = String::new();
    stream.read_to_string(&mut greeting).map_err(|error| error.to_string())?;
    if greeting == "hello" { Ok(()) } else { Err(format!("expected hello, got {greeting}")) }
}

fn main() -> io::Result<ExitCode> {
    let config = fs::read_to_string("config.yaml")?;
    let written = config.split_once("default/wait-service: [\"").and_then(|(_, rest)| rest.split_once("ms\"")?.0.parse().ok());
    let limit = Duration::from_millis(written.ok_or_else(|| io::Error::other("config.yaml has no wait-service in ms"))?);
    // A log-logistic spread, which is close to the log-normal one that real start-up times have.
    let luck = luck()?.clamp(0.01, 0.99);
    let warm_up = Duration::from_secs_f64(0.17 * (luck / (1.0 - luck)).powf(0.25 * 3f64.sqrt() / PI));

    let (mut cases, mut passed) = (String::new(), true);
    let tests = [("greets with a warm cache", Duration::ZERO, Duration::from_secs(30)), ("greets after a cold start", warm_up, limit)];
    for (name, warm_up, limit) in tests {
        let began = Instant::now();
        let failure = greets(warm_up, limit).err().map(|message| format!("<failure message=\"{message}\"/>"));
        passed &= failure.is_none();
        let (seconds, failure) = (began.elapsed().as_secs_f64(), failure.unwrap_or_default());
        cases += &format!("<testcase name=\"{name}\" time=\"{seconds:.3}\">{failure}</testcase>\n");
    }
    let report = env::var("ARTIFACTS").unwrap_or(".".into()) + "/junit.xml";
    fs::write(report, format!("<testsuite name=\"service\">\n{cases}</testsuite>\n"))?;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
