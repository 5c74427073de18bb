//! Failover, redirects, HTTPS and the password.

use serde_json::json;

use crate::doris::{Cluster, Fault, Flavor, PASSWORD};
use crate::{COLUMNS, RUN, job, loaded};

#[test]
fn a_frontend_that_is_down_costs_no_retry_and_is_not_tried_first_again() {
    let (down, cluster) = (Cluster::doris(&COLUMNS), Cluster::doris(&COLUMNS));
    down.state().is_down = true;
    let urls = [down.load_url(), format!("http://{}/", cluster.load_url())];
    job(&cluster, 9, json!({"loadUrl": urls, "maxRetries": 0, "maxBatchRows": 1})).run(RUN).ok();
    // Once for the table's columns, and once for the first load.
    assert_eq!((cluster.lines(), down.state().connections), (loaded(9), 2));
}

#[test]
fn https_needs_a_trusted_certificate_and_never_steps_down_to_http() {
    let (cluster, plain) =
        (Cluster::start(Flavor::Doris, &COLUMNS, true), Cluster::doris(&COLUMNS));
    job(&cluster, 3, json!({})).run(RUN).exits(1, &["certificate", "caFile"]);

    let sandbox = job(&cluster, 3, json!({"caFile": "ca.pem"}));
    sandbox.run(RUN).exits(2, &["parameter.caFile", "ca.pem"]);
    sandbox.write("ca.pem", &cluster.certificate);
    cluster.state().redirect_to = Some(plain.backend_url());
    sandbox.run(RUN).exits(1, &["plain HTTP"]);
    cluster.state().redirect_to = None;
    sandbox.run(RUN).ok();
    assert_eq!((cluster.lines(), plain.state().connections), (loaded(3), 0));
}

#[test]
fn redirects_go_only_to_listed_hosts_and_not_in_circles() {
    let cluster = Cluster::doris(&COLUMNS);
    job(&cluster, 1, json!({"redirectHosts": ["be-1"]}))
        .run(RUN)
        .exits(1, &["127.0.0.1, which is not in"]);
    assert!(cluster.labels_sent().is_empty());
    job(&cluster, 1, json!({"redirectHosts": ["be-1", "127.0.0.1"]})).run(RUN).ok();

    cluster.state().redirect_to = Some(format!("http://{}", cluster.load_url()));
    job(&cluster, 1, json!({"maxRetries": 0})).run(RUN).exits(1, &["more than 5 redirects"]);
}

#[test]
fn a_wrong_password_or_table_stops_the_job_without_retries() {
    for (flavor, message) in [(Flavor::Doris, "Unauthorized"), (Flavor::StarRocks, "HTTP 401")] {
        let cluster = Cluster::start(flavor, &COLUMNS, false);
        let ran = job(&cluster, 1, json!({"password": "wrong"})).run(RUN).exits(1, &[message]);
        assert!(!ran.stderr.contains("trying again"), "{}", ran.stderr);
        let elsewhere = json!({"connection": [{"selectedDatabase": "shop", "table": ["a/b c"]}]});
        job(&cluster, 1, elsewhere).run(RUN).exits(1, &["unknown table in /api/shop/a%2Fb%20c/"]);
    }
}

#[test]
fn the_password_reaches_no_log_no_error_and_no_store() {
    let cluster = Cluster::doris(&COLUMNS);
    let echo = |message: String| {
        let body = json!({"Status": "Fail", "Message": message}).to_string();
        Fault::Reply { http: 200, body, commits: false }
    };
    cluster.cue([
        Fault::ResetBeforeBody,
        echo(format!("at {PASSWORD}")),
        echo(format!("Access denied: {PASSWORD}")),
    ]);
    let sandbox = job(&cluster, 1, json!({}));
    let run = |message| {
        let mut command = sandbox.command(RUN);
        let ran = crate::binary::Running::start(command.env("FOREBAY_LOG", "trace")).wait();
        let stored =
            ["q.db", "q.db-wal", "summary.json"].map(|name| std::fs::read(sandbox.path(name)));
        let stored = stored.into_iter().flatten().flatten().collect::<Vec<u8>>();
        let ran = ran.exits(1, &[message]);
        for text in [&ran.stderr, &ran.stdout, &*String::from_utf8_lossy(&stored)] {
            assert!(!text.contains("hunter2"), "{}", ran.stderr);
        }
    };
    run("Access denied: ***");
    cluster.state().redirect_to = Some(format!("ftp://loader:{PASSWORD}@{}", cluster.load_url()));
    run("cannot be used");

    let in_url = json!({"loadUrl": format!("http://loader:{PASSWORD}@{}", cluster.load_url())});
    assert!(!job(&cluster, 1, in_url).run(RUN).exits(2, &["no login"]).stderr.contains("hunter2"));
}

#[test]
fn a_refusal_is_heard_though_the_backend_hangs_up_in_mid_body() {
    let cluster = Cluster::doris(&COLUMNS);
    cluster.cue([Fault::RefuseEarly("Access denied for table orders")]);
    // More than the sockets' buffers hold.
    let ran = job(&cluster, 500_000, json!({})).run(RUN).exits(1, &["Access denied for table"]);
    assert!(!ran.stderr.contains("trying again"), "{}", ran.stderr);
}
