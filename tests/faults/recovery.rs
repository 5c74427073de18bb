//! What a process that has only the files finds in the WAL.

use std::process::Command;

use forebay::Store;

use crate::binary::Sandbox;
use crate::common::{size_on_disk, sqlite3};

/// From one page, through several writes, to so many pages that SQLite writes some before the commit.
const TRANSACTION_BYTES: [usize; 7] = [1, 5_000, 520_000, 3 << 20, 10, 24 << 20, 100];

#[test]
fn commits_of_every_size_are_recovered_from_the_wal() {
    let sandbox = Sandbox::new();
    let channel = Store::open(sandbox.path("q.db")).unwrap().channel("events").unwrap();
    let (mut random, mut bodies) = (fastrand::Rng::with_seed(1), Vec::new());
    for (round, mut left) in TRANSACTION_BYTES.into_iter().enumerate() {
        let mut tx = channel.begin();
        while left > 0 {
            let mut body = vec![0; random.usize(1..=left.min(40_000))];
            random.fill(&mut body);
            left -= body.len();
            tx.put(&body).unwrap();
            bodies.push(body);
        }
        tx.commit().unwrap();

        // By another process, since closing a descriptor of ours would drop SQLite's locks. With no
        // `-shm` file beside the copy, every frame has to pass its checksum.
        let copy = format!("cp q.db-wal {round}.db-wal && cp q.db {round}.db");
        assert!(
            Command::new("sh")
                .args(["-c", &copy])
                .current_dir(sandbox.path(""))
                .status()
                .unwrap()
                .success()
        );
        let recovered = Store::open(sandbox.path(&format!("{round}.db"))).unwrap();
        let batch = recovered.channel("events").unwrap().take(usize::MAX).unwrap();
        assert!(
            batch.iter().map(|event| event.body()).eq(&bodies),
            "after {} events",
            bodies.len()
        );
    }
}

#[test]
fn a_drained_store_closes_small_and_otherwise_unchanged() {
    let sandbox = Sandbox::new();
    let path = sandbox.path("q.db");
    sandbox.pipe("put q.db kept", "a\nb\n").ok();
    let facts =
        "PRAGMA application_id; PRAGMA user_version; PRAGMA auto_vacuum; PRAGMA journal_mode;
                 SELECT sql FROM sqlite_schema ORDER BY name; SELECT * FROM events";
    let before = sqlite3(&path, facts);
    sandbox.pipe("put q.db passing", format!("{}\n", "x".repeat(999)).repeat(30_000)).ok();
    assert_eq!(sandbox.run("take q.db passing").ok().stdout.len(), 30_000_000);
    assert!(size_on_disk(&path) < 2 << 20, "{}", size_on_disk(&path));
    assert_eq!(sqlite3(&path, facts), before);
    sandbox.run("verify q.db").ok();
}
