//! What holds for every page of the manual.

use regex::Regex;

use crate::{files_in, in_repository, read, support::Flakescope};

fn pages() -> Vec<String> {
    [files_in("docs", ".md"), files_in("examples", ".md"), vec!["README.md".into(), "CONTRIBUTING.md".into()]].concat()
}

/// Each fenced block with its language.
pub(crate) fn blocks(page: &str) -> Vec<(String, String)> {
    let fence = Regex::new(r"(?ms)^```(\w+)\n(.*?)^```$").unwrap();
    fence.captures_iter(&read(page)).map(|found| (found[1].into(), found[2].into())).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, mut broken) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap(), Vec::new());
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        for found in link.captures_iter(&read(&page)) {
            let own = in_repository(&page);
            let file = if found[1].is_empty() { own } else { own.with_file_name(&found[1]) };
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let has = |wanted: &str| text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            if !file.exists() || found.get(2).is_some_and(|wanted| !has(wanted.as_str())) {
                broken.push(format!("{page}: {}", &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_config_that_it_shows_can_be_read() {
    for page in pages() {
        for (_, config) in blocks(&page).iter().filter(|(language, _)| language == "toml") {
            let output = Flakescope::new().write("flakescope.toml", config).run(&["classify", "a message"]);
            assert_eq!(output.status, 0, "{page}: {output:?}");
        }
    }
}

#[test]
fn every_flag_that_it_gives_to_flakescope_exists() {
    let (reference, flag) = (read("docs/reference/commands.md"), Regex::new(r" (--[a-z][a-z-]+)").unwrap());
    let command = Regex::new(r"(?m)(?:^|`)flakescope [^`|#\n]*").unwrap();
    for page in pages() {
        for line in command.find_iter(&read(&page)).filter_map(|line| line.as_str().split(" -- ").next()) {
            for found in flag.captures_iter(line).filter(|found| !["--help", "--version"].contains(&&found[1])) {
                assert!(
                    [' ', '`'].iter().any(|end| reference.contains(&format!("| `{}{end}", &found[1]))),
                    "{page}: {line}"
                );
            }
        }
    }
}

#[test]
fn it_names_this_version() {
    let version = Regex::new(r"flakescope@v([\d.]+\d)|flakescope:([\d.]+\d)").unwrap();
    for page in [pages(), files_in("examples", ".yml")].concat() {
        for found in version.captures_iter(&read(&page)) {
            assert!(found[0].ends_with(env!("CARGO_PKG_VERSION")), "{page}: {}", &found[0]);
        }
    }
}
