//! The store through the system's own `sqlite3` shell, while it is in use.

use std::process::Command;

use forebay::jiff::civil::{date, time};
use forebay::{Channel, Column, Decimal, Event, Kind, Record};

use crate::Rig;
use crate::common::{drain, put_all, sqlite3};

fn rig() -> Rig {
    Rig::new(Kind::Durable, false)
}

#[test]
fn bodies_and_headers_on_both_sides_of_the_spill_threshold_read_back_identically() {
    const LIMIT: usize = 16 << 10;
    let mut random = fastrand::Rng::with_seed(3);
    let mut events = Vec::new();
    for size in [0, 1, 2, LIMIT - 1, LIMIT, LIMIT + 1, 65_535, 65_536, 1 << 20, 64 << 20, 0] {
        let mut body = vec![0; size];
        random.fill(&mut body);
        events.push(Event::new(body));
    }
    for size in [0, 251, LIMIT - 1, LIMIT, LIMIT + 1, 1 << 20] {
        let text = "é\"".repeat(size / 3) + &"x".repeat(size % 3);
        events.push(Event::new("value").header("short", "s").header("long", &text));
        events.push(Event::new("").header(&text, "name").header("short", "s"));
        events.push(
            Event::new(vec![7; LIMIT + 1]).header(&text, &text).header(format!("{text}2"), &text),
        );
    }

    let rig = rig();
    let channel = rig.channel();
    let mut tx = channel.begin();
    events.iter().for_each(|event| tx.put(event).unwrap());
    tx.commit().unwrap();

    let dump = rig.path().with_file_name("dump");
    let save = format!(
        "SELECT count(writefile('{0}.' || id, body) + writefile('{0}.json.' || id, headers)) FROM events",
        dump.display()
    );
    assert_eq!(sqlite3(&rig.path(), &save), events.len().to_string());
    for (id, event) in (1..).zip(&events) {
        let read = |name: String| std::fs::read(dump.with_extension(name)).unwrap();
        let headers = serde_json::from_slice(&read(format!("json.{id}"))).unwrap();
        assert!(
            Event { body: read(id.to_string()), headers } == *event,
            "event {id} differs in SQL"
        );
    }
    assert_eq!(sqlite3(&rig.path(), "SELECT DISTINCT typeof(body) FROM events"), "blob");
    let spill_rows =
        "SELECT (SELECT count(*) FROM payload_spill), (SELECT count(*) FROM header_spill)";
    assert_eq!(sqlite3(&rig.path(), spill_rows), "11|9");

    for event in &events {
        let batch = channel.take(1).unwrap();
        assert!(
            batch.iter().next().unwrap().to_event() == *event,
            "event {} differs",
            batch.first_id()
        );
        batch.commit().unwrap();
    }
    assert_eq!(sqlite3(&rig.path(), spill_rows), "0|0");
}

#[test]
fn events_and_heads_show_exactly_what_is_pending() {
    let rig = rig();
    let store = rig.store();
    let (busy, quiet) = (store.channel("busy").unwrap(), store.channel("quiet").unwrap());
    put_all(&busy, 1..=20_000);
    quiet.put(Event::new("disk full").header("host", "web-1")).unwrap();
    busy.take(100).unwrap().commit_where(|event| event.id() <= 3 || event.id() % 10 >= 5).unwrap();

    let sql = |query| sqlite3(&rig.path(), query);
    assert_eq!(
        sql("SELECT count(*), sum(id <> body_text + 0) FROM events WHERE channel = 'busy'"),
        "19947|0"
    );
    assert_eq!(sql("SELECT group_concat(id) FROM heads WHERE channel = 'busy'"), "4,10,11,12,13");
    assert_eq!(
        sql("SELECT channel, headers ->> 'host' FROM events WHERE body_text LIKE '%FULL'"),
        "quiet|web-1"
    );
    assert_eq!(
        sql(
            "SELECT enqueued_at GLOB '2???-??-??T??:??:??.???Z' FROM heads WHERE channel = 'quiet'"
        ),
        "1"
    );
    drain(&busy);
    assert_eq!(
        sql("SELECT (SELECT count(*) FROM segments), (SELECT count(*) FROM gone_ranges)"),
        "1|0"
    );
}

