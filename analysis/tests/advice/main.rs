//! Statuses, rates and advice on simulated histories whose truth is known.
#![allow(clippy::unwrap_used)]

mod accuracy;
mod causes;
mod patches;
mod rates;
mod regions;
mod simulation;
mod source_patches;
mod timeouts;
mod untidy;
mod windows;
