//! Jobs that are killed or signalled.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::binary::{ORDER_TYPES, Sandbox, columns, csv_job, order_line};
use crate::common::{eventually, sqlite3};

const RUN: &str =
    "run job.json --store q.db --run-id a --summary summary.json --rejects rejects.jsonl";

fn rows_written_before(stderr: &str) -> Option<u64> {
    stderr.strip_prefix("resuming with ")?.split(' ').next()?.replace(',', "").parse().ok()
}

/// Kills the job at random moments until it ends by itself. Returns where each restart resumed.
fn kill_until_done(sandbox: &Sandbox, seed: u64, longest_life: Duration) -> Vec<u64> {
    let (mut random, mut resumed_at) = (fastrand::Rng::with_seed(seed), Vec::new());
    for attempt in 0.. {
        let running = sandbox.start(RUN);
        // Lives grow, so that the job ends on a slow machine too.
        std::thread::sleep(longest_life.mul_f64(random.f64() * (1.0 + f64::from(attempt) / 40.0)));
        let ran = running.kill();
        resumed_at.extend(rows_written_before(&ran.stderr));
        if ran.code.is_some() {
            ran.ok();
            break;
        }
    }
    resumed_at
}

#[test]
fn a_million_rows_are_written_once_and_in_order_through_random_kills() {
    let (sandbox, rows) = (Sandbox::new(), (0..1_000_000).map(order_line).collect::<String>());
    sandbox.write("in.csv", format!("id,customer,amount,at,note\n{rows}"));
    // The cap makes sure that it cannot finish in a few lives, however fast the machine.
    let reader = json!({"skipHeader": true, "column": columns(&ORDER_TYPES)});
    sandbox.write_job(&csv_job(reader, json!({}), json!({"speed": {"record": 500_000}})));

    let resumed_at = kill_until_done(&sandbox, 1, Duration::from_millis(300));
    assert!(resumed_at.is_sorted(), "it went back: {resumed_at:?}");
    assert!(resumed_at.windows(2).filter(|pair| pair[0] < pair[1]).count() >= 2, "{resumed_at:?}");
    assert!(sandbox.output() == rows, "the output differs from the input");
    assert_eq!((sandbox.list("out").len(), sandbox.counts()), (1, [1_000_000, 1_000_000, 0, 0]));
    sandbox.run("verify q.db").ok();
}

#[test]
fn many_files_and_both_sides_rejects_are_exact_through_random_kills() {
    let (sandbox, mut expected) = (Sandbox::new(), String::new());
    for file in 0..30 {
        let line = |id: u64| match id % 100 {
            7 => format!("bad {id},x\n"),
            8 => format!("{id},\"a,b\"\n"),
            _ => format!("{id},x\n"),
        };
        let lines: Vec<String> = (file * 2000..(file + 1) * 2000).map(line).collect();
        expected.extend(lines.iter().filter(|line| !line.contains('b')).map(String::as_str));
        sandbox.write(&format!("in/{file:02}.csv"), lines.concat());
    }
    sandbox.write("out/rows__0123456789abcdef", "old output\n");
    let setting =
        json!({"speed": {"channel": 3, "record": 100_000}, "errorLimit": {"record": 1200}});
    sandbox.write_job(&csv_job(
        json!({"path": "in", "column": columns(&["long", "string"])}),
        json!({"fileFormat": "text"}),
        setting,
    ));

    assert!(!kill_until_done(&sandbox, 2, Duration::from_millis(100)).is_empty());
    assert!(sandbox.output() == expected, "the output differs");
    assert_eq!((sandbox.list("out").len(), sandbox.counts()), (30, [60_000, 58_800, 1200, 0]));
    let mut rejected: Vec<Value> =
        sandbox.json_lines("rejects.jsonl").iter().map(|reject| reject["data"].clone()).collect();
    assert_eq!(rejected.len(), 1200);
    rejected.sort_by_key(Value::to_string);
    rejected.dedup();
    assert_eq!(rejected.len(), 1200);
}

/// A job whose target is stdout, which is stuck for as long as nobody reads it.
fn stuck_job(sandbox: &Sandbox) -> crate::binary::Running {
    sandbox.write(
        "in.csv",
        format!("id,city\n{}", (1..=100_000).map(|id| format!("{id},Lyon\n")).collect::<String>()),
    );
    let mut job = csv_job(
        json!({"skipHeader": true, "column": columns(&["long", "string"])}),
        json!({}),
        json!({}),
    );
    job["job"]["content"][0]["writer"] = json!({"name": "streamwriter"});
    sandbox.write_job(&job);
    let running = sandbox.start(RUN);
    eventually("all rows are queued", || sandbox.run("stats q.db").stdout.contains("finished"));
    running
}

#[test]
fn signals_stop_a_job_with_a_stuck_target_and_it_resumes() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = Sandbox::new();
        let mut running = stuck_job(&sandbox);
        let signalled = Instant::now();
        running.signal(signal);
        eventually("it exits", || running.has_ended());
        assert!(signalled.elapsed() < Duration::from_secs(2), "the promise is 2 s");
        let first = running.wait().exits(code, &[]);

        // Stdout is at least once, so the second part may repeat the end of the first.
        let second = sandbox.run(RUN).exits(0, &["resuming"]);
        let resumed_at: usize = second.stdout.split('\t').next().unwrap().parse().unwrap();
        let lines = first.stdout.lines().take(resumed_at - 1).chain(second.stdout.lines());
        assert!(lines.eq((1..=100_000).map(|id| format!("{id}\tLyon"))));
        assert_eq!(sandbox.counts(), [100_000, 100_000, 0, 0]);
    }
}

#[test]
fn a_signal_stops_a_running_job_in_good_order() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a\n".repeat(100_000));
    sandbox.write_job(&csv_job(json!({}), json!({}), json!({"speed": {"record": 100}})));
    let mut running = sandbox.start("run job.json");
    eventually("it writes", || !sandbox.list("out").is_empty());
    running.signal(Signal::INT);
    running.wait().exits(130, &["stopped"]);
    assert_eq!(sandbox.list("out"), [""; 0], "a run that cannot resume leaves no files");
}

#[test]
fn sqlite3_shows_a_running_jobs_rows_and_a_second_run_is_refused() {
    let sandbox = Sandbox::new();
    let _running = stuck_job(&sandbox);
    let sql = |query| sqlite3(&sandbox.path("q.db"), query);
    assert_eq!(sql("SELECT columns FROM records WHERE id = 99999"), r#"[99999,"Lyon"]"#);
    assert_eq!(
        sql("SELECT state, columns, rows_queued FROM tasks"),
        r#"writing|["id","city"]|100000"#
    );
    sandbox.run(RUN).exits(4, &["already running"]);
}

#[test]
fn a_job_never_succeeds_with_queued_rows_missing() {
    for removal in
        ["take q.db CHANNEL --max 1", "purge q.db CHANNEL", "dead move q.db CHANNEL --id 100000"]
    {
        let sandbox = Sandbox::new();
        stuck_job(&sandbox).kill();
        sandbox
            .run(
                &removal.replace(
                    "CHANNEL",
                    &sqlite3(&sandbox.path("q.db"), "SELECT channel FROM tasks"),
                ),
            )
            .ok();
        for _ in 0..2 {
            sandbox.run(RUN).exits(3, &["removed from the store", "--restart"]);
        }
    }
}
