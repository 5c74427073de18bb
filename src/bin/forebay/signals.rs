//! Stopping on SIGINT and SIGTERM.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::failure::{Failure, Outcome};

/// How long an orderly stop may take. After that the process just exits, which is as safe as being
/// killed: a thread may be stuck in a target that never answers.
const GRACE: Duration = Duration::from_millis(1200);

type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Signals {
    exit_code: OnceLock<u8>,
    action: Mutex<Option<Action>>,
}

impl Signals {
    pub fn watch() -> Outcome<Arc<Self>> {
        let mut incoming = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])
            .map_err(Failure::at("signals"))?;
        let signals = Arc::new(Self::default());
        let shared = Arc::clone(&signals);
        std::thread::spawn(move || {
            let Some(signal) = incoming.forever().next() else { return };
            let _ = shared.exit_code.set(128 + signal as u8);
            std::thread::spawn(move || shared.act());
            std::thread::sleep(GRACE);
            signal_hook::low_level::exit(128 + signal);
        });
        Ok(signals)
    }

    /// Has `action` run when a signal comes, or now if one has come.
    pub fn on_stop(&self, action: impl FnOnce() + Send + 'static) -> OnStop<'_> {
        *self.action.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(action));
        if self.exit_code.get().is_some() {
            self.act();
        }
        OnStop(self)
    }

    /// The failure to end with, if a signal has come.
    pub fn stopped(&self, message: &str) -> Option<Failure> {
        self.exit_code.get().map(|code| Failure { code: *code, message: message.to_owned() })
    }

    fn take_action(&self) -> Option<Action> {
        self.action.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn act(&self) {
        self.take_action().into_iter().for_each(|action| action());
    }
}

/// Dropping it drops the action, whose handles would otherwise keep the store from closing.
#[must_use]
pub struct OnStop<'a>(&'a Signals);

impl Drop for OnStop<'_> {
    fn drop(&mut self) {
        self.0.take_action();
    }
}
