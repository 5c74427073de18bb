//! The database connectors, through the binary, against real servers.
#![cfg(all(feature = "cli", feature = "sql"))]
#![allow(clippy::unwrap_used, missing_docs)]

#[path = "../common/binary.rs"]
mod binary;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "doris")]
#[path = "../common/doris.rs"]
mod doris_double;
#[path = "../common/mysql.rs"]
mod mysql_server;
#[path = "../common/postgres.rs"]
mod postgres_server;

mod connections;
mod crashes;
#[cfg(feature = "doris")]
mod doris;
mod increments;
mod proxy;
mod reading;
mod servers;
mod transformers;
mod values;
mod writing;
