use forebay::jiff::civil::{date, time};
use forebay::{Column, Decimal, Event, Record};

use crate::common::put_all;
use crate::open;
use crate::server::Postgres;

#[test]
fn the_views_show_what_is_pending_and_outside_writes_are_stopped() {
    let server = Postgres::start();
    let (channel, sql) = (open(&server.url()), |query: &str| {
        server.sql(&format!("SET search_path = forebay; {query}"))
    });
    put_all(&channel, 1..=5000);
    let long = "é".repeat(20_000);
    let large = Event::new(long.as_str()).header("long", &long).header("short", "\0");
    channel.put(&large).unwrap();
    let mut batch = channel.take(20).unwrap();
    batch.reject(1, "bad").unwrap();
    batch.checkpoint("sink", "20");
    batch.commit_where(|event| event.id() % 4 != 0).unwrap();
    let mut sealed = channel.take(2).unwrap();
    sealed.seal("load").unwrap();
    channel.report_error("refused").unwrap();
    assert_eq!(channel.stats().unwrap().last_error.as_deref(), Some("refused"));

    assert_eq!(
        sql("SELECT count(*) FROM events WHERE id::text = body_text AND headers = '{}'"),
        "4985"
    );
    assert_eq!(
        sql(
            "SELECT body_text = headers ->> 'long', length(body), headers ->> 'short' FROM events WHERE id = 5001"
        ),
        "t|40000|\u{fffd}"
    );
    assert_eq!(sql("SELECT string_agg(body_text, ',') FROM heads"), "4,8,12");
    assert_eq!(
        sql(
            "SELECT name, events, dead_letters, last_error, oldest_at <= last_put_at FROM channels"
        ),
        "events|4986|1|refused|t"
    );
    assert_eq!(sql("SELECT name, first_id, last_id, events FROM sealed_batches"), "load|4|8|2");
    assert_eq!(
        sql("SELECT name, value_text, id, body_text, reason FROM checkpoints, dead_letters"),
        "sink|20|1|1|bad"
    );
    let outside = server.client().batch_execute("DELETE FROM forebay.runs").unwrap_err();
    assert!(outside.as_db_error().unwrap().message().contains("forebay put, take, purge or dead"));

    sealed.commit().unwrap();
    let rest = channel.take(9999).unwrap();
    assert!(rest.iter().last().unwrap().to_event() == large);
    rest.commit().unwrap();
    assert_eq!(
        sql(
            "SELECT (SELECT count(*) FROM segments) + (SELECT count(*) FROM payload_spill) + (SELECT count(*) FROM header_spill)"
        ),
        "0"
    );
}

#[test]
fn records_show_every_type() {
    let (at, mut record) = (date(2024, 2, 29).at(13, 45, 50, 0), Record::new());
    record
        .push(Column::Null)
        .unwrap()
        .push(true)
        .unwrap()
        .push(0)
        .unwrap()
        .push(i64::MIN)
        .unwrap()
        .push(-0.1)
        .unwrap();
    record
        .push(f64::NAN)
        .unwrap()
        .push(Decimal::new("+007.50").unwrap())
        .unwrap()
        .push("中")
        .unwrap()
        .push(&[0u8, 255][..])
        .unwrap();
    record
        .push(at.date())
        .unwrap()
        .push(time(1, 2, 3, 4000))
        .unwrap()
        .push(at)
        .unwrap()
        .push(Column::Instant(at))
        .unwrap();
    let server = Postgres::start();
    let channel = open(&server.url());
    [record.to_bytes(), b"text".to_vec(), vec![0xfb, 1, 0, 9, 9, 9, 9]]
        .iter()
        .for_each(|body| channel.put(body).unwrap());
    let expected = r#"1|[null, true, 0, -9223372036854775808, -0.1, "NaN", 7.50, "中", "00ff", "2024-02-29", "01:02:03.000004", "2024-02-29T13:45:50", "2024-02-29T13:45:50Z"]"#;
    assert_eq!(server.sql("SELECT id, columns FROM forebay.records"), expected);
}
