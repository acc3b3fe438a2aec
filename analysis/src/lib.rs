//! Finds flakes, breakages and advice in a history of runs.
