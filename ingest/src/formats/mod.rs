//! Readers of test reports, chosen by content.
