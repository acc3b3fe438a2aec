//! Stand-ins on loopback for the services that flakescope talks to, for tests.

#![allow(clippy::unwrap_used, reason = "a fake that cannot start should fail its test")]

pub mod bucket;
pub mod cluster;
pub mod files;
pub mod github;
pub mod http;
pub mod keys;
pub mod postgres;
pub mod testgrid;
