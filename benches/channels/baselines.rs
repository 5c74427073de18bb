//! What people build for themselves: a table in SQLite, or a channel in memory.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use crossbeam_channel::bounded;
use rusqlite::Connection;

use crate::ours::CAPACITY;
use crate::work::{TAKE, Work, polled, read_every_byte};

/// A row per event, in WAL mode. Puts are synced, and takes are not.
pub struct RowQueue {
    producer: Connection,
    consumer: Connection,
}

impl RowQueue {
    pub fn open(folder: &Path) -> Self {
        let open = |sync: &str| {
            let sql = Connection::open(folder.join("rows.db")).unwrap();
            let table = "CREATE TABLE IF NOT EXISTS queue (id INTEGER PRIMARY KEY, body BLOB)";
            let setup = format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = {sync}; {table}");
            sql.execute_batch(&setup).map(|()| sql).unwrap()
        };
        Self { producer: open("FULL"), consumer: open("NORMAL") }
    }

    pub fn put(&mut self, body: &[u8], copies: usize) {
        let tx = self.producer.transaction().unwrap();
        let mut insert = tx.prepare_cached("INSERT INTO queue (body) VALUES (?)").unwrap();
        (0..copies).for_each(|_| _ = insert.execute([body]).unwrap());
        drop(insert);
        tx.commit().unwrap();
    }

    pub fn take(&mut self) -> usize {
        let statement = |sql| self.consumer.prepare_cached(sql).unwrap();
        let mut select = statement("SELECT id, body FROM queue ORDER BY id LIMIT ?");
        let read = |row: &rusqlite::Row<'_>| {
            read_every_byte(row.get_ref(1)?.as_blob()?);
            row.get::<_, i64>(0)
        };
        let last_id = select.query_map([TAKE], read).unwrap().last().unwrap().unwrap();
        statement("DELETE FROM queue WHERE id <= ?").execute([last_id]).unwrap()
    }
}

pub fn sqlite_rows(work: &Work, folder: &Path) -> Duration {
    polled(work, RowQueue::open(folder), |queue, body| queue.put(body, work.batch), RowQueue::take)
}

pub fn crossbeam(work: &Work, _: &Path) -> Duration {
    let (body, (sender, receiver)) = (work.body(), bounded::<Vec<u8>>(CAPACITY));
    let produce =
        || (0..work.commits * work.batch).for_each(|_| sender.send(body.clone()).unwrap());
    work.time(produce, || receiver.recv().map(|body| read_every_byte(&body)).iter().count())
}

pub fn crossbeam_batches(work: &Work, _: &Path) -> Duration {
    let (body, (sender, receiver)) = (work.body(), bounded::<Vec<Vec<u8>>>(CAPACITY / work.batch));
    let produce =
        || (0..work.commits).for_each(|_| sender.send(vec![body.clone(); work.batch]).unwrap());
    work.time(produce, || {
        receiver.recv().unwrap().iter().inspect(|body| read_every_byte(body)).count()
    })
}

#[allow(dead_code, reason = "read through black_box")]
enum Value {
    Long(i64),
    Double(f64),
    Bool(bool),
    Text(String),
}

pub fn crossbeam_rows(work: &Work, _: &Path) -> Duration {
    let (sender, receiver) = bounded::<Vec<Vec<Value>>>(CAPACITY / work.batch);
    let row = |n: i64| {
        let [name, note] =
            ["a customer", "some longer note about it"].map(|text| Value::Text(text.to_owned()));
        vec![Value::Long(n), name, Value::Double(n as f64), Value::Bool(n % 2 == 0), note]
    };
    let produce = || {
        (0..work.commits)
            .for_each(|_| sender.send((0..work.batch as i64).map(row).collect()).unwrap())
    };
    work.time(produce, || {
        receiver
            .recv()
            .unwrap()
            .iter()
            .inspect(|row| row.iter().for_each(|value| _ = black_box(value)))
            .count()
    })
}
