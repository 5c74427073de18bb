//! A loopback proxy that fails at a chosen statement.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The server runs the statement, and the connection ends in place of its reply.
    LoseReply,
    /// The connection ends before the server sees it.
    LoseRequest,
    /// The connection stays open, and nothing more comes back.
    Silence,
    /// The connection ends after this many bytes of the reply.
    CutReply(usize),
}

pub struct Proxy {
    port: u16,
    server_port: u16,
    matches: Arc<AtomicUsize>,
}

impl Proxy {
    /// The requests that hold `marker` meet `faults`, one each, until those run out.
    pub fn start(server_port: u16, marker: &'static str, faults: &[Option<Fault>]) -> Self {
        let (listener, matches) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            server_port,
            matches: matches.clone(),
        };
        let faults = faults.to_vec();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (matches, faults) = (matches.clone(), faults.clone());
                let fault_for = move |request: &[u8]| {
                    let is_marked =
                        request.windows(marker.len()).any(|text| text == marker.as_bytes());
                    is_marked.then(|| *faults.get(matches.fetch_add(1, SeqCst))?).flatten()
                };
                std::thread::spawn(move || {
                    relay(
                        &client,
                        &TcpStream::connect(("127.0.0.1", server_port)).unwrap(),
                        fault_for,
                    )
                });
            }
        });
        proxy
    }

    /// The server's `url`, by way of the proxy and in the clear.
    pub fn reroute(&self, url: &str) -> String {
        format!(
            "{}?sslMode=disable",
            url.replace(&format!(":{}/", self.server_port), &format!(":{}/", self.port))
        )
    }

    pub fn matches(&self) -> usize {
        self.matches.load(SeqCst)
    }
}

fn relay(
    mut client: &TcpStream,
    mut server: &TcpStream,
    fault_for: impl Fn(&[u8]) -> Option<Fault>,
) {
    let (allowance, is_silent) = (AtomicUsize::new(usize::MAX), AtomicBool::new(false));
    let hang_up = move || [client, server].map(|stream| stream.shutdown(Shutdown::Both));
    [client, server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
    std::thread::scope(|scope| {
        let (mut from, mut to) = (server, client);
        let (allowance, is_silent, hang_up) = (&allowance, &is_silent, &hang_up);
        scope.spawn(move || {
            let mut reply = [0; 4096];
            while let Ok(length @ 1..) = from.read(&mut reply) {
                let is_allowed =
                    allowance.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(length)).is_ok();
                if !is_allowed
                    || (!is_silent.load(SeqCst) && to.write_all(&reply[..length]).is_err())
                {
                    break;
                }
            }
            let _ = hang_up();
        });
        let mut request = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut request) {
            match fault_for(&request[..length]) {
                Some(Fault::LoseRequest) => break,
                Some(Fault::LoseReply) => allowance.store(0, SeqCst),
                Some(Fault::CutReply(bytes)) => allowance.store(bytes, SeqCst),
                Some(Fault::Silence) => is_silent.store(true, SeqCst),
                None => {}
            }
            if server.write_all(&request[..length]).is_err() {
                break;
            }
        }
        let _ = hang_up();
    });
}