#[test]
fn records_show_every_type_and_other_events_are_left_out() {
    let at = date(2024, 2, 29).at(13, 45, 50, 0);
    let columns = [
        (Column::Null, "null"),
        (true.into(), "true"),
        (false.into(), "false"),
        (0.into(), "0"),
        ((-129).into(), "-129"),
        (i64::MAX.into(), "9223372036854775807"),
        (i64::MIN.into(), "-9223372036854775808"),
        (0.0.into(), "0.0"),
        ((-0.1).into(), "-0.1"),
        (1.5e300.into(), "1.5e+300"),
        (5e-324.into(), "4.94065645841247e-324"),
        (f64::NEG_INFINITY.into(), "\"-Infinity\""),
        (f64::NAN.into(), "\"NaN\""),
        (
            Decimal::new("123456789012345678901234567890.10").unwrap().into(),
            "123456789012345678901234567890.10",
        ),
        (Decimal::new("+007.5").unwrap().into(), "7.5"),
        ("".into(), "\"\""),
        ("中\"\n".into(), "\"中\\\"\\n\""),
        ([0u8, 255][..].into(), "\"00ff\""),
        (date(1, 1, 1).into(), "\"0001-01-01\""),
        (time(0, 0, 0, 0).into(), "\"00:00:00\""),
        (time(23, 59, 50, 999_999_990).into(), "\"23:59:50.99999999\""),
        (at.into(), "\"2024-02-29T13:45:50\""),
        (
            Column::Instant(at.with().nanosecond(7).build().unwrap()),
            "\"2024-02-29T13:45:50.000000007Z\"",
        ),
    ];
    let mut record = Record::new();
    columns.iter().for_each(|(column, _)| _ = record.push(*column).unwrap());
    let rig = rig();
    let channel = rig.channel();
    for body in
        [record.to_bytes(), b"text".to_vec(), vec![], vec![0xfb, 9, 9, 9], Record::new().to_bytes()]
    {
        channel.put(body).unwrap();
    }
    let expected = format!("1|[{}]\n5|[]", columns.map(|(_, json)| json).join(","));
    assert_eq!(sqlite3(&rig.path(), "SELECT id, columns FROM records"), expected);
}

#[test]
fn the_other_views_tell_why_a_queue_is_stuck() {
    let rig = rig();
    let channel = rig.open(Channel::builder().max_events(50));
    let mut tx = channel.begin();
    ["a", "bb", "ccc", "dddd"].into_iter().for_each(|body| tx.put(body).unwrap());
    tx.checkpoint("offset", "10");
    tx.commit().unwrap();
    let mut batch = channel.take(1).unwrap();
    batch.reject(1, "unknown customer").unwrap();
    batch.commit().unwrap();
    let mut sealed = channel.take(2).unwrap();
    sealed.seal("load-7").unwrap();
    channel.report_error("connection refused").unwrap();
    assert_eq!(channel.stats().unwrap().last_error.as_deref(), Some("connection refused"));

    let sql = |query| sqlite3(&rig.path(), query);
    let columns =
        "SELECT name, kind, events, bytes, max_events, finished, last_error FROM channels";
    assert_eq!(sql(columns), "events|durable|3|9|50|0|connection refused");
    assert_eq!(
        sql("SELECT oldest_at <= last_put_at AND last_put_at <= last_take_at FROM channels"),
        "1"
    );
    assert_eq!(sql("SELECT channel, name, value_text FROM checkpoints"), "events|offset|10");
    assert_eq!(
        sql("SELECT channel, name, first_id, last_id, events FROM sealed_batches"),
        "events|load-7|2|3|2"
    );
    assert_eq!(
        sql("SELECT channel, id, body_text, attempts, reason FROM dead_letters"),
        "events|1|a|0|unknown customer"
    );
    sealed.commit().unwrap();
    assert_eq!(
        sql("SELECT last_error IS NULL, (SELECT count(*) FROM sealed_batches) FROM channels"),
        "1|0"
    );
}

#[test]
fn an_outside_write_is_stopped_and_told_what_to_use() {
    let rig = rig();
    let channel = rig.channel();
    channel.put("a").unwrap();
    for write in [
        "DELETE FROM segments",
        "UPDATE channel_state SET next_id = 9",
        "INSERT INTO gone_ranges VALUES (1, 2)",
    ] {
        let output = Command::new("sqlite3").arg(rig.path()).arg(write).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("forebay put, take, purge or dead"),
            "{output:?}"
        );
    }
    assert_eq!(drain(&channel), ["a"]);
}
