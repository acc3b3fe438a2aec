//! Executes suites, here or on a CI service.
