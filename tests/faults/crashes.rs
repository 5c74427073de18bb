//! Kills and power cuts, in a quick form and as a soak.

use std::io::{BufRead, BufReader, Read};
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::binary::{ORDER_TYPES, Running, Sandbox, columns, csv_job, order_line};
use crate::common::eventually;
use crate::mounts::Mount;
use crate::shim;
use crate::workload::{self, Reached};

#[derive(Debug, Default)]
struct Counts {
    crashes: u64,
    events_put: u64,
    lost: u64,
    repeated_takes: u64,
}

/// Stops every thread of a process, and waits until none is still inside a system call.
fn freeze(running: &mut Running) {
    running.signal(Signal::STOP);
    let threads = format!("/proc/{}/task", running.child().id());
    let is_still = |thread: std::io::Result<std::fs::DirEntry>| {
        let status = thread
            .and_then(|thread| std::fs::read_to_string(thread.path().join("stat")))
            .unwrap_or_default();
        status
            .rsplit(") ")
            .next()
            .is_none_or(|rest| rest.is_empty() || rest.starts_with(['T', 'Z']))
    };
    eventually("it has stopped", || {
        running.has_ended() || std::fs::read_dir(&threads).unwrap().all(is_still)
    });
}

/// Crashes the workload again and again on one store: by a power cut if there is a `disk`.
fn crash_workload(
    disk: Option<&Mount>,
    crashes: u64,
    adapt: fn(&mut Command) -> &mut Command,
) -> Counts {
    let sandbox = disk.map_or_else(Sandbox::new, |disk| Sandbox::inside(&disk.root()));
    let (store, mut random, mut counts) =
        (sandbox.path("q.db"), fastrand::Rng::with_seed(crashes), Counts::default());
    Reached::stored_in(&store);
    rustix::fs::syncfs(std::fs::File::open(&store).unwrap()).unwrap();
    for _ in 0..crashes {
        let mut running = Running::start(adapt(&mut workload::command(&store, u64::MAX)));
        let (mut reports, mut stdout) =
            (BufReader::new(running.child().stdout.take().unwrap()), String::new());
        // Sometimes while it opens, and mostly at some point of its work, through WAL checkpoints.
        for _ in 0..random.usize(..3000).saturating_sub(200) {
            assert!(reports.read_line(&mut stdout).unwrap() > 0, "{stdout}{:?}", running.wait());
        }
        std::thread::sleep(Duration::from_micros(random.u64(..4000)));
        match disk {
            Some(disk) => {
                freeze(&mut running);
                disk.cut_power(|| running.kill())
            }
            None => running.kill(),
        };
        reports.read_to_string(&mut stdout).unwrap();
        assert!(!stdout.contains("failed"), "{stdout}");

        let (reported, stored) = (Reached::reported_in(&stdout), Reached::stored_in(&store));
        counts.crashes += 1;
        counts.events_put = stored.put;
        counts.lost += u64::from(!stored.keeps_puts_of(&reported));
        counts.repeated_takes += reported.took.saturating_sub(stored.took);
        if counts.lost > 0 {
            break;
        }
    }
    counts
}

/// Cuts the power under a persistent job until it has finished. Returns how often.
fn cut_a_job(disk: &Mount, seed: u64) -> u64 {
    let (sandbox, rows) =
        (Sandbox::inside(&disk.root()), (0..60_000).map(order_line).collect::<Vec<_>>());
    rows.chunks(20_000)
        .enumerate()
        .for_each(|(file, rows)| sandbox.write(&format!("in/{file}"), rows.concat()));
    sandbox.write("out/rows__0123456789abcdef", "old\n");
    let reader = json!({"path": "in", "column": columns(&ORDER_TYPES)});
    sandbox.write_job(&csv_job(
        reader,
        json!({}),
        json!({"speed": {"channel": 2, "record": 100_000}}),
    ));
    rustix::fs::syncfs(std::fs::File::open(disk.root()).unwrap()).unwrap();

    let mut random = fastrand::Rng::with_seed(seed);
    for cuts in 1.. {
        let mut running =
            sandbox.start("run job.json --store q.db --run-id a --summary summary.json");
        std::thread::sleep(Duration::from_millis(random.u64(..250 + 10 * cuts)));
        freeze(&mut running);
        let ran = disk.cut_power(|| running.kill());
        let output = sandbox.output();
        assert!(
            output.contains("old\n") || output == rows.concat(),
            "old output went before the new was whole"
        );
        if ran.code.is_some() {
            // This last cut came after it had reported success.
            ran.ok();
            assert!(output == rows.concat(), "the output differs from the input");
            return cuts;
        }
    }
    unreachable!()
}

#[test]
fn a_kill_loses_no_put_and_repeats_no_take() {
    let counts = crash_workload(None, 15, |command| command);
    assert_eq!((counts.lost, counts.repeated_takes), (0, 0), "{counts:?}");
}

#[test]
fn a_power_cut_loses_no_put() {
    let Some(disk) = Mount::disk() else { return };
    assert_eq!(crash_workload(Some(&disk), 8, |command| command).lost, 0);
}

/// Shows that the test above can fail.
#[test]
fn without_syncs_a_power_cut_does_lose_puts() {
    let Some(disk) = Mount::disk() else { return };
    assert_eq!(crash_workload(Some(&disk), 8, shim::skip_syncs).lost, 1);
}

#[test]
fn a_job_is_exactly_once_through_power_cuts() {
    let Some(disk) = Mount::disk() else { return };
    assert!(cut_a_job(&disk, 1) > 1);
}

#[test]
#[ignore = "takes minutes"]
fn soak() {
    let kills = crash_workload(None, 1000, |command| command);
    println!("kills: {kills:?}");
    assert_eq!((kills.lost, kills.repeated_takes), (0, 0));

    let disk = Mount::disk().unwrap();
    let cuts = crash_workload(Some(&disk), 200, |command| command);
    println!("power cuts: {cuts:?}");
    assert_eq!(cuts.lost, 0);
    println!(
        "power cuts under 10 jobs, each exactly once: {}",
        (0..10).map(|seed| cut_a_job(&disk, seed)).sum::<u64>()
    );
}
