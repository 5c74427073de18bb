use std::thread;
use std::time::Duration;

use forebay::{Channel, Column, Error, Exchanger, Record, RecordError};

use crate::{Rig, assert_matches, for_every_kind, until_a_producer_waits};

for_every_kind!(
    records_cross_a_channel_smaller_than_the_buffer,
    a_lone_record_is_flushed_by_age,
    a_buffer_is_flushed_by_count_and_by_bytes,
    an_oversize_record_is_an_error_and_the_rest_go_on,
    shutdown_discards_nothing_committed,
);

fn record(n: i64) -> Record {
    let mut record = Record::new();
    record.push(n).unwrap().push("0123456789").unwrap();
    record
}

fn receive(exchanger: &Exchanger, count: usize) -> Vec<i64> {
    let mut numbers = Vec::new();
    while let Some(batch) =
        (numbers.len() < count).then(|| exchanger.receiver().recv().unwrap()).flatten()
    {
        for record in batch.records() {
            let Ok(Some(Column::Long(n))) = record.unwrap().get(0) else { panic!("not a number") };
            numbers.push(n);
        }
        batch.commit().unwrap();
    }
    numbers
}

fn records_cross_a_channel_smaller_than_the_buffer(rig: &Rig) {
    let exchanger = Exchanger::new(rig.open(Channel::builder().max_events(9)));
    thread::scope(|scope| {
        let mut sender = exchanger.sender().unwrap();
        scope.spawn(move || {
            (0..300).for_each(|n| sender.send_at(&record(n), n.to_string().as_bytes()).unwrap());
            sender.terminate().unwrap();
        });
        assert_eq!(receive(&exchanger, usize::MAX), (0..300).collect::<Vec<_>>());
    });
    assert_eq!(exchanger.position().unwrap().unwrap(), b"299");
}

fn a_lone_record_is_flushed_by_age(rig: &Rig) {
    let exchanger = Exchanger::new(rig.channel());
    let mut sender = exchanger.sender().unwrap();
    for n in 0..3 {
        sender.send(&record(n)).unwrap();
        assert_eq!(receive(&exchanger, 1), [n]);
    }
}

fn a_buffer_is_flushed_by_count_and_by_bytes(rig: &Rig) {
    let patient = Exchanger::new(rig.channel()).flush_after(Duration::MAX);
    let two_records = 2 * record(1).memory_size() as u64;
    for exchanger in [patient.clone().buffer_records(2), patient.buffer_bytes(two_records)] {
        let mut sender = exchanger.sender().unwrap();
        (1..=3).for_each(|n| sender.send(&record(n)).unwrap());
        let mut received = receive(&exchanger, 2);
        assert_eq!(received[..2], [1, 2]);
        drop(sender);
        received.extend(receive(&exchanger, 3 - received.len()));
        assert_eq!(received, [1, 2, 3]);
    }
}

fn an_oversize_record_is_an_error_and_the_rest_go_on(rig: &Rig) {
    let exchanger = Exchanger::new(rig.open(Channel::builder().max_bytes(100)));
    let (mut sender, mut large) = (exchanger.sender().unwrap(), record(2));
    large.push(&[0; 100][..]).unwrap();
    sender.send(&record(1)).unwrap();
    assert_matches!(sender.send(&large), Err(Error::TooLarge { limit: 100, size, .. }) if size == large.memory_size() as u64);
    sender.send(&record(3)).unwrap();
    sender.terminate().unwrap();
    assert_eq!(receive(&exchanger, usize::MAX), [1, 3]);
}

fn shutdown_discards_nothing_committed(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(4));
    let exchanger = Exchanger::new(channel.clone());
    let mut sender = exchanger.sender().unwrap();
    let producer = thread::spawn(move || (0..).try_for_each(|n| sender.send(&record(n))));
    crate::common::eventually("it is full", || channel.stats().unwrap().held.events == 4);
    until_a_producer_waits(&channel);
    exchanger.shutdown();
    assert_matches!(producer.join().unwrap(), Err(Error::Closed));
    assert_matches!(exchanger.receiver().recv(), Err(Error::Closed));
    drop(exchanger);
    let stats = rig.reopen(channel).stats().unwrap();
    assert_eq!((stats.held.events, stats.finished), (4, false));
}

#[test]
fn an_event_that_is_not_a_record_is_an_error_in_its_place() {
    let exchanger = Exchanger::new(Channel::builder().memory().unwrap());
    exchanger.channel().put("text").unwrap();
    let batch = exchanger.receiver().recv().unwrap().unwrap();
    assert_matches!(batch.records().next(), Some(Err(RecordError::Malformed(_))));
}
