//! Stand-ins on loopback for the services that flakescope talks to, for tests.
