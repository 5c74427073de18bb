//! Rows that the server refuses, or that cannot be sent.

use serde_json::json;

use crate::binary::Sandbox;
use crate::doris::{BAD_VALUE, Cluster, Fault};
use crate::{COLUMNS, RUN, kill_at_load, write_job};

const BAD_IDS: [u64; 3] = [2, 3, 8];

fn job(cluster: &Cluster, allowed: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let city = |id| if BAD_IDS.contains(&id) { BAD_VALUE } else { "Lyon" };
    sandbox.write("in.csv", (1..=12).map(|id| format!("{id},{}\n", city(id))).collect::<String>());
    allow(&sandbox, cluster, allowed);
    sandbox
}

fn allow(sandbox: &Sandbox, cluster: &Cluster, allowed: u32) {
    let writer = cluster.writer(json!({"maxBatchRows": 6}));
    write_job(sandbox, writer, json!({"errorLimit": {"record": allowed}}));
}

fn assert_done(sandbox: &Sandbox, cluster: &Cluster) {
    let good: Vec<_> =
        (1..=12).filter(|id| !BAD_IDS.contains(id)).map(|id| format!("{id}|Lyon")).collect();
    assert_eq!((cluster.lines(), sandbox.counts()), (good, [12, 9, 3, 0]));
    let rejects = sandbox.json_lines("rejects.jsonl");
    assert!(
        rejects.iter().map(|reject| reject["row"].as_u64().unwrap()).eq(BAD_IDS),
        "{rejects:?}"
    );
    assert_eq!(rejects[0]["data"], r#"[2,"unloadable"]"#);
    assert!(rejects[0]["cause"].as_str().unwrap().contains("_load_error_log"));
    cluster.assert_labels_kept_their_rows();
}

#[test]
fn bad_rows_stop_the_job_by_default_and_a_higher_limit_loads_the_rest() {
    let cluster = Cluster::doris(&COLUMNS);
    let sandbox = job(&cluster, 0);
    sandbox.run(RUN).exits(1, &["too many filtered rows", "ErrorURL http://", "errorLimit"]);
    assert_eq!((cluster.lines().len(), cluster.labels_sent().len()), (0, 1));

    // The refused batch is known not to be in the table, however long the operator takes.
    cluster.forget_labels();
    allow(&sandbox, &cluster, 1);
    sandbox.run(RUN).exits(1, &["row 3", "allows 1 bad rows"]);
    allow(&sandbox, &cluster, 3);
    sandbox.run(RUN).ok();
    assert_done(&sandbox, &cluster);
}

#[test]
fn a_kill_at_any_load_of_a_split_loses_and_repeats_nothing() {
    let undisturbed = Cluster::doris(&COLUMNS);
    job(&undisturbed, 3).run(RUN).ok();
    for load in 1..=undisturbed.labels_sent().len() {
        let cluster = Cluster::doris(&COLUMNS);
        cluster.cue(vec![Fault::None; load - 1].into_iter().chain([Fault::Hang { commits: true }]));
        let sandbox = job(&cluster, 3);
        kill_at_load(&sandbox, &cluster, load);
        sandbox.run(RUN).ok();
        assert_done(&sandbox, &cluster);
    }
}

#[test]
fn a_batch_is_not_split_while_its_label_turns_out_to_have_committed() {
    let cluster = Cluster::doris(&COLUMNS);
    let body = json!({"Status": "Fail", "Message": "too many filtered rows"}).to_string();
    cluster.cue([Fault::Reply { http: 200, body, commits: true }]);
    let sandbox = crate::job(&cluster, 4, json!({}));
    write_job(&sandbox, cluster.writer(json!({})), json!({"errorLimit": {"record": 9}}));
    sandbox.run(RUN).ok();
    assert_eq!((cluster.lines(), sandbox.counts()), (crate::loaded(4), [4, 4, 0, 0]));
}

#[test]
fn a_row_that_cannot_be_sent_is_rejected_once_though_its_batch_is_resumed() {
    let (cluster, sandbox) = (Cluster::doris(&COLUMNS), Sandbox::new());
    sandbox.write("in.csv", "1,1.5\n2,NaN\n3,2\n");
    let reader = json!({"column": crate::columns(&["long", "double"])});
    let mut job = crate::csv_job(reader, json!({}), json!({}));
    job["job"]["content"][0]["writer"] = cluster.writer(json!({}));
    sandbox.write_job(&job);
    sandbox.run(RUN).exits(1, &["row 2, column 2", "cannot carry NaN"]);

    job["job"]["setting"] = json!({"errorLimit": {"record": 1}});
    sandbox.write_job(&job);
    cluster.cue([Fault::Hang { commits: false }]);
    kill_at_load(&sandbox, &cluster, 1);
    sandbox.run(RUN).ok();
    assert_eq!(
        (cluster.lines().join(" "), sandbox.counts()),
        ("1|1.5 3|2".to_owned(), [3, 2, 1, 0])
    );
    cluster.assert_labels_kept_their_rows();
}
