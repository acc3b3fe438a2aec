use model::Secret;

/// A variable that is set to nothing counts as not set, as CI systems leave them for missing secrets.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Secrets come from the environment, never from a file.
pub fn secret(name: &str) -> Option<Secret> {
    variable(name).map(Secret::new)
}
