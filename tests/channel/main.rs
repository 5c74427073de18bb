//! Channels through the public API.
#![allow(clippy::unwrap_used, missing_docs)]

#[path = "../common/mod.rs"]
mod common;

#[cfg(feature = "postgres")]
#[path = "../common/postgres.rs"]
mod server;

mod asynchronous;
mod conformance;
mod dead_letters;
mod durable;
mod exchanger;
mod model;
mod no_room;
mod spillable;
mod threads;
mod typed;
mod views;

use std::path::PathBuf;
use std::rc::Rc;

use forebay::{Channel, ChannelBuilder, Kind, Store};

/// Somewhere to open channels of one kind.
pub struct Rig {
    pub kind: Kind,
    /// For a spillable channel: so little memory that nearly everything goes through the disk.
    is_cramped: bool,
    folder: tempfile::TempDir,
    /// For a store on PostgreSQL: its URL, and the server, which stops when the last rig goes.
    server: Option<(String, Rc<dyn Fn()>)>,
}

impl Rig {
    pub fn new(kind: Kind, is_cramped: bool) -> Self {
        Self { kind, is_cramped, folder: tempfile::tempdir().unwrap(), server: None }
    }

    #[cfg(feature = "postgres")]
    pub fn on_postgres() -> Self {
        let server = server::Postgres::start();
        let url = server.url();
        let wipe = move || {
            // The last store's keeper may be in the middle of a query, which is a deadlock.
            let dropped =
                || server.client().batch_execute("DROP SCHEMA IF EXISTS forebay CASCADE").is_ok();
            common::eventually("the schema is dropped", dropped);
        };
        Self { server: Some((url, Rc::new(wipe))), ..Self::new(Kind::Durable, false) }
    }

    /// An empty one of the same kind. On a server, it replaces this one's store.
    pub fn fresh(&self) -> Self {
        self.server.iter().for_each(|(_, wipe)| wipe());
        Self { server: self.server.clone(), ..Self::new(self.kind, self.is_cramped) }
    }

    pub fn has_a_file(&self) -> bool {
        self.kind != Kind::Memory && self.server.is_none()
    }

    pub fn path(&self) -> PathBuf {
        self.server.as_ref().map_or(self.folder.path().join("queue.db"), |(url, _)| url.into())
    }

    pub fn store(&self) -> Store {
        Store::open(self.path()).unwrap()
    }

    pub fn channel(&self) -> Channel {
        self.open(Channel::builder())
    }

    pub fn open(&self, builder: ChannelBuilder) -> Channel {
        match self.kind {
            Kind::Memory => builder.memory(),
            Kind::Durable => builder.durable(&self.store(), "events"),
            Kind::Spillable if self.is_cramped => {
                builder.memory_events(2).spillable(&self.store(), "events")
            }
            Kind::Spillable => builder.spillable(&self.store(), "events"),
        }
        .unwrap()
    }

    /// Closes and opens again; a memory channel, which would not survive that, is kept.
    pub fn reopen(&self, channel: Channel) -> Channel {
        if self.kind == Kind::Memory {
            return channel;
        }
        drop(channel);
        self.store().channel("events").unwrap()
    }
}

/// Makes a test of each `fn(&Rig)` for every kind of channel.
#[macro_export]
macro_rules! for_every_kind {
    ($($test:ident),* $(,)?) => {
        $crate::for_every_kind!(@kind memory, Memory, false, $($test),*);
        $crate::for_every_kind!(@kind durable, Durable, false, $($test),*);
        $crate::for_every_kind!(@kind spillable, Spillable, false, $($test),*);
        $crate::for_every_kind!(@kind spilling, Spillable, true, $($test),*);
        #[cfg(feature = "postgres")]
        mod on_postgres {
            /// One server for all of them, since starting it takes longer than they do.
            #[test]
            fn all() {
                let rig = $crate::Rig::on_postgres();
                $(
                    println!("{}", stringify!($test));
                    super::$test(&rig.fresh());
                )*
            }
        }
    };
    (@kind $module:ident, $kind:ident, $is_cramped:expr, $($test:ident),*) => {
        mod $module {$(
            #[test]
            fn $test() {
                super::$test(&$crate::Rig::new(forebay::Kind::$kind, $is_cramped));
            }
        )*}
    };
}

/// Waits until a producer is blocked on `channel`: only then does its waiting time grow.
pub fn until_a_producer_waits(channel: &Channel) {
    let before = channel.stats().unwrap().producer_wait;
    common::eventually("a producer waits", || channel.stats().unwrap().producer_wait > before);
}

pub fn until_a_consumer_waits(channel: &Channel) {
    let before = channel.stats().unwrap().consumer_wait;
    common::eventually("a consumer waits", || channel.stats().unwrap().consumer_wait > before);
}
