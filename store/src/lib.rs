//! Stores runs in SQLite or PostgreSQL.
