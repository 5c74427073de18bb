//! Flipped bytes.

use std::collections::BTreeMap;
use std::path::Path;

use forebay::{Error, Event, Store};
use serde_json::json;

use crate::assert_matches;
use crate::binary::{Sandbox, csv_job};
use crate::common::{eventually, put_all, sqlite3};
use crate::workload::event;

/// Changes one byte of every copy of `marker` in a closed store.
fn flip(store: &Path, marker: &str) {
    let mut bytes = std::fs::read(store).unwrap();
    let places: Vec<_> =
        (0..bytes.len()).filter(|at| bytes[*at..].starts_with(marker.as_bytes())).collect();
    assert!(!places.is_empty(), "no {marker} in the file");
    places.into_iter().for_each(|at| bytes[at] ^= 0x20);
    std::fs::write(store, bytes).unwrap();
}

#[test]
fn a_damaged_piece_is_set_aside_and_the_rest_is_delivered() {
    let long = |marker: &str| marker.to_owned() + &"x".repeat(20_000);
    for (victim, cause) in [
        (Event::new("marker"), "their segment fails"),
        (Event::new("b").header("k", "marker"), "their segment fails"),
        (Event::new(long("marker")), "the spilled body fails"),
        (Event::new("b").header("k", long("marker")), "a spilled header fails"),
    ] {
        let sandbox = Sandbox::new();
        let store = sandbox.path("q.db");
        let channel = Store::open(&store).unwrap().channel("logs").unwrap();
        [Event::new("a"), victim, Event::new("c")]
            .iter()
            .for_each(|event| channel.put(event).unwrap());
        drop(channel);
        flip(&store, "marker");

        assert!(
            sandbox
                .run("verify q.db")
                .exits(1, &[])
                .stdout
                .contains(&format!("channel `logs`: events 2 to 2: {cause}"))
        );
        assert!(
            sandbox
                .run("salvage q.db new.db")
                .exits(1, &[])
                .stdout
                .contains("copied 2 events and 0 dead letters to new.db; lost 1 event")
        );
        sandbox.run("verify new.db").ok();
        assert_eq!(sandbox.run("take new.db logs").ok().stdout, "a\nc\n");

        assert_eq!(
            sandbox.run("take q.db logs").exits(1, &["1 damaged event", cause]).stdout,
            "a\nc\n"
        );
        assert_eq!(sqlite3(&store, "SELECT channel, first_id, events FROM damaged"), "logs|2|1");
        let kept = "SELECT instr(CAST(bodies || header_sets || coalesce(header_spill, '') AS TEXT), 'Marker') > 0 FROM damaged_segments";
        assert_eq!(sqlite3(&store, kept), "1");
        assert_eq!(sqlite3(&store, "SELECT events, bytes, damaged_events FROM channels"), "0|0|1");
    }
}

#[test]
fn damage_to_a_sealed_batch_halts() {
    let sandbox = Sandbox::new();
    let open = || Store::open(sandbox.path("q.db")).unwrap().channel("logs").unwrap();
    ["a", "marker", "c"].into_iter().for_each(|body| open().put(body).unwrap());
    open().take(2).unwrap().seal("load-7").unwrap();
    flip(&sandbox.path("q.db"), "marker");
    for _ in 0..2 {
        assert_matches!(open().take(10), Err(Error::Damaged { cause, .. }) if cause.contains("load-7"));
    }
}

#[test]
fn a_job_with_damaged_rows_never_succeeds() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("{0}marker\n{0}", "a row\n".repeat(200_000)));
    let mut job = csv_job(json!({}), json!({}), json!({}));
    job["job"]["content"][0]["writer"] = json!({"name": "streamwriter"});
    sandbox.write_job(&job);
    // Nobody reads its output, so the rows stay queued.
    let running = sandbox.start("run job.json --store q.db");
    eventually("all rows are queued", || sandbox.run("stats q.db").stdout.contains("finished"));
    running.kill();
    sandbox.run("verify q.db").ok();
    flip(&sandbox.path("q.db"), "marker");
    for _ in 0..2 {
        assert!(
            !sandbox
                .run("run job.json --store q.db")
                .exits(3, &["damaged", "--restart"])
                .stdout
                .contains("arker")
        );
    }
}

#[test]
fn salvage_keeps_ids_progress_seals_checkpoints_and_dead_letters() {
    let sandbox = Sandbox::new();
    let store = Store::open(sandbox.path("q.db")).unwrap();
    let channel = store.channel("logs").unwrap();
    put_all(&channel, 1..=6);
    let mut batch = channel.take(4).unwrap();
    batch.reject(3, "bad").unwrap();
    batch.checkpoint("sink", "4");
    batch.commit_where(|event| event.id() != 2).unwrap();
    channel.take(2).unwrap().seal("load").unwrap();
    channel.finish().unwrap();

    assert_eq!(Store::salvage(store.path(), sandbox.path("new.db")).unwrap().left_behind, [""; 0]);
    let all = "SELECT id, body_text, enqueued_at FROM events; SELECT name, first_id, last_id FROM sealed_batches;
               SELECT name, value_text FROM checkpoints; SELECT id, reason FROM dead_letters; SELECT events, bytes, finished FROM channels";
    assert_eq!(sqlite3(&sandbox.path("new.db"), all), sqlite3(&sandbox.path("q.db"), all));
}

