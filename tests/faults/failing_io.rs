//! One write, truncate or sync fails, at each point in turn.

use serde_json::json;

use crate::binary::{Ran, Running, Sandbox, csv_job};
use crate::common::eventually;
use crate::shim;
use crate::workload::{self, Reached};

fn finish(command: &mut std::process::Command) -> Ran {
    let mut running = Running::start(command);
    eventually("it ends", || running.has_ended());
    let ran = running.wait();
    assert!(!ran.stderr.contains("panicked") && !ran.stdout.contains("internal error"), "{ran:?}");
    ran
}

/// Calls `attempt` with each point, until it says that the process never reached it. Every third
/// fault stays.
fn at_each_point(step: usize, mut attempt: impl FnMut(u64, bool) -> Ran) -> usize {
    (1..)
        .step_by(step)
        .take_while(|nth| attempt(*nth, nth % 3 == 0).stderr.contains("fault injected"))
        .count()
}

#[test]
fn a_channel_says_whether_the_outcome_is_known_and_recovers() {
    let mut outcomes = [0, 0];
    let points = at_each_point(1, |nth, stays| {
        let sandbox = Sandbox::new();
        let store = sandbox.path("q.db");
        finish(&mut workload::command(&store, 4));
        let before = Reached::stored_in(&store);
        let ran = finish(shim::fail_call(&mut workload::command(&store, 5), nth, stays));
        let (reported, stored) = (Reached::reported_in(&ran.stdout), Reached::stored_in(&store));
        assert!(
            stored.keeps_puts_of(&reported) && stored.took >= reported.took,
            "{stored:?} after {ran:?}"
        );

        for failure in ran.stdout.lines().filter(|line| line.contains(" failed: ")) {
            let is_known = failure.contains("nothing was changed");
            assert!(is_known || failure.contains("outcome unknown"), "{failure}");
            assert!(
                !is_known
                    || failure.starts_with("take")
                    || stored.put == reported.put.max(before.put),
                "{ran:?}"
            );
            outcomes[usize::from(is_known)] += 1;
        }
        ran
    });
    assert!(
        points > 50 && outcomes.iter().all(|count| *count > 0),
        "{points} points: {outcomes:?}"
    );
}

#[test]
fn a_job_stops_resumably_from_its_first_write_to_its_last() {
    const RUN: &str = "run job.json --store q.db --run-id a";
    let points = at_each_point(4, |nth, stays| {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", "a,1\nb,2\n");
        sandbox.write_job(&csv_job(json!({}), json!({}), json!({})));
        let ran = finish(shim::fail_call(&mut sandbox.command(RUN), nth, stays));
        if ran.code != Some(0) {
            assert_eq!(ran.code, Some(1), "{ran:?}");
            sandbox.run(RUN).ok();
        }
        assert_eq!(
            (sandbox.output(), sandbox.list("out").len()),
            ("a,1\nb,2\n".to_owned(), 1),
            "{ran:?}"
        );
        ran
    });
    assert!(points > 20, "{points}");
}
