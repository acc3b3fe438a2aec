//! The SQL migrations of both database engines, embedded.
//!
//! The two folders hold the same versions. A released file is never edited: databases keep its checksum.

use sqlx::migrate::Migrator;

pub static SQLITE: Migrator = sqlx::migrate!("./sqlite");
pub static POSTGRES: Migrator = sqlx::migrate!("./postgres");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_engines_have_the_same_versions() {
        let versions =
            |migrator: &Migrator| -> Vec<_> { migrator.iter().map(|m| (m.version, m.description.clone())).collect() };
        assert_eq!(versions(&SQLITE), versions(&POSTGRES));
    }
}
