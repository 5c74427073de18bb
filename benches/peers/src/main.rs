//! Other durable queues, each used the fastest way that syncs every put.
//!
//! `cargo bench --bench channels` builds this and runs it for each round, as
//! `peers NAME FOLDER BODY_BYTES BATCH PRODUCERS COMMITS`. It prints the seconds that the work took.

#[path = "../../channels/work.rs"]
mod work;

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use crossbeam_channel::unbounded;
use disk_backed_queue::DiskBackedQueue;
use okaywal::{LogVoid, WriteAheadLog};
use queue_file::QueueFile;
use serde_bytes::ByteBuf;
use work::{TAKE, Work, polled, read_every_byte};

/// A bare log. A batch is one chunk, the consumer is handed it in memory, and an acknowledgement
/// is an unsynced write to a cursor file. Full log files are recycled without being read.
fn okaywal(work: &Work, folder: &Path) -> Duration {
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

/// It syncs removals too, and has no setting to do otherwise for them alone.
fn queue_file(work: &Work, folder: &Path) -> Duration {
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

/// A SQLite row for each event. It syncs removals too, and makes them before the consumer has read.
fn disk_backed_queue(work: &Work, folder: &Path) -> Duration {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let opening = DiskBackedQueue::new(folder.join("queue.db"), "queue".to_owned(), None);
    let put = |queue: &mut DiskBackedQueue<ByteBuf>, body: &[u8]| {
        runtime.block_on(queue.send_batch(vec![ByteBuf::from(body); work.batch])).unwrap()
    };
    polled(work, runtime.block_on(opening).unwrap(), put, |queue| {
        let bodies = runtime.block_on(queue.recv_batch(TAKE)).unwrap();
        bodies.iter().inspect(|body| read_every_byte(body)).count()
    })
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [body_bytes, batch, producers, commits] = [3, 4, 5, 6].map(|at| arguments[at].parse().unwrap());
    let run = match arguments[1].as_str() {
        "okaywal" => okaywal,
        "queue-file" => queue_file,
        "disk_backed_queue" => disk_backed_queue,
        other => panic!("there is no peer named {other}"),
    };
    let work = Work { body_bytes, batch, producers, commits };
    println!("{}", run(&work, Path::new(&arguments[2])).as_secs_f64());
}
