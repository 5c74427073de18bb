//! The flush manager, through its public API.
#![allow(missing_docs, clippy::unwrap_used)]

mod batching;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod restarts;
mod target;
