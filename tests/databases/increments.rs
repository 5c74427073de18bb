//! Incremental runs.

use serde_json::json;

use crate::binary::Sandbox;
use crate::servers::{RUN_STORED, Server, Sqlite, job, printer, sorted};

fn each_run_fetches_what_is_new_ties_included(server: &dyn Server) {
    let moment = if server.name() == "postgresql" { "timestamptz" } else { "timestamp NULL" };
    for (table, key) in [("keyed", "PRIMARY KEY"), ("keyless", "")] {
        let sandbox = Sandbox::new();
        server.sql(&format!(
            "CREATE TABLE {table} (id integer {key}, v varchar(9), changed {moment})"
        ));
        let reader = server
            .reader(table, json!({"column": ["v"], "increColumn": "changed", "splitPk": "id"}));
        sandbox.write_job(&job(reader, printer(), json!({"speed": {"channel": 2}})));
        let after = |change: &str, expected: &[&str]| {
            let change = change
                .replace("@1", "'2024-02-29 00:00:01'")
                .replace("@2", "'2024-02-29 00:00:02'");
            server.sql(
                &change
                    .replace("ADD", &format!("INSERT INTO {table} VALUES"))
                    .replace("@table", table),
            );
            assert_eq!(sorted(&sandbox.run(RUN_STORED).ok().stdout), expected, "{table}: {change}");
        };
        after("ADD (1, 'unset', NULL)", &["unset"]);
        after("ADD (2, 'a', @1), (3, 'b', @1)", &["a", "b"]);
        after("SELECT 1", &[]);
        after("ADD (4, 'a', @1)", &["a"]);
        after("UPDATE @table SET v = 'c' WHERE id = 3", &["c"]);
        after("ADD (5, 'd', @1), (6, 'e', @2)", &["d", "e"]);
        after("DELETE FROM @table WHERE id = 6", &[]);
        after("UPDATE @table SET changed = @2 WHERE id = 5", &["d"]);
    }
}

crate::on_every_database!(each_run_fetches_what_is_new_ties_included);

#[test]
fn the_watermark_moves_only_after_delivery() {
    let (source, target, sandbox) = (Sqlite::start(), Sqlite::start(), Sandbox::new());
    source.sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (9), (10), (11)");
    target.sql("CREATE TABLE t (id integer); CREATE TABLE closed (id integer)");
    let reader = source.reader("t", json!({"increColumn": "id", "startLocation": "9"}));
    sandbox.write_job(&job(reader, target.writer("t", json!({})), json!({})));
    sandbox.run(RUN_STORED).ok();

    target.sql("CREATE TRIGGER shut BEFORE INSERT ON t BEGIN SELECT RAISE(ABORT, 'shut'); END");
    source.sql("INSERT INTO t VALUES (12)");
    sandbox.run(RUN_STORED).exits(1, &["shut"]);
    sandbox.run(&format!("{RUN_STORED} --restart")).exits(1, &["shut"]);
    target.sql("DROP TRIGGER shut");
    source.sql("INSERT INTO t VALUES (13)");
    sandbox.run(RUN_STORED).exits(0, &["resuming"]);
    assert_eq!(target.sql("SELECT id FROM t"), "10\n11\n12");
    sandbox.run(RUN_STORED).exits(0, &["starting"]);
    assert_eq!(target.sql("SELECT id FROM t"), "10\n11\n12\n13");
}

#[test]
fn a_start_location_is_a_date_or_a_time_since_1970() {
    let (postgres, sandbox) = (crate::postgres_server::Postgres::start(), Sandbox::new());
    postgres
        .sql("CREATE TABLE t (at timestamp); INSERT INTO t VALUES ('2024-02-29'), ('2024-03-01')");
    for (start, includes_it, rows) in
        [("2024/2/29", false, 1), ("1709164800000", false, 1), ("1709164800", true, 2)]
    {
        let reader = postgres.reader(
            "t",
            json!({"increColumn": "at", "startLocation": start, "useMaxFunc": includes_it}),
        );
        assert_eq!(
            crate::servers::run(&sandbox, &job(reader, printer(), json!({})))
                .ok()
                .stdout
                .lines()
                .count(),
            rows
        );
    }
}

#[test]
fn a_watermark_is_not_taken_for_other_rows_or_another_target() {
    let (source, target, sandbox) = (Sqlite::start(), Sqlite::start(), Sandbox::new());
    source.sql("CREATE TABLE t (id integer PRIMARY KEY, r text); INSERT INTO t VALUES (1, 'us'), (2, 'eu')");
    target.sql("CREATE TABLE a (id integer, r text); CREATE TABLE b (id integer, r text)");
    let reader = source.reader("t", json!({"increColumn": "id", "where": "r = '${r}'"}));
    let writer = target.writer("${to}", json!({}));
    sandbox.write_job(&job(reader, writer, json!({"keepWatermark": "${keep}"})));
    let run = |store: &str, r: &str, to: &str, keep: bool| {
        sandbox
            .run(&format!("run job.json --store {store} -p -Dr={r} -p -Dto={to} -p -Dkeep={keep}"))
    };
    run("q.db", "eu", "a", false).ok();
    run("q.db", "us", "a", false)
        .exits(3, &["reader.parameter.where has changed", "another --store", "keepWatermark"]);
    run("q.db", "eu", "b", false).exits(3, &["writer.parameter.connection.table has changed"]);
    run("us.db", "us", "a", false).ok();
    assert_eq!(target.sql("SELECT id FROM a"), "2\n1");

    source.sql("INSERT INTO t VALUES (3, 'eu')");
    run("q.db", "eu", "b", true).ok();
    run("q.db", "eu", "b", false).ok();
    assert_eq!(target.sql("SELECT id FROM b"), "3");
}

#[test]
fn a_watermark_outlasts_a_new_file_name_and_password_but_not_a_new_server() {
    let (postgres, sandbox) = (crate::postgres_server::Postgres::start(), Sandbox::new());
    postgres.sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)");
    let run = |reader, file: &str| {
        let writer = json!({"name": "txtfilewriter", "parameter": {"file": file}});
        sandbox.write_job(&job(reader, writer, json!({})));
        sandbox.run(RUN_STORED)
    };
    let reader = postgres.reader("t", json!({"increColumn": "id"}));
    run(reader.clone(), "monday").ok();
    let other = crate::postgres_server::Postgres::start();
    other.sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (0)");
    run(crate::servers::at(other.jdbc_url(), reader), "other").exits(3, &["jdbcUrl has changed"]);

    postgres.sql("INSERT INTO t VALUES (2); ALTER USER CURRENT_USER PASSWORD 'new'");
    run(postgres.reader("t", json!({"increColumn": "id", "password": "new"})), "tuesday").ok();
    assert_eq!([sandbox.read("monday"), sandbox.read("tuesday")], ["1\n", "2\n"]);
}
