//! What is added to a test runner's command line: to have a report, and to run only some tests.
//!
//! No shell is involved, and a name is only ever the value of a flag, a variable or a file.

use std::{
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use model::{Test, selection, text};

/// Programs that take a runner's command line as their own arguments.
const LAUNCHERS: [&str; 17] = [
    "python",
    "uv",
    "poetry",
    "pipenv",
    "pdm",
    "hatch",
    "coverage",
    "node",
    "npx",
    "pnpm",
    "yarn",
    "bunx",
    "env",
    "xvfb-run",
    "cargo",
    "cargo-nextest",
    "go",
];
const EARLY_STOPS: [&str; 8] =
    ["x", "exitfirst", "maxfail", "failfast", "fail-fast", "max-fail", "max-failures", "bail"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Pytest,
    Go,
    Ginkgo,
    Nextest,
    Jest,
    Vitest,
    Playwright,
    Other,
}

pub(super) struct Tool {
    pub(super) kind: Kind,
    /// Up to and with the words that name the runner.
    start: Vec<OsString>,
    arguments: Vec<OsString>,
    /// From the word after which the runner reads no flags.
    rest: Vec<OsString>,
    names_passes: bool,
}

pub(super) struct Invocation {
    pub(super) command: Command,
    /// Where it was asked to write one.
    pub(super) report: Option<PathBuf>,
}

/// What one attempt adds to the command.
struct Additions<'a> {
    /// A folder of the attempt's own.
    work: &'a Path,
    flags: Vec<String>,
    variables: Vec<(&'static str, OsString)>,
    /// The user's flags that would select more tests beside ours.
    replaced: &'static [&'static str],
}

impl Additions<'_> {
    fn write(&self, name: &str, content: &str) -> io::Result<PathBuf> {
        let path = self.work.join(name);
        fs::write(&path, content).map(|()| path)
    }
}

/// `maxfail` for `--maxfail=3`.
fn flag_name(argument: &OsString) -> Option<&str> {
    argument.to_str()?.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}

