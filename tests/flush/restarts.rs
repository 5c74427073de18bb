//! A manager that follows another, on a store that was closed in between.

use std::path::Path;
use std::sync::Arc;

use forebay::Store;
use forebay::flush::{FlushError, Policy, Report, SinkError};

use crate::common::{numbers, put_all, sqlite3};
use crate::target::{Cue, Target, down, lost_reply, policy};

fn store_with<T: ToString>(rows: impl IntoIterator<Item = T>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    put_all(&Store::open(folder.path().join("q.db")).unwrap().channel("events").unwrap(), rows);
    folder
}

fn one_life(folder: &Path, target: &Arc<Target>, policy: Policy) -> Result<Report, FlushError> {
    let channel = Store::open(folder.join("q.db")).unwrap().channel("events").unwrap();
    target.start(&channel, policy.max_retries(0)).close()
}

#[test]
fn a_sealed_batch_comes_back_with_its_label_and_rows_whatever_the_new_settings() {
    let changes = [policy().max_events(3), policy().max_bytes(1), policy().label_prefix("new_")];
    for changed in changes {
        let (folder, target) = (store_with(0..30), Target::new([Cue::Pass, lost_reply()]));
        one_life(folder.path(), &target, policy().max_events(10)).unwrap_err();
        let [first, doubtful] = &target.attempts()[..] else { panic!("{:?}", target.attempts()) };
        let sql = |query| sqlite3(&folder.path().join("q.db"), query);
        assert_eq!(
            sql("SELECT name, events FROM sealed_batches"),
            format!("{}|10", doubtful.label)
        );
        assert!(sql("SELECT last_error FROM channels").contains("gave up"));

        one_life(folder.path(), &target, changed).unwrap();
        let resent = &target.attempts()[2];
        assert_eq!((&resent.label, &resent.rows), (&doubtful.label, &numbers(10..20)));
        assert_eq!((resent.is_in_doubt, &resent.checkpoint), (true, &first.label));
        assert_eq!(target.rows(), numbers(0..30));
    }
}

#[test]
fn a_batch_is_in_doubt_after_a_restart_only_if_an_attempt_may_have_committed() {
    let (folder, target) = (store_with(0..3), Target::new([down(), down(), Cue::Panic, down()]));
    let lives: Vec<_> =
        (0..5).map(|_| one_life(folder.path(), &target, policy()).is_ok()).collect();
    assert_eq!(lives, [false, false, false, false, true]);
    let doubts: Vec<_> = target.attempts().iter().map(|attempt| attempt.is_in_doubt).collect();
    assert_eq!(doubts, [false, false, false, true, true]);
}

#[test]
fn every_event_is_sent_or_rejected_once_through_random_failures_and_restarts() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let kind = |roll| ["bad ", "ugly "].get(roll).copied().unwrap_or_default();
        let rows: Vec<_> =
            (0..120).map(|number| format!("{}{number}", kind(random.usize(..25)))).collect();
        let cue = |_| match random.u8(..12) {
            0 => down(),
            1 | 2 => lost_reply(),
            3 => Cue::Fail(SinkError::OutcomeUnknown("timed out".to_owned())),
            4 => Cue::Fail(SinkError::Refused("no".to_owned())),
            _ => Cue::Pass,
        };
        let (folder, target) = (store_with(&rows), Target::new((0..40).map(cue)));
        let mut next_policy = || {
            let sized = policy().max_events(random.usize(1..40)).max_bytes(random.u64(20..400));
            sized.queue_length(random.usize(..3)).reject_bad_events(true)
        };
        while let Err(error) = one_life(folder.path(), &target, next_policy()) {
            assert!(
                matches!(error, FlushError::GaveUp { .. } | FlushError::Sink { .. }),
                "{error}"
            );
        }

        let (bad, good): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.contains(' '));
        assert_eq!(target.rows(), good, "seed {seed}");
        let dead =
            sqlite3(&folder.path().join("q.db"), "SELECT body_text FROM dead_letters ORDER BY id");
        assert_eq!(dead, bad.join("\n"), "seed {seed}");
    }
}
