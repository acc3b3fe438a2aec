//! Which settings and names say that a job is one shard of several.

use std::sync::LazyLock;

use regex::Regex;

/// Whether a matrix's key, with this value, numbers or counts the shards.
pub fn is_shard_setting(key: &str, value: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['_', '-'], "");
    let is_about_shards = ["shard", "split", "chunk", "partition", "slice"].iter().any(|word| key.contains(word))
        || ["cinodeindex", "cinodetotal", "nodeindex", "containers", "group", "part", "index"].contains(&key.as_str());
    is_about_shards && value.split('/').all(|number| number.parse::<u32>().is_ok())
}

/// A job's name without the `shard 2`, `2/4` or `2 of 4` in it, and that number.
pub fn split_shard(name: &str) -> Option<(String, u32)> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let (word, of) = (r"(?:shard|split|chunk|partition)[ #_-]?", r" ?(?:/|of) ?(\d{1,4})\b");
        let pattern = format!(r"(?i-u)(?:, |[ _-]*)(?:{word}(\d{{1,4}})\b(?:{of})?|(?:^|[ (\[])(\d{{1,4}}){of})");
        Regex::new(&pattern).expect("a built-in pattern is valid")
    });
    let found = NUMBER.captures(name)?;
    let numbers: Vec<u32> = found.iter().skip(1).flatten().filter_map(|number| number.as_str().parse().ok()).collect();
    let whole = found.get(0).filter(|_| numbers.is_sorted())?;
    let opening: String = whole.as_str().chars().filter(|c| "([".contains(*c)).flat_map(|c| [' ', c]).collect();
    let rest = format!("{}{opening}{}", &name[..whole.start()], &name[whole.end()..]);
    let rest = rest.replace("(, ", "(").replace(",)", ")").replace(" ()", "").replace(" []", "");
    Some((rest.trim().into(), *numbers.first()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_leaves_the_name_of_its_job() {
        for name in ["unit 2/4", "unit (2/4)", "unit (shard 2)", "unit shard 2 of 4", "unit-shard-2", "unit [2 of 4]"] {
            assert_eq!(split_shard(name), Some(("unit".into(), 2)), "{name}");
        }
        for name in ["unit (linux, 2/4)", "unit (2/4, linux)", "unit (linux) shard 2"] {
            assert_eq!(split_shard(name), Some(("unit (linux)".into(), 2)), "{name}");
        }
        for name in ["unit (3.11)", "unit (18)", "open 24/7", "sharding", "unit (1.29/1.30)"] {
            assert_eq!(split_shard(name), None, "{name}");
        }
    }

    #[test]
    fn a_version_is_no_shard() {
        assert!(
            is_shard_setting("shardIndex", "2")
                && is_shard_setting("ci_node_total", "4")
                && is_shard_setting("split", "1/3")
        );
        assert!(!is_shard_setting("node", "20") && !is_shard_setting("group", "storage"));
    }
}
