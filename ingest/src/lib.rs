//! Turns what CI systems publish into normalised runs.
