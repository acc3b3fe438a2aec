//! One program for all targets, so that there is one to link. `fuzz/run` builds and starts it.
#![no_main]

use std::{env, sync::LazyLock};

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match env::var("FUZZ_TARGET").as_deref() {
    Ok("junit") => flakescope_fuzz::junit,
    Ok("testgrid") => flakescope_fuzz::testgrid,
    Ok("timeline") => flakescope_fuzz::timeline,
    Ok("log") => flakescope_fuzz::log,
    #[cfg(fuzzing)]
    Ok("columns") => flakescope_fuzz::columns,
    _ => panic!("FUZZ_TARGET must be junit, testgrid, timeline, log or columns"),
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |bytes: &[u8]| TARGET(bytes));
