//! The command line.

mod advice;
mod annotate;
mod archive;
mod bisect;
mod board;
mod causes;
mod ci;
mod classify;
mod commands;
mod db;
mod decisions;
mod diagnose;
mod doctor;
mod exec;
mod fix;
mod ingest;
mod init;
mod lines;
mod output;
mod parse;
mod plan;
mod quarantine;
mod ready;
#[cfg(test)]
mod reference;
mod report;
mod run;
mod search;
mod sources;
mod tables;
mod tokens;
mod upload;
mod verdicts;
mod verify;
mod worker;

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use store::Address;
use tracing_subscriber::EnvFilter;

pub(crate) use self::output::Exit;
use self::output::Format;
use crate::{config::Config, filter::FilterArgs};

const EXAMPLES: &str = "\
Examples:
  flakescope demo                                    Browse a simulated history
  flakescope init                                    Read this checkout's runs on GitHub
  flakescope ingest prow gs://BUCKET/logs/JOB        Read a Prow job's last 30 days
  flakescope ingest junit reports/ --branch main     Store one run from JUnit files
  flakescope report tests                            Flake rates, worst first
  flakescope recommend                               What to change, and why

Exit status: 0 done or yes, 1 the answer is no, 2 could not do it, 3 not enough evidence.";

const SERVE_EXAMPLES: &str = "\
Examples:
  flakescope serve
  flakescope serve --listen 0.0.0.0:8080 --db postgres://flakescope@db/flakescope";

const MCP_EXAMPLES: &str = "\
Examples:
  flakescope mcp --db /srv/flakescope.db    The command to give an agent for its MCP server";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  flakescope completions bash > ~/.local/share/bash-completion/completions/flakescope
  flakescope completions fish > ~/.config/fish/completions/flakescope.fish";

/// Tells a team why its end-to-end tests fail and what to change.
#[derive(Parser)]
#[command(name = "flakescope", version, after_help = EXAMPLES)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Cli {
    /// A SQLite path or a postgres:// URL [default: flakescope.db]. Without it, commands that ask or decide go to the
    /// server in FLAKESCOPE_URL, if that is set
    #[arg(long, global = true, env = "FLAKESCOPE_DB", hide_env_values = true)]
    #[arg(value_name = "PATH_OR_URL")]
    pub(crate) db: Option<Address>,
    /// The config file [default: flakescope.toml, where present]
    #[arg(long, global = true, env = "FLAKESCOPE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The project to ask about or to store into
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// The form of the result
    #[arg(long, global = true, value_enum, default_value_t)]
    pub(crate) format: Format,
    /// The form of the logs on stderr; FLAKESCOPE_LOG sets their level
    #[arg(long, global = true, value_enum, env = "FLAKESCOPE_LOG_FORMAT", default_value = "text")]
    #[arg(hide_short_help = true, value_name = "FORMAT")]
    pub(crate) log_format: LogFormat,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "a process has one")]
pub(crate) enum Command {
    #[command(flatten)]
    Once(commands::Command),
    /// Serve the pages and the API, and keep the configured sources current
    #[command(after_help = SERVE_EXAMPLES)]
    Serve(ServeArgs),
    /// Serve a simulated history, to see what flakescope does
    #[command(after_help = "Examples:\n  flakescope demo\n  flakescope demo --listen 127.0.0.1:9000")]
    Demo(ServeArgs),
    /// Answer a coding agent's questions over the Model Context Protocol, on stdin and stdout
    #[command(after_help = MCP_EXAMPLES)]
    Mcp,
    /// Print a completion script for a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The address that the server listens on
    #[arg(long, value_name = "ADDR", env = "FLAKESCOPE_LISTEN", default_value = "127.0.0.1:8080")]
    pub(crate) listen: String,
}

impl Cli {
    pub(crate) fn from_environment() -> Self {
        Self::parse_from(with_filters_last(std::env::args_os().collect()))
    }

