//! Helpers that the test programs share.
#![allow(dead_code, reason = "each test program uses some of them")]

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use forebay::{Batch, Channel, Error};

/// Long enough that only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `condition` holds. For what another process or a timer does in its own time.
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let give_up = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Commits the bodies as one transaction.
pub fn put_all<T: ToString>(channel: &Channel, bodies: impl IntoIterator<Item = T>) {
    let mut tx = channel.begin();
    bodies.into_iter().for_each(|body| tx.put(body.to_string()).unwrap());
    tx.commit().unwrap();
}

pub fn texts(batch: &Batch) -> Vec<String> {
    batch.iter().map(|event| String::from_utf8(event.body().to_vec()).unwrap()).collect()
}

/// Takes and commits everything that is there now.
pub fn drain(channel: &Channel) -> Vec<String> {
    let mut bodies = Vec::new();
    loop {
        match channel.try_take(1000) {
            Ok(batch) => {
                bodies.extend(texts(&batch));
                batch.commit().unwrap();
            }
            Err(Error::Empty | Error::Finished) => return bodies,
            Err(error) => panic!("{error}"),
        }
    }
}

pub fn numbers(range: std::ops::Range<u64>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// Runs `sql` in the system's own `sqlite3` shell, read-only.
pub fn sqlite3(store: &Path, sql: &str) -> String {
    let output = Command::new("sqlite3")
        .args(["-readonly", "-cmd", ".timeout 5000"])
        .arg(store)
        .arg(sql)
        .output();
    let output = output.expect("these tests need the sqlite3 shell, which scripts/test installs");
    assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

/// A store's files together.
pub fn size_on_disk(store: &Path) -> u64 {
    let size = |suffix| {
        std::fs::metadata(format!("{}{suffix}", store.display())).map_or(0, |file| file.len())
    };
    ["", "-wal", "-shm", "-aux/ballast"].into_iter().map(size).sum()
}

#[macro_export]
macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
