//! Finds an execution's processes by a variable that they all inherit. A remembered process id would not do: after a
//! crash or a restart, it may be another program's.

use std::{fs, path::PathBuf, process::Command};

use rustix::process::{Pid, getpgrp};

/// Holds the execution's name.
pub(super) const MARK: &str = "FLAKESCOPE_RUN_NAME";

/// The process groups that have a marked member.
pub(super) fn groups_of(name: &str) -> Vec<Pid> {
    let mark = format!("{MARK}={name}");
    let has_mark = |process: &PathBuf| {
        let environment = fs::read(process.join("environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes())
    };
    let mut groups: Vec<Pid> = match processes() {
        Some(all) => all.filter(has_mark).filter_map(living_group).collect(),
        None => groups_by_ps(&mark),
    };
    groups.sort_by_key(|group| group.as_raw_nonzero());
    groups.dedup();
    groups.retain(|group| *group != getpgrp());
    groups
}

/// False where only zombies are left, as in a container whose first process reaps nothing.
pub(super) fn has_living_member(group: Pid) -> bool {
    processes().is_none_or(|all| all.filter_map(living_group).any(|own| own == group))
}

/// The folder of each. None on a system without `/proc`.
fn processes() -> Option<impl Iterator<Item = PathBuf>> {
    let is_process = |entry: &fs::DirEntry| entry.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok());
    Some(fs::read_dir("/proc").ok()?.flatten().filter(is_process).map(|entry| entry.path()))
}

fn living_group(process: PathBuf) -> Option<Pid> {
    let status = fs::read_to_string(process.join("stat")).ok()?;
    // After the name come the state, the parent and the group.
    let mut fields = status.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    as_group(fields.nth(1)?)
}

/// To signal group 1 would be to signal every process.
fn as_group(number: &str) -> Option<Pid> {
    Pid::from_raw(number.parse().ok().filter(|number| *number > 1)?)
}

/// macOS prints a process's environment after its command.
fn groups_by_ps(mark: &str) -> Vec<Pid> {
    let listing = Command::new("ps")
        .args(["-xEww", "-o", "pgid=,command="])
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let group_if_marked = |line: &str| {
        let mut words = line.split_whitespace();
        as_group(words.next()?).filter(|_| words.any(|word| word == mark))
    };
    String::from_utf8_lossy(&listing).lines().filter_map(group_if_marked).collect()
}
