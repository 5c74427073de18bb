//! What only a store on PostgreSQL has. The contract itself is tested in `tests/channel`.
#![cfg(all(feature = "cli", feature = "postgres"))]
#![allow(clippy::unwrap_used, missing_docs)]

#[path = "../common/binary.rs"]
mod binary;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/postgres.rs"]
mod server;

mod commands;
mod failures;
mod forwarding;
mod ordering;
mod processes;
mod proxy;
mod views;

use forebay::{Channel, Store};

/// The channel `events`, through a connection of its own, as in another process.
fn open(url: &str) -> Channel {
    Store::open(url).unwrap().channel("events").unwrap()
}
