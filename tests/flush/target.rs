//! A sink that remembers labels, and does what each test tells it to.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use forebay::flush::{BadEvent, FlushManager, Load, Policy, Sink, SinkError};
use forebay::{Channel, EventRef};

#[derive(Debug)]
pub enum Cue {
    Fail(SinkError),
    CommitAndFail(SinkError),
    Panic,
    /// Goes on when the sender is dropped.
    Wait(Receiver<()>),
    Pass,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    pub label: String,
    pub rows: Vec<String>,
    pub is_in_doubt: bool,
    pub checkpoint: String,
}

#[derive(Default)]
pub struct State {
    pub cues: VecDeque<Cue>,
    pub attempts: Vec<Attempt>,
    pub committed: Vec<Vec<String>>,
    pub encoded: usize,
    labels: HashMap<String, Vec<String>>,
}

/// It cannot encode a body that starts with `ugly`, and refuses a batch with one that starts with `bad`.
#[derive(Default)]
pub struct Target(Mutex<State>);

/// Batches close only when they are full or flushed, and retries do not pause.
pub fn policy() -> Policy {
    Policy::default().max_age(Duration::MAX).backoff(Duration::ZERO, Duration::ZERO)
}

pub fn down() -> Cue {
    Cue::Fail(SinkError::Unavailable("down".to_owned()))
}

pub fn lost_reply() -> Cue {
    Cue::CommitAndFail(SinkError::OutcomeUnknown("reset".to_owned()))
}

pub fn gate() -> (Sender<()>, Cue) {
    let (open, wait) = crossbeam_channel::bounded(0);
    (open, Cue::Wait(wait))
}

impl Target {
    pub fn new(cues: impl IntoIterator<Item = Cue>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { cues: cues.into_iter().collect(), ..State::default() })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn start(self: &Arc<Self>, channel: &Channel, policy: Policy) -> FlushManager {
        FlushManager::start(channel.clone(), Arc::clone(self), policy).unwrap()
    }

    pub fn rows(&self) -> Vec<String> {
        self.state().committed.concat()
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.state().committed.iter().map(Vec::len).collect()
    }

    pub fn attempts(&self) -> Vec<Attempt> {
        self.state().attempts.clone()
    }

    fn commit(&self, load: &mut Load<'_>, rows: Vec<String>) -> Result<(), SinkError> {
        let bad = rows.iter().filter(|row| row.starts_with("bad")).count();
        if bad > 0 {
            return Err(SinkError::BadEvents {
                cause: "filtered".to_owned(),
                all: bad == rows.len(),
            });
        }
        let mut state = self.state();
        if state.labels.insert(load.label().to_owned(), rows.clone()).is_none() {
            state.committed.push(rows);
        }
        load.set_checkpoint(load.label());
        Ok(())
    }
}

impl Sink for Target {
    fn encode(&self, event: EventRef<'_>, body: &mut Vec<u8>) -> Result<(), BadEvent> {
        assert!(event.body() != b"explosive", "it went off");
        self.state().encoded += 1;
        body.extend_from_slice(event.body());
        if event.body().starts_with(b"ugly") {
            return Err(BadEvent::new("too ugly"));
        }
        body.push(b'\n');
        Ok(())
    }

    fn send(&self, load: &mut Load<'_>) -> Result<(), SinkError> {
        let rows: Vec<String> =
            str::from_utf8(load.body()).unwrap().lines().map(Into::into).collect();
        assert_eq!(rows.len(), load.events());
        let earlier = self.attempts().into_iter().find(|attempt| attempt.label == load.label());
        assert!(earlier.is_none_or(|earlier| earlier.rows == rows), "a label changed its rows");
        let has_committed = self.state().labels.contains_key(load.label());
        assert!(!has_committed || load.in_doubt_since().is_some(), "a doubt was lost");
        self.state().attempts.push(Attempt {
            label: load.label().to_owned(),
            rows: rows.clone(),
            is_in_doubt: load.in_doubt_since().is_some(),
            checkpoint: String::from_utf8(load.checkpoint().to_vec()).unwrap(),
        });
        let cue = self.state().cues.pop_front();
        match cue.unwrap_or(Cue::Pass) {
            Cue::Fail(error) => return Err(error),
            Cue::CommitAndFail(error) => return self.commit(load, rows).and(Err(error)),
            Cue::Panic => panic!("out of ideas"),
            Cue::Wait(gate) => _ = gate.recv(),
            Cue::Pass => {}
        }
        self.commit(load, rows)
    }
}
