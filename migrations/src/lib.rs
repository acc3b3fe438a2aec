//! The SQL migrations of both database engines, embedded.
