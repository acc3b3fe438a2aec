//! The vocabulary of flakescope: runs, results, steps and failures.