/// Takes until the channel is empty or fails. Returns the events and how many were set aside.
fn take_all(path: &Path) -> Result<(BTreeMap<u64, Event>, u64), Error> {
    let (channel, mut taken) = (Store::open(path)?.channel("events")?, BTreeMap::new());
    loop {
        match channel.try_take(50) {
            Err(Error::Empty) => return Ok((taken, channel.stats()?.damaged_events)),
            batch => {
                let batch = batch?;
                assert!(
                    batch.iter().all(|taken| taken.to_event() == event(taken.id())),
                    "wrong data was delivered"
                );
                taken.extend(batch.iter().map(|event| (event.id(), event.to_event())));
                batch.commit()?;
            }
        }
    }
}

#[test]
fn no_flipped_byte_in_the_event_pages_is_delivered_or_goes_unnoticed() {
    let sandbox = Sandbox::new();
    let channel = Store::open(sandbox.path("q.db")).unwrap().channel("events").unwrap();
    (1..=100).for_each(|id| channel.put(event(id)).unwrap());
    drop(channel);
    let leaves = "SELECT pageno FROM dbstat WHERE name IN ('segments', 'payload_spill') AND pagetype <> 'overflow'";
    let pages: Vec<usize> =
        sqlite3(&sandbox.path("q.db"), leaves).lines().map(|page| page.parse().unwrap()).collect();
    let (whole, mut random) =
        (std::fs::read(sandbox.path("q.db")).unwrap(), fastrand::Rng::with_seed(1));

    for case in 0..300 {
        // Half of them in the page's own header and cell pointers.
        let at = (pages[random.usize(..pages.len())] - 1) * 4096
            + random.usize(..if case % 2 == 0 { 40 } else { 4096 });
        let (sandbox, mut bytes) = (Sandbox::new(), whole.clone());
        bytes[at] ^= 1 << random.u8(..8);
        sandbox.write("q.db", bytes);

        let salvaged = Store::salvage(sandbox.path("q.db"), sandbox.path("new.db")).unwrap();
        assert_eq!(salvaged.copied.events + salvaged.lost_events, 100, "byte {at}");
        assert_eq!(
            take_all(&sandbox.path("new.db")).unwrap().0.len() as u64,
            salvaged.copied.events
        );
        match take_all(&sandbox.path("q.db")) {
            Ok((taken, damaged)) => assert_eq!(taken.len() as u64 + damaged, 100, "byte {at}"),
            Err(error) => assert_matches!(error, Error::Damaged { .. }),
        }
    }
}

#[test]
fn arbitrary_columns_under_a_right_checksum_are_an_error_not_a_panic() {
    let sandbox = Sandbox::new();
    let store = Store::open(sandbox.path("q.db")).unwrap();
    put_all(&store.channel("events").unwrap(), ["ab", "c"]);
    let outsider = rusqlite::Connection::open(store.path()).unwrap();
    outsider
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)
        .unwrap();
    outsider.pragma_update(None, "synchronous", "OFF").unwrap();

    let (mut random, mut accepted) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..3000 {
        let mut numbers = [(1 << 48) + 2, 2, 3, 0, 0];
        let mut parts = [vec![2, 0, 3, 0], vec![], b"[{}]".to_vec(), b"abc".to_vec()];
        for _ in 0..random.u8(..3) {
            match random.usize(1..9) {
                at @ ..5 => {
                    numbers[at] = [random.u64(..4), random.u64(..1 << 63)][random.usize(..2)]
                }
                7 => {
                    parts[2] = [&b"[]"[..], b"[{},{\"a\":\"\"}]", b"[1]", &[b'['; 9999]]
                        [random.usize(..4)]
                    .to_vec()
                }
                at => {
                    parts[at - 5] =
                        (0..random.u8(..6)).map(|_| [0, 0, 1, 3, 255][random.usize(..5)]).collect()
                }
            }
        }
        let lengths = parts.iter().map(|part| part.len() as u64);
        let covered: Vec<u8> = numbers
            .into_iter()
            .chain(lengths)
            .flat_map(u64::to_le_bytes)
            .chain(parts.concat())
            .collect();
        let ([key, events, bytes, at, spills], [ends, header_of, sets, bodies]) = (numbers, &parts);
        let row = rusqlite::params![
            key,
            events,
            bytes,
            at,
            spills,
            crc32fast::hash(&covered),
            ends,
            header_of,
            sets,
            bodies
        ];
        outsider
            .execute("INSERT OR REPLACE INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            .unwrap();

        let mut read = Vec::new();
        match store.peek("events", |event| {
            Ok((read.extend(event.to_event().body), event.enqueued_at(), true).2)
        }) {
            Ok(()) => accepted += u32::from(read == *bodies),
            Err(error) => assert_matches!(error, Error::Damaged { .. }),
        }
    }
    assert!((500..2500).contains(&accepted), "{accepted}");
}
