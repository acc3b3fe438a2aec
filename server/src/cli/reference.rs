//! Writes `docs/reference/commands.md` from the definition of the command line.

use clap::{Arg, Args, Command, CommandFactory};
use expect_test::expect_file;

use super::Cli;
use crate::{filter::FilterArgs, run_args::RunArgs};

const HEAD: &str = "\
# Commands

<!-- Generated from the command line's definition. To update it: UPDATE_EXPECT=1 cargo test -p flakescope reference -->

`flakescope COMMAND --help` prints the same as this page. Results go to stdout, and progress, warnings and logs to stderr.

| Exit status | Meaning |
| --- | --- |
| 0 | It is done, or the answer is yes. |
| 1 | The answer is no: a gate is closed, a fix is not confirmed, or tests failed. |
| 2 | It could not be done, because of the usage, the config, the input or a fault. |
| 3 | There is not enough evidence. |
";

fn row(argument: &Arg) -> String {
    let value =
        argument.get_value_names().map_or(argument.get_id().as_str().to_uppercase(), |names| names[0].to_string());
    let takes_value = argument.get_action().takes_values();
    let name = match argument.get_long() {
        Some(long) if takes_value => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None => value,
    };
    let mut parts = Vec::from_iter(argument.get_help().map(ToString::to_string));
    let choices =
        Vec::from_iter(argument.get_possible_values().iter().map(|choice| format!("`{}`", choice.get_name())));
    parts.extend((takes_value && !choices.is_empty()).then(|| format!("[one of {}]", choices.join(", "))));
    let default = argument.get_default_values().first().filter(|_| takes_value);
    parts.extend(default.map(|value| format!("[default: {}]", value.display())));
    parts.extend(argument.get_env().map(|name| format!("[variable: `{}`]", name.display())));
    format!("| `{name}` | {} |\n", parts.join(" ").replace('|', "\\|"))
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments.filter(|argument| !argument.is_hide_set()).map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}") }
}

/// `shared` are the groups of options that many commands have, each with its title.
fn section(path: &str, command: &Command, shared: &[(&str, Command)]) -> String {
    let path = format!("{path}{} ", command.get_name());
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let mut text = format!("\n## {}\n\n{}.\n", path.trim_end(), about.trim_end_matches('.'));
    let mut own = Vec::from_iter(command.get_arguments());
    for (title, group) in shared {
        if group.get_arguments().all(|argument| own.iter().any(|own| row(own) == row(argument))) {
            own.retain(|own| group.get_arguments().all(|argument| row(own) != row(argument)));
            text += &format!("It takes the [{}](#{}).\n", title.to_lowercase(), title.to_lowercase().replace(' ', "-"));
        }
    }
    text += &table(own.into_iter());
    text.extend(command.get_after_help().map(|examples| format!("\n```text\n{examples}\n```\n")));
    text + &command.get_subcommands().map(|inner| section(&path, inner, shared)).collect::<String>()
}

#[test]
fn the_reference_has_every_command() {
    let (cli, mut page) = (Cli::command(), format!("{HEAD}\n| Command | Purpose |\n| --- | --- |\n"));
    for command in cli.get_subcommands() {
        page += &format!("| [`{0}`](#{0}) | {1} |\n", command.get_name(), command.get_about().unwrap());
    }
    page += &format!("\n## Global options\n{}", table(cli.get_arguments()));
    let shared = [
        ("Filters", FilterArgs::augment_args(Command::new(""))),
        ("Options that describe a run", RunArgs::augment_args(Command::new(""))),
    ];
    page.extend(shared.iter().map(|(title, group)| format!("\n## {title}\n{}", table(group.get_arguments()))));
    page.extend(cli.get_subcommands().map(|command| section("", command, &shared)));
    expect_file!["../../../docs/reference/commands.md"].assert_eq(&page);
}
