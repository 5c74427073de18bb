use std::thread;

use forebay::{Channel, Codec, Error, Kind, Receiver};
use serde::{Deserialize, Serialize};

use crate::common::sqlite3;
use crate::{Rig, assert_matches, for_every_kind, until_a_consumer_waits};

for_every_kind!(
    a_value_stays_until_it_is_acknowledged,
    the_receiver_ends_with_its_senders_and_the_stream_does_not,
    an_undecodable_event_is_out_of_the_way
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    city: String,
}

fn order(id: u32) -> Order {
    Order { id, city: "Lyon".to_owned() }
}

fn a_value_stays_until_it_is_acknowledged(rig: &Rig) {
    let (sender, receiver) = rig.open(Channel::builder().max_events(3)).typed();
    sender.send_all([order(1), order(2), order(3)]).unwrap();
    let refused = sender.try_send(order(4)).unwrap_err();
    assert_matches!((refused.error, refused.value.id), (Error::Full, 4));

    assert_eq!(receiver.recv().unwrap().id, 1);
    assert_eq!(receiver.recv().unwrap().ack().unwrap(), order(1));
    assert_eq!(receiver.recv_many(10).unwrap().ack().unwrap(), [order(2), order(3)]);
    assert_matches!(receiver.try_recv(), Err(Error::Empty));
}

fn the_receiver_ends_with_its_senders_and_the_stream_does_not(rig: &Rig) {
    let channel = rig.channel();
    let (sender, receiver) = channel.typed::<Order>();
    let consumer = thread::spawn(move || {
        receiver.iter().map(|order| order.unwrap().ack().unwrap()).collect::<Vec<Order>>()
    });
    let clone = sender.clone();
    drop(sender);
    until_a_consumer_waits(&channel);
    clone.send(order(1)).unwrap();
    drop(clone);
    assert_eq!(consumer.join().unwrap(), [order(1)]);
    channel.put("still open").unwrap();
}

fn an_undecodable_event_is_out_of_the_way(rig: &Rig) {
    let channel = rig.channel();
    let (sender, receiver) = channel.typed();
    sender.send(order(1)).unwrap();
    // The id 7, then a string that claims to be 2^63 bytes long.
    channel.put([7, 253, 0, 0, 0, 0, 0, 0, 0, 128]).unwrap();
    sender.send(order(3)).unwrap();
    assert_matches!(receiver.recv_many(10), Err(Error::Undecodable { cause, .. }) if cause.contains("Order"));
    assert_eq!(receiver.recv_many(10).unwrap().ack().unwrap(), [order(1), order(3)]);
    assert_eq!(channel.dead_letters().next().unwrap().unwrap().event.body[0], 7);
}

#[test]
fn what_could_not_be_read_back_is_not_accepted() {
    let channel = Channel::builder().memory().unwrap();
    let value = serde_json::json!({"id": 7});
    let refused = channel.typed().0.send(value.clone()).unwrap_err();
    assert_matches!(refused.error, Error::Invalid(why) if why.contains("Codec::Json"));
    assert_matches!(
        channel.typed_with(Codec::Json).0.send(f64::NAN).unwrap_err().error,
        Error::Invalid(_)
    );
    assert_eq!(channel.stats().unwrap().put.events, 0);

    channel.typed_with(Codec::Json).0.send(value.clone()).unwrap();
    assert_eq!(*Receiver::<serde_json::Value>::new(&channel, Codec::Json).recv().unwrap(), value);
}

#[test]
fn the_codecs_write_what_they_always_have() {
    let rig = Rig::new(Kind::Durable, false);
    let channel = rig.channel();
    channel.typed().0.send(order(300)).unwrap();
    channel.typed_with(Codec::Json).0.send(order(300)).unwrap();
    assert_eq!(
        sqlite3(&rig.path(), "SELECT hex(body) FROM events WHERE id = 1"),
        "FB2C01044C796F6E"
    );
    assert_eq!(
        sqlite3(&rig.path(), "SELECT body_text ->> '$.city' FROM events WHERE id = 2"),
        "Lyon"
    );
}
