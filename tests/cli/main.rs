//! The real binary.
#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, missing_docs)]

#[path = "../common/binary.rs"]
mod binary;
#[path = "../common/mod.rs"]
mod common;

mod crashes;
mod help;
mod job_files;
mod queue_commands;
mod runs;
mod text_files;
