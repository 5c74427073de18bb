//! A loopback proxy to the test's server that fails on cue.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::server::Postgres;

#[derive(Default)]
pub struct Faults {
    /// Every connection is dropped.
    pub is_cut: AtomicBool,
    /// This many replies that hold `done` or `leased` are dropped, with their connections.
    pub replies_to_lose: AtomicU32,
}

/// Returns the URL that goes through it. Its threads end with the test program.
pub fn start(server: &Postgres) -> (String, Arc<Faults>) {
    let (listener, faults) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Faults>::default());
    let (port, own_port, shared) =
        (server.port, listener.local_addr().unwrap().port(), Arc::clone(&faults));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            for (from, to, is_reply) in [(&client, &server, false), (&server, &client, true)] {
                let (from, to, faults) =
                    (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&shared));
                std::thread::spawn(move || relay(from, to, is_reply, &faults));
            }
        }
    });
    (server.url().replace(&format!(":{port}/"), &format!(":{own_port}/")), faults)
}

fn relay(mut from: TcpStream, mut to: TcpStream, is_reply: bool, faults: &Faults) {
    let mut buffer = [0; 65536];
    to.set_nodelay(true).unwrap();
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        let holds =
            |word: &str| buffer[..read].windows(word.len()).any(|bytes| bytes == word.as_bytes());
        let is_lost = is_reply
            && (holds("done") || holds("leased"))
            && faults
                .replies_to_lose
                .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
                .is_ok();
        if is_lost || faults.is_cut.load(SeqCst) || to.write_all(&buffer[..read]).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
