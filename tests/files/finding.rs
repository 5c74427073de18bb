//! Which files a folder or a wildcard stands for.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::binary::{Sandbox, csv_job};

#[test]
fn clutter_is_passed_over_unless_it_is_asked_for() {
    let sandbox = Sandbox::new();
    for (name, row) in [
        ("_2024.csv", "underscore"),
        ("a.csv", "plain"),
        (".b.csv", "hidden"),
        (".ipynb_checkpoints/a-checkpoint.csv", "checkpoint"),
        ("_temporary/0/part.csv", "attempt"),
        ("_SUCCESS", "marker"),
        ("_committed_123", "marker"),
        ("rejects-0123456789abcdef.jsonl", "reject"),
    ] {
        sandbox.write(&format!("in/{name}"), format!("n\n{row}\n"));
    }
    for (path, rows) in [
        ("in", "underscore\nplain"),
        ("in/*.csv", "underscore\nplain"),
        ("in/.b.csv", "hidden"),
        ("in/.b*", "hidden"),
        ("in/.ipynb_checkpoints", "checkpoint"),
        ("*/_temporary/*", "attempt"),
        ("in/rejects-*", "reject"),
    ] {
        let ran = sandbox.run(&format!("copy {path} - --from csv")).ok();
        assert_eq!(ran.stdout, format!("n\n{rows}\n"), "{path}");
    }
}

#[test]
fn a_run_does_not_read_what_it_writes() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "n,m\n1,2\n3\n");
    let copy = "copy . all.csv --from csv --overwrite --max-rejects 1 --store q.db --restart";
    for rejects in ["", "", " --rejects bad.csv", " --rejects bad.csv"] {
        sandbox.run(&format!("{copy}{rejects}")).exits(0, &["1 task,"]);
        sandbox
            .run(&format!("{copy}{rejects}"))
            .exits(1, &["all.csv is the output, and is also among"]);
        assert_eq!(sandbox.read("all.csv"), "n,m\n1,2\n");
        std::fs::remove_file(sandbox.path("all.csv")).unwrap();
    }

    let sandbox = Sandbox::new();
    sandbox.write("out/rows_2023", "a\n");
    sandbox.write_job(&csv_job(json!({"path": "out"}), json!({}), json!({})));
    for _ in 0..2 {
        sandbox.run("run job.json").ok();
        assert_eq!(sandbox.output(), "a\na\n");
    }
}

#[test]
fn a_broken_link_fails_only_a_pattern_that_matches_it() {
    let sandbox = Sandbox::new();
    sandbox.write("in/2023/a.csv", "n\n1\n");
    for (name, target) in [(".#a.csv", "nowhere"), ("2024", "unmounted"), ("loop", ".")] {
        symlink(target, sandbox.path(&format!("in/{name}"))).unwrap();
    }
    assert_eq!(sandbox.run("copy in/*.csv -").ok().stdout, "n\n1\n");
    sandbox.run("copy in/*/a.csv -").exits(1, &["in/2024"]);
    sandbox.run("copy in - --from csv").exits(1, &["in/2024"]);
}
