//! Every format is exactly once through random kills.

use std::time::Duration;

use serde_json::{Value, json};

use crate::binary::{Sandbox, order_line};

const HEADER: &str = "id,customer,amount,at,note\n";

/// Kills the command at random moments until it ends by itself. Returns how often it resumed midway.
pub fn kill_until_done(sandbox: &Sandbox, command: &str, longest_life: Duration) -> usize {
    let (mut random, mut midway) = (fastrand::Rng::with_seed(3), 0);
    for attempt in 0.. {
        let running = sandbox.start(&format!("{command} --store q.db --run-id a"));
        // Lives grow, so that the job ends on a slow machine too.
        std::thread::sleep(longest_life.mul_f64(random.f64() * (1.0 + f64::from(attempt) / 10.0)));
        let ran = running.kill();
        midway += usize::from(
            ran.stderr.starts_with("resuming with")
                && !ran.stderr.starts_with("resuming with 0 rows"),
        );
        if ran.code.is_some() {
            ran.ok();
            break;
        }
    }
    midway
}

/// Runs a job slowly enough to be killed several times.
fn run_through_kills(sandbox: &Sandbox, mut job: Value) {
    job["job"]["setting"] = json!({"speed": {"record": 40_000, "channel": 2}});
    sandbox.write_job(&job);
    assert!(
        kill_until_done(sandbox, "run job.json", Duration::from_millis(400)) > 0,
        "it never resumed"
    );
}

/// Two files of rows, and what they hold together.
fn two_files(sandbox: &Sandbox) -> String {
    let rows = [0..40_000, 40_000..60_000].map(|ids| ids.map(order_line).collect::<String>());
    sandbox.write("0.csv", format!("{HEADER}{}", rows[0]));
    sandbox.write("1.csv", format!("{HEADER}{}", rows[1]));
    format!("{HEADER}{}", rows.concat())
}

fn copy_through_kills(from: &str, to: &str) {
    let sandbox = Sandbox::new();
    let expected = two_files(&sandbox);
    (0..2).for_each(|file| drop(sandbox.run(&format!("copy {file}.csv in/{file}.{from}")).ok()));
    let job = sandbox.run(&format!("copy in/*.{from} out/all.{to} --print-job")).ok().stdout;
    run_through_kills(&sandbox, serde_json::from_str(&job).unwrap());
    assert_eq!(sandbox.list("out").iter().filter(|name| !name.starts_with('.')).count(), 1);
    assert!(
        sandbox.run(&format!("copy out/all.{to} -")).ok().stdout == expected,
        "the rows differ"
    );
}

#[test]
fn compressed_text_to_json_lines() {
    copy_through_kills("csv.gz", "jsonl.zst");
}

#[test]
fn json_lines_to_compressed_text() {
    copy_through_kills("jsonl", "tsv.gz");
}

#[cfg(feature = "columnar")]
#[test]
fn parquet_to_orc() {
    copy_through_kills("parquet", "orc");
}

#[cfg(feature = "columnar")]
#[test]
fn orc_to_parquet() {
    copy_through_kills("orc", "parquet");
}

#[cfg(feature = "columnar")]
#[test]
fn hive_parquet_replaces_old_output_with_one_file_for_each_task() {
    let sandbox = Sandbox::new();
    two_files(&sandbox);
    sandbox.write("out/rows__0123456789abcdef.parquet", "old");
    let columns =
        ["id int", "customer string", "amount decimal(8,2)", "at timestamp", "note string"];
    let mut job = crate::hive_job("parquet", &columns, json!({}));
    job["job"]["content"][0]["reader"]["parameter"] = json!({"path": "?.csv", "skipHeader": true});
    run_through_kills(&sandbox, job);
    let compare = r#"
ours, given = "FROM 'out/*.parquet'", "FROM read_csv('?.csv', types={'amount': 'DECIMAL(8,2)'})"
print(len(glob.glob("out/*")), duckdb.sql(f"{ours} ORDER BY id").fetchall() == duckdb.sql(f"{given} ORDER BY id").fetchall())
"#;
    assert_eq!(crate::python(&sandbox, compare), "2 True\n");
}
