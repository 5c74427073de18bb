//! Runs an asynchronous PostgreSQL client on whichever thread waits for it, which saves two thread
//! switches for each call.

use std::io;
use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

/// One connection's runtime. Drop it after the connection's client.
pub(crate) struct Driver {
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
    /// Ends, having said goodbye, once the client is dropped.
    socket: Option<JoinHandle<()>>,
}

impl Driver {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            runtime: Some(Builder::new_current_thread().enable_all().build()?),
            socket: None,
        })
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is there until the drop")
    }

    /// Has `socket`, which does the connection's reading and writing, go on during each [`run`](Self::run).
    pub fn attach(&mut self, socket: impl Future<Output = ()> + Send + 'static) {
        self.socket = Some(self.runtime().spawn(socket));
    }

    pub fn run<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        let run = || self.runtime().block_on(work);
        if Handle::try_current().is_err_and(|error| error.is_missing_context()) {
            return run();
        }
        // One runtime cannot run inside another.
        thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// `None` if `timeout` passes first.
    pub fn run_for<T: Send>(
        &self,
        timeout: Duration,
        work: impl Future<Output = T> + Send,
    ) -> Option<T> {
        self.run(async { tokio::time::timeout(timeout, work).await.ok() })
    }

    /// Lets the socket send what it has been given, and see what has arrived.
    pub fn catch_up(&self) {
        self.run(async {
            // The first looks at the socket, and the second runs the task that this woke.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        });
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(socket) = self.socket.take() {
            // Only to keep the server's log quiet; the socket closes with the runtime anyway.
            self.run_for(Duration::from_millis(50), socket);
        }
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