    /// Some commands need none, and must work beside a broken one.
    pub(crate) fn load_config(&self) -> Result<Config> {
        use commands::Command::{Cleanup, Init, Parse, Ready};
        let load = || Config::load(self.config.as_deref(), self.project.as_deref());
        match self.command {
            Command::Once(Init(_) | Parse(_) | Ready(_)) | Command::Demo(_) | Command::Completions { .. } => {
                Ok(Config::empty_at(None))
            }
            // A pending cleanup was written down with its command, and must not wait for a typo to be mended.
            Command::Once(Cleanup) => Ok(load().unwrap_or_else(|error| {
                tracing::warn!("{error:#}");
                Config::empty_at(self.config.clone())
            })),
            _ => load(),
        }
    }

    pub(crate) fn print_completions(shell: clap_complete::Shell) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "flakescope", &mut script);
        output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Yes)
    }
}

impl LogFormat {
    pub(crate) fn start(self) -> Self {
        let level =
            EnvFilter::try_from_env("FLAKESCOPE_LOG").unwrap_or_else(|_| EnvFilter::new("warn,flakescope=info"));
        let logs = tracing_subscriber::fmt().with_env_filter(level).with_writer(std::io::stderr).with_target(false);
        match self {
            Self::Text => logs.init(),
            Self::Json => logs.json().flatten_event(true).init(),
        }
        self
    }

    pub(crate) fn tell_of(self, error: &anyhow::Error) -> Exit {
        match self {
            Self::Text => eprintln!("error: {}", model::text::printable(&format!("{error:#}"))),
            Self::Json => tracing::error!("{error:#}"),
        }
        Exit::Failed
    }
}

/// Lets filters stand before the subcommand too. Clap's global options would do that, but every command would then
/// accept and list them, whether or not it can honour them.
fn with_filters_last(arguments: Vec<OsString>) -> Vec<OsString> {
    let filters = FilterArgs::augment_args(clap::Command::new(""));
    let is_filter = |flag: &str| filters.get_arguments().any(|argument| argument.get_long() == Some(flag));
    let mut arguments = arguments.into_iter().peekable();
    let (mut kept, mut moved): (Vec<_>, Vec<_>) = (arguments.next().into_iter().collect(), Vec::new());
    while let Some(option) = arguments.next_if(|argument| argument.to_string_lossy().starts_with("--")) {
        let text = option.to_string_lossy().into_owned();
        let (flag, has_value) = text[2..].split_once('=').map_or((&text[2..], false), |(flag, _)| (flag, true));
        let value = if has_value { None } else { arguments.next() };
        (if is_filter(flag) { &mut moved } else { &mut kept }).extend([option].into_iter().chain(value));
    }
    kept.extend(std::iter::from_fn(|| arguments.next_if(|argument| argument != "--")));
    kept.into_iter().chain(moved).chain(arguments).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        Cli::command().debug_assert();
    }

    /// Also those of its subcommands.
    fn examples_of(command: &clap::Command) -> Vec<String> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let own: Vec<_> = help.lines().filter(|line| line.contains("flakescope ")).map(String::from).collect();
        assert!(help.starts_with("Examples:") && !own.is_empty(), "`{}` has no example", command.get_name());
        own.into_iter().chain(command.get_subcommands().flat_map(examples_of)).collect()
    }

    #[test]
    fn every_command_has_examples_and_they_parse() {
        // Words and quoted strings, up to a redirection, a pipe or the gap before a remark.
        let example = regex::Regex::new(r#"^  (?:.*[ (])??(flakescope(?: (?:'[^']*'|"[^"]*"|[^\s<>|)]+))*)"#).unwrap();
        let word = regex::Regex::new(r#"'[^']*'|"[^"]*"|\S+"#).unwrap();
        for line in examples_of(&Cli::command()) {
            let Some(found) = example.captures(&line) else { continue };
            let words = word.find_iter(&found[1]).map(|word| word.as_str().trim_matches(['\'', '"']));
            assert_eq!(Cli::try_parse_from(words).err().map(|error| error.to_string()), None, "{line}");
        }
    }

    #[test]
    fn filters_may_come_before_the_subcommand() {
        let moved =
            with_filters_last("f --days 7 --db x --branch=main report tests".split(' ').map(Into::into).collect());
        assert_eq!(moved.join(" ".as_ref()), "f --db x report tests --days 7 --branch=main");
    }
}