impl Tool {
    pub(super) fn of(mut command: Vec<OsString>, names_passes: bool) -> Self {
        let words = Vec::from_iter(
            command.iter().map(|word| Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or("")),
        );
        let is_launched = words
            .first()
            .is_some_and(|first| LAUNCHERS.contains(&first.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')));
        let runner_at = |at: usize| match words[at..] {
            ["pytest" | "py.test", ..] => Some((Kind::Pytest, at + 1)),
            ["go", "test", ..] => Some((Kind::Go, at + 2)),
            ["ginkgo", "run", ..] => Some((Kind::Ginkgo, at + 2)),
            ["ginkgo", ..] => Some((Kind::Ginkgo, at + 1)),
            ["nextest", "run" | "r", ..] => Some((Kind::Nextest, at + 2)),
            ["jest" | "jest.js", ..] => Some((Kind::Jest, at + 1)),
            ["vitest", ..] => Some((Kind::Vitest, at + 1)),
            ["playwright", "test", ..] => Some((Kind::Playwright, at + 2)),
            _ => None,
        };
        let (kind, named) = (0..words.len())
            .take(if is_launched { usize::MAX } else { 1 })
            .find_map(runner_at)
            .unwrap_or((Kind::Other, words.len().min(1)));
        let mut arguments = command.split_off(named);
        let end = arguments.iter().position(|word| word == "--" || word == "-args").unwrap_or(arguments.len());
        Self { kind, start: command, rest: arguments.split_off(end), arguments, names_passes }
    }

    pub(super) fn arguments(&self) -> &[OsString] {
        &self.arguments
    }

    fn has_flag(&self, names: &[&str]) -> bool {
        self.arguments.iter().filter_map(flag_name).any(|name| names.contains(&name))
    }

    pub(super) fn stops_early(&self) -> bool {
        match self.kind {
            Kind::Other => false,
            // Its -x prints commands.
            Kind::Go => {
                self.has_flag(&["failfast", "ginkgo.fail-fast"])
                    || env::var("GOFLAGS").is_ok_and(|flags| flags.contains("failfast"))
            }
            _ => self.has_flag(&EARLY_STOPS),
        }
    }

    /// These two have other statuses for their own errors.
    pub(super) fn is_status_of_failed_tests(&self, status: u8) -> bool {
        match self.kind {
            Kind::Pytest => status == 1,
            Kind::Nextest => status == 100,
            _ => true,
        }
    }

    /// Without `asks_for_report`, its user has said where the reports are.
    pub(super) fn invocation(
        &self,
        work: &Path,
        asks_for_report: bool,
        only: Option<&[&Test]>,
    ) -> io::Result<Invocation> {
        let mut more = Additions { work, flags: Vec::new(), variables: Vec::new(), replaced: &[] };
        let report = if asks_for_report { self.ask_for_report(&mut more, only.is_some())? } else { None };
        if let Some(tests) = only {
            self.select(&mut more, tests)?;
        }
        match self.kind {
            Kind::Go if only.is_some() || self.names_passes => more.flags.push("-v".into()),
            // By default it stops at the first failure, and then nothing could be excused.
            Kind::Nextest if !self.stops_early() && !self.has_flag(&["no-fail-fast", "nff"]) => {
                more.flags.push("--no-fail-fast".into())
            }
            _ => {}
        }
        let (mut theirs, mut words) = (Vec::new(), self.arguments.iter());
        while let Some(word) = words.next() {
            match flag_name(word).is_some_and(|name| more.replaced.contains(&name)) {
                true if !word.to_string_lossy().contains('=') => drop(words.next()),
                true => {}
                false => theirs.push(word.clone()),
            }
        }
        let ours = Vec::from_iter(more.flags.into_iter().map(OsString::from));
        // Ginkgo reads no flag after a package.
        let middle = if self.kind == Kind::Ginkgo { [ours, theirs] } else { [theirs, ours] }.concat();
        let mut words = self.start.iter().chain(&middle).chain(&self.rest);
        let mut command = Command::new(words.next().ok_or_else(|| io::Error::other("there is no command"))?);
        // The tests have no need of the token that uploads them.
        command.args(words).envs(more.variables).env_remove("FLAKESCOPE_TOKEN");
        Ok(Invocation { command, report })
    }

    /// Never in a way that takes a report or a reporter from its user.
    fn ask_for_report(&self, more: &mut Additions<'_>, is_rerun: bool) -> io::Result<Option<PathBuf>> {
        let [xml, json] = ["junit.xml", "report.json"].map(|name| more.work.join(name));
        let is_configured = |starts: &[&str], marks: &[&str]| {
            let files = fs::read_dir(".").into_iter().flatten().flatten();
            let files =
                files.filter(|file| starts.iter().any(|start| file.file_name().to_string_lossy().starts_with(start)));
            let mut texts =
                files.filter_map(|file| fs::read_to_string(file.path()).ok()).chain(env::var("PYTEST_ADDOPTS"));
            texts.any(|text| marks.iter().any(|mark| text.contains(mark)))
        };
        let report = match self.kind {
            Kind::Pytest
                if !self.has_flag(&["junitxml", "junit-xml"])
                    && !is_configured(
                        &["pytest.", "pyproject.toml", "tox.ini", "setup.cfg"],
                        &["--junitxml", "--junit-xml"],
                    ) =>
            {
                more.flags.push(format!("--junitxml={}", xml.display()));
                xml
            }
            Kind::Ginkgo if !self.has_flag(&["json-report", "junit-report", "output-dir"]) => {
                more.flags
                    .extend([format!("--output-dir={}", more.work.display()), "--json-report=report.json".into()]);
                json
            }
            Kind::Nextest => {
                let config = format!("[profile.default.junit]\npath = {}\n", serde_json::json!(xml));
                more.flags
                    .push(format!("--tool-config-file=flakescope:{}", more.write("nextest.toml", &config)?.display()));
                xml
            }
            Kind::Jest
                if !self.has_flag(&["testResultsProcessor"])
                    && !is_configured(&["jest.config.", "package.json"], &["testResultsProcessor"]) =>
            {
                more.flags.push(format!(
                    "--testResultsProcessor={}",
                    more.write("jest.cjs", include_str!("plugins/jest.cjs"))?.display()
                ));
                json
            }
            Kind::Vitest
                if !self.has_flag(&["outputFile", "outputFile.junit"])
                    && !is_configured(&["vitest.config.", "vite.config."], &["reporters"]) =>
            {
                if !self.has_flag(&["reporter"]) {
                    more.flags.push("--reporter=default".into());
                    more.flags.extend(env::var_os("GITHUB_ACTIONS").map(|_| "--reporter=github-actions".into()));
                }
                more.flags.extend(["--reporter=junit".into(), format!("--outputFile.junit={}", xml.display())]);
                xml
            }
            Kind::Playwright => {
                more.variables.push((
                    "PW_TEST_REPORTER",
                    more.write("playwright.cjs", include_str!("plugins/playwright.cjs"))?.into(),
                ));
                // Its user's HTML report is to show the whole suite.
                more.flags.extend(is_rerun.then(|| "--reporter=line".into()));
                json
            }
            _ => return Ok(None),
        };
        Ok(Some(report))
    }

    fn select(&self, more: &mut Additions<'_>, tests: &[&Test]) -> io::Result<()> {
        let names = Vec::from_iter(tests.iter().map(|test| test.name()));
        let focus = Vec::from_iter(names.iter().map(|name| text::name_pattern(name))).join("|");
        more.variables.extend([("FLAKESCOPE_TESTS", names.join("\n").into()), ("FLAKESCOPE_FOCUS", focus.into())]);
        let (flags, replaced): (_, &[&str]) = match self.kind {
            Kind::Pytest => {
                let one = |test: &&Test| [test.classname(), test.name()].map(text::name_pattern).join("::");
                more.write("selected.txt", &Vec::from_iter(tests.iter().map(one)).join("|"))?;
                more.write("flakescope_select.py", include_str!("plugins/flakescope_select.py"))?;
                let theirs = env::var_os("PYTHONPATH");
                let path = env::join_paths(theirs.iter().flat_map(env::split_paths).chain([more.work.into()]));
                more.variables.push(("PYTHONPATH", path.map_err(io::Error::other)?));
                (vec!["-p".into(), "flakescope_select".into()], &[])
            }
            Kind::Go if names.iter().all(|name| selection::is_go_test(name)) => {
                (vec![format!("-run={}", selection::go(tests)), "-count=1".into()], &[])
            }
            Kind::Go => (
                vec![format!("-ginkgo.focus={}", selection::ginkgo(tests)), "-ginkgo.v".into(), "-count=1".into()],
                &["ginkgo.focus"],
            ),
            Kind::Ginkgo => (vec![format!("--focus={}", selection::ginkgo(tests))], &["focus"]),
            Kind::Nextest => (
                vec![format!("--filterset={}", selection::nextest(tests))],
                &["E", "filterset", "filter-expr", "partition"],
            ),
            Kind::Jest | Kind::Vitest => {
                (vec![format!("--testNamePattern={}", selection::jest(tests))], &["t", "testNamePattern"])
            }
            // It empties its folder of traces, which its user will want of the first failure.
            Kind::Playwright => {
                let output = format!("--output={}", more.work.join("output").display());
                (vec![format!("--grep={}", selection::playwright(tests)), output], &["g", "grep", "shard"])
            }
            Kind::Other => (Vec::new(), &[]),
        };
        more.flags.extend(flags);
        more.replaced = replaced;
        Ok(())
    }
}
