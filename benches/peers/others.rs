//! The peers, each used the fastest way that keeps the same promise: every put synced.

use std::hint::black_box;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use crossbeam_channel::{bounded, unbounded};
use okaywal::{LogVoid, WriteAheadLog};
use queue_file::QueueFile;
use rusqlite::Connection;

use crate::contestants::{CAPACITY, TAKE};
use crate::{Work, read_every_byte};

/// A bare log. A batch is one chunk, the consumer is handed it in memory, and an acknowledgement
/// is an unsynced write to a cursor file. Full log files are recycled without being read.
pub fn okaywal(work: &Work, folder: &Path) -> Duration {
    let log = WriteAheadLog::recover(folder.join("log"), LogVoid).unwrap();
    let cursor = std::fs::File::create(folder.join("cursor")).unwrap();
    let (body, (committed, to_consume)) = (work.body(), unbounded::<Vec<u8>>());
    let produce = || {
        for _ in 0..work.commits {
            let mut chunk = Vec::with_capacity(work.batch * (4 + body.len()));
            for _ in 0..work.batch {
                chunk.extend_from_slice(&(body.len() as u32).to_le_bytes());
                chunk.extend_from_slice(&body);
            }
            let mut entry = log.begin_entry().unwrap();
            entry.write_chunk(&chunk).unwrap();
            entry.commit().unwrap();
            committed.send(chunk).unwrap();
        }
    };
    let mut acknowledged = 0u64;
    let time = work.time(produce, || {
        let chunk = to_consume.recv().unwrap();
        let (mut rest, mut length) = (chunk.as_slice(), [0; 4]);
        while rest.read_exact(&mut length).is_ok() {
            read_every_byte(rest.split_off(..u32::from_le_bytes(length) as usize).unwrap());
        }
        acknowledged += 1;
        cursor.write_all_at(&acknowledged.to_le_bytes(), 0).unwrap();
        work.batch
    });
    log.shutdown().unwrap();
    time
}

/// For queues that have no way to wait: `put` and `take` share them under a lock, and the consumer
/// is told of each commit.
fn polled<Q: Send>(
    work: &Work,
    queue: Q,
    put: impl Fn(&mut Q, &[u8]) + Sync,
    take: impl Fn(&mut Q) -> usize,
) -> Duration {
    let (queue, body, (committed, news)) = (Mutex::new(queue), work.body(), unbounded());
    let produce = || {
        for _ in 0..work.commits {
            put(&mut queue.lock().unwrap(), &body);
            committed.send(work.batch).unwrap();
        }
    };
    let mut waiting = 0;
    work.time(produce, || {
        while waiting <= 0 {
            waiting += news.recv().unwrap() as i64;
        }
        let taken = take(&mut queue.lock().unwrap());
        waiting -= taken as i64;
        taken
    })
}

/// It syncs removals too, and has no setting to do otherwise for them alone.
pub fn queue_file(work: &Work, folder: &Path) -> Duration {
    let mut queue = QueueFile::open(folder.join("queue")).unwrap();
    queue.set_sync_writes(true);
    queue.set_overwrite_on_remove(false);
    let put = |queue: &mut QueueFile, body: &[u8]| {
        queue.add_n(std::iter::repeat_n(body, work.batch)).unwrap()
    };
    polled(work, queue, put, |queue| {
        let taken = queue.iter().take(TAKE).inspect(|body| read_every_byte(body)).count();
        queue.remove_n(taken).unwrap();
        taken
    })
}

/// A row per event, in WAL mode. Puts are synced, and takes are not.
pub fn sqlite_rows(work: &Work, folder: &Path) -> Duration {
    let open = |sync: &str| {
        let sql = Connection::open(folder.join("rows.db")).unwrap();
        let setup = "CREATE TABLE IF NOT EXISTS queue (id INTEGER PRIMARY KEY, body BLOB)";
        sql.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = {sync}; {setup}"
        ))
        .unwrap();
        sql
    };
    let put = |(sql, _): &mut (Connection, Connection), body: &[u8]| {
        let tx = sql.transaction().unwrap();
        let mut insert = tx.prepare_cached("INSERT INTO queue (body) VALUES (?)").unwrap();
        (0..work.batch).for_each(|_| _ = insert.execute([body]).unwrap());
        drop(insert);
        tx.commit().unwrap();
    };
    polled(work, (open("FULL"), open("NORMAL")), put, |(_, sql)| {
        let mut select =
            sql.prepare_cached("SELECT id, body FROM queue ORDER BY id LIMIT ?").unwrap();
        let read = |row: &rusqlite::Row<'_>| {
            read_every_byte(row.get_ref(1)?.as_blob()?);
            row.get::<_, i64>(0)
        };
        let last_id = select.query_map([TAKE], read).unwrap().last().unwrap().unwrap();
        sql.prepare_cached("DELETE FROM queue WHERE id <= ?").unwrap().execute([last_id]).unwrap()
    })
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
