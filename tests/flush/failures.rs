//! Retrying, giving up, and bad events.

use std::time::Duration;

use forebay::flush::{FlushError, SinkError};
use forebay::{Channel, Error, Store};

use crate::assert_matches;
use crate::common::{drain, eventually, numbers, put_all};
use crate::target::{Cue, Target, down, gate, lost_reply, policy};

fn holding<T: ToString>(rows: impl IntoIterator<Item = T>) -> Channel {
    let channel = Channel::builder().memory().unwrap();
    put_all(&channel, rows);
    channel
}

fn refusal() -> Cue {
    Cue::Fail(SinkError::Refused("wrong password".to_owned()))
}

#[test]
fn retries_keep_the_label_and_know_when_it_is_in_doubt() {
    let target = Target::new([down(), lost_reply(), down()]);
    let report = target.start(&holding(0..4), policy().max_events(2)).close().unwrap();
    assert_eq!((target.rows(), report.retries), (numbers(0..4), 3));
    let attempts = target.attempts();
    let seen: Vec<_> =
        attempts.iter().map(|it| (it.label == attempts[0].label, it.is_in_doubt)).collect();
    assert_eq!(seen, [(true, false), (true, false), (true, true), (true, true), (false, false)]);
}

#[test]
fn giving_up_keeps_the_batch_and_sends_nothing_after_it() {
    for (limited, tries) in [(policy().max_retries(2), 3), (policy().retry_for(Duration::ZERO), 1)]
    {
        let (channel, target) = (holding(0..6), Target::new([Cue::Pass, down(), down(), down()]));
        let closed = target.start(&channel, limited.max_events(2)).close();
        assert_matches!(closed, Err(FlushError::GaveUp { attempts, .. }) if attempts == tries);
        assert_eq!((target.rows(), drain(&channel)), (numbers(0..2), numbers(2..6)));
    }
}

#[test]
fn a_refusal_is_not_retried_and_waiting_for_an_open_attempt_uses_up_no_retry() {
    let pending = || Cue::Fail(SinkError::Pending("open".to_owned()));
    let target = Target::new([pending(), pending(), refusal()]);
    let closed = target.start(&holding(0..1), policy().max_retries(0)).close();
    assert_matches!(closed, Err(FlushError::Sink { cause: SinkError::Refused(_), .. }));
    assert_eq!(target.attempts().len(), 3);
}

#[test]
fn an_error_or_a_panic_reaches_a_producer_that_waits_for_room_and_close() {
    let cases = [
        ("first", refusal(), "wrong password"),
        ("first", Cue::Panic, "the sink panicked: out of ideas"),
        ("explosive", Cue::Pass, "the sink panicked: it went off"),
        ("ugly", Cue::Pass, "event 1 cannot be sent: too ugly"),
        ("bad", Cue::Pass, "filtered"),
    ];
    for (row, cue, message) in cases {
        let channel = Channel::builder().max_events(1).memory().unwrap();
        let manager = Target::new([cue]).start(&channel, policy());
        manager.put(row).unwrap();
        for error in [manager.put("second").unwrap_err(), manager.close().unwrap_err()] {
            assert!(error.to_string().ends_with(message), "{error}");
        }
        assert_eq!(drain(&channel), [row]);
    }
}

#[test]
fn a_failure_wakes_producers_that_use_a_stored_channel_directly() {
    let store = Store::builder().temporary().unwrap();
    let channel = Channel::builder().max_events(1).durable(&store, "events").unwrap();
    let manager = Target::new([refusal()]).start(&channel, policy());
    channel.put("first").unwrap();
    assert_matches!(channel.put("second").unwrap_err().error(), Error::Closed);
    assert_matches!(manager.report(), Err(FlushError::Sink { .. }));
}

#[test]
fn dropping_the_manager_ends_a_pause_and_keeps_the_events() {
    let (channel, target) = (holding(0..3), Target::new([down()]));
    let patient =
        policy().max_events(1).backoff(Duration::MAX, Duration::MAX).retry_for(Duration::MAX);
    let manager = target.start(&channel, patient);
    eventually("it pauses", || manager.report().unwrap().retries == 1);
    drop(manager);
    assert_eq!(drain(&channel), numbers(0..3));
}

#[test]
fn a_batch_that_was_committed_in_part_is_reported_and_not_sent_again() {
    let short = Cue::CommitAndFail(SinkError::Incomplete("1 of 2".to_owned()));
    let (channel, target) = (holding(0..2), Target::new([short]));
    let closed = target.start(&channel, policy()).close();
    assert_matches!(closed, Err(FlushError::Sink { cause: SinkError::Incomplete(_), .. }));
    assert_eq!((target.attempts().len(), drain(&channel).len()), (1, 0));
}

#[test]
fn bad_events_become_dead_letters_and_the_rest_is_sent_once_in_order() {
    let row = |number: u32| match number {
        0 | 17 | 18 | 99 => format!("bad {number}"),
        16 | 60 => format!("ugly {number}"),
        _ => number.to_string(),
    };
    let (channel, (open, wait)) = (holding((0..100).map(row)), gate());
    let target = Target::new([wait]);
    let manager =
        target.start(&channel, policy().max_events(25).queue_length(2).reject_bad_events(true));
    eventually("later batches are prepared", || target.state().encoded == 75);
    drop(open);

    let report = manager.close().unwrap();
    let (good, bad): (Vec<_>, Vec<_>) = (0..100).map(row).partition(|row| !row.contains(' '));
    assert_eq!((target.rows(), report.events, report.rejected), (good, 94, 6));
    let dead: Vec<_> = channel.dead_letters().map(Result::unwrap).collect();
    assert!(dead.iter().map(|letter| &letter.event.body).eq(bad.iter().map(String::as_bytes)));
    assert_eq!([&dead[0].reason, &dead[1].reason], ["filtered", "too ugly"]);
}

#[test]
fn a_batch_that_is_all_bad_is_not_searched() {
    let target = Target::new([]);
    let manager =
        target.start(&holding(["bad", "ugly", "bad", "bad"]), policy().reject_bad_events(true));
    assert_eq!((manager.close().unwrap().rejected, target.attempts().len()), (4, 1));
}
