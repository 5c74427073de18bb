//! Kills and outages.

use std::time::Duration;

use serde_json::json;

use crate::binary::Sandbox;
use crate::common::{eventually, sqlite3};
use crate::doris::{Cluster, Fault};
use crate::{COLUMNS, RUN, job, kill_at_load, loaded, write_job};

#[test]
fn a_million_rows_land_once_through_faults_outages_and_random_kills() {
    let (cluster, mut random) = (Cluster::doris(&COLUMNS), fastrand::Rng::with_seed(5));
    let faults = [
        Fault::DropReply,
        Fault::ResetBeforeBody,
        Fault::ResetMidBody,
        Fault::PublishTimeout,
        Fault::Hold { asks: 2, commits: true },
        Fault::Hold { asks: 1, commits: false },
    ];
    let mut cues: Vec<_> =
        faults.iter().cycle().take(30).cloned().chain(vec![Fault::None; 30]).collect();
    random.shuffle(&mut cues);
    cluster.cue(cues);
    let sandbox = job(&cluster, 1_000_000, json!({}));

    let mut rows_at_kills = Vec::new();
    for life in 0u32.. {
        // A sealed batch must keep its rows when the settings change.
        let tuning =
            json!({"maxBatchRows": random.u32(5000..15_000), "flushQueueLength": life % 3});
        write_job(&sandbox, cluster.writer(tuning), json!({}));
        cluster.state().is_down = matches!(life % 10, 4 | 5);
        let running = sandbox.start(RUN);
        // Lives grow, so that the job ends on a slow machine too.
        let longest = Duration::from_millis(300).mul_f64(1.0 + f64::from(life) / 40.0);
        std::thread::sleep(longest.mul_f64(random.f64()));
        let ran = running.kill();
        if ran.code.is_some() {
            ran.ok();
            break;
        }
        rows_at_kills.push(cluster.state().rows.len());
    }
    rows_at_kills.dedup();
    assert!(rows_at_kills.len() >= 5 && cluster.state().faults.is_empty(), "{rows_at_kills:?}");
    assert!(cluster.lines() == loaded(1_000_000), "the table differs from the input");
    assert_eq!(sandbox.counts(), [1_000_000, 1_000_000, 0, 0]);
    cluster.assert_labels_kept_their_rows();
    sandbox.run("verify q.db").ok();
}

#[test]
fn a_sealed_batch_is_resumed_whole_after_its_settings_have_changed() {
    for commits in [true, false] {
        let cluster = Cluster::doris(&COLUMNS);
        cluster.cue([Fault::Hang { commits }]);
        let sandbox = job(&cluster, 20, json!({"maxBatchRows": 10}));
        kill_at_load(&sandbox, &cluster, 1);
        write_job(
            &sandbox,
            cluster.writer(json!({"maxBatchRows": 3, "batchSize": 200})),
            json!({}),
        );
        sandbox.run(RUN).ok();
        let labels = cluster.labels_sent();
        assert_eq!((cluster.lines(), labels[0] != labels[1]), (loaded(20), commits));
        cluster.assert_labels_kept_their_rows();
    }
}

#[test]
fn during_an_outage_the_reader_fills_the_store_and_memory_stays_bounded() {
    const BATCH_MIB: u64 = 16;
    let (cluster, sandbox) = (Cluster::doris(&COLUMNS), Sandbox::new());
    let city = "x".repeat(1000);
    sandbox.write("in.csv", (1..=200_000).map(|id| format!("{id},{city}\n")).collect::<String>());
    write_job(&sandbox, cluster.writer(json!({"batchSize": BATCH_MIB << 20})), json!({}));
    cluster.state().is_down = true;
    let mut running = sandbox.start(RUN);
    let sql = |query| sqlite3(&sandbox.path("q.db"), query);
    // The first connection asks for the table's columns, and the second is a task's.
    eventually("the run has started", || cluster.state().connections > 1);
    eventually("all rows are queued", || sql("SELECT max(finished) FROM channels") == "1");
    eventually("the outage is noted", || {
        sql("SELECT last_error FROM channels").contains("trying again")
    });
    assert_eq!(sql("SELECT sum(events) FROM channels"), "200000");

    cluster.state().is_down = false;
    let (status, mut peak_kib) = (format!("/proc/{}/status", running.child().id()), 0);
    eventually("it ends", || {
        let status = std::fs::read_to_string(&status).unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak_kib = peak.map_or(peak_kib, |peak| peak.trim().parse::<u64>().unwrap());
        running.has_ended()
    });
    running.wait().ok();
    assert_eq!(cluster.state().rows.len(), 200_000);
    // The rest is the program, the channel's buffers and SQLite's. The input is 200 MB.
    assert!(peak_kib >> 10 < 2 * BATCH_MIB + 72, "{peak_kib} KiB");
}

#[test]
fn a_job_never_succeeds_with_queued_rows_missing() {
    let cluster = Cluster::doris(&COLUMNS);
    cluster.cue([Fault::Hang { commits: true }]);
    let sandbox = job(&cluster, 6, json!({"maxBatchRows": 2}));
    kill_at_load(&sandbox, &cluster, 1);
    let channel = sqlite3(&sandbox.path("q.db"), "SELECT channel FROM tasks");
    sandbox.run(&format!("dead move q.db {channel} --id 4")).ok();
    sandbox.run(RUN).exits(3, &["after row 2", "removed from the store"]);
    assert_eq!(cluster.lines(), loaded(2));
}

#[test]
fn a_speed_cap_limits_a_batch_to_a_seconds_rows() {
    let cluster = Cluster::doris(&COLUMNS);
    cluster.cue([Fault::Hang { commits: true }]);
    let sandbox = job(&cluster, 300, json!({"maxBatchRows": 100}));
    kill_at_load(&sandbox, &cluster, 1);
    // The backlog is in the store, so only the writer's side of the cap can apply.
    write_job(&sandbox, cluster.writer(json!({})), json!({"speed": {"record": 100}}));
    sandbox.run(RUN).ok();
    assert_eq!((cluster.lines(), cluster.labels_sent().len()), (loaded(300), 3));
}
