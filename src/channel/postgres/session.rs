//! An open store on a server.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Queue;
use super::address::Address;
use super::keeper::Keeper;
use super::link::{BRIEFLY, Server};
use super::wire::{self, Run, signed};
use crate::channel::backend::{Page, Storage, Wait};
use crate::channel::{Channel, Stats};
use crate::contract::{DeadLetter, Kind, Loaded, Settings};
use crate::error::{Error, Result};
use crate::event::Tally;
use crate::sync::{self, lock};

const FORMAT_VERSION: i32 = 1;
const SCHEMA: [&str; 4] = [
    include_str!("../../../schema/postgres/tables.sql"),
    include_str!("../../../schema/postgres/leases.sql"),
    include_str!("../../../schema/postgres/commits.sql"),
    include_str!("../../../schema/postgres/views.sql"),
];

pub(crate) struct Session {
    server: Arc<Server>,
    keeper: Arc<Keeper>,
    /// How often each channel is open. Held while one opens or closes.
    openings: Mutex<HashMap<i64, usize>>,
}

/// Keeps one channel, and its store, open.
struct Opening {
    queue: Arc<Queue>,
    session: Arc<Session>,
}

impl Session {
    pub fn connect(url: &str, create: bool) -> Result<Self> {
        let server = Arc::new(Server::new(Address::parse(url)?));
        ensure_schema(&server, create)?;
        let keeper = Arc::new(Keeper {
            server: Arc::clone(&server),
            queues: Mutex::default(),
            is_stopping: AtomicBool::new(false),
        });
        let running = Arc::clone(&keeper);
        sync::spawn("forebay-keeper", move || running.run())?;
        Ok(Self { server, keeper, openings: Mutex::default() })
    }

    fn runs(&self, channel: i64, ids: Range<u64>, max: i64) -> Result<Vec<Run>> {
        let sql = "SELECT * FROM stored_runs WHERE channel_id = $1 AND first_id > $2::bigint - 4096 AND end_id > $2
                   AND first_id < $3 ORDER BY first_id LIMIT $4";
        let rows = self.server.ask(sql, &[&channel, &signed(ids.start), &signed(ids.end), &max])?;
        rows.iter().map(|row| Run::read(&self.server, row)).collect()
    }
}

fn ensure_schema(server: &Server, create: bool) -> Result<()> {
    let refuse =
        |reason: String| Err(Error::NotAStore { path: server.address.shown.clone(), reason });
    let mut link = server.connect(|_| ()).map_err(|failure| server.explain(failure))?;
    let mut look = || {
        // Held until this connection closes, so that two processes do not both create the schema.
        link.run_script("SELECT pg_advisory_lock(hashtext('forebay'))", BRIEFLY)?;
        let sql = "SELECT count(*), count(*) FILTER (WHERE relname IN ('format', 'channel_takes')) FROM pg_class
                   WHERE relnamespace = to_regnamespace('forebay')";
        let rows = link.query(sql, &[], BRIEFLY)?;
        let counts: (i64, i64) = rows
            .first()
            .map_or(Ok((0, 0)), |row| row.try_get(0).and_then(|all| Ok((all, row.try_get(1)?))))?;
        Ok(match counts {
            (0, _) if create => {
                link.run_script(&SCHEMA.concat(), BRIEFLY).map(|()| Ok(FORMAT_VERSION))?
            }
            (0, _) => Err("the database has no `forebay` schema"),
            (_, 2) => Ok(link
                .query("SELECT version FROM format", &[], BRIEFLY)?
                .first()
                .map_or(Ok(0), |row| row.try_get(0))?),
            _ => Err("the schema `forebay` is another program's"),
        })
    };
    match look().map_err(|failure| server.explain(failure))? {
        Ok(FORMAT_VERSION) => Ok(()),
        Ok(version) => refuse(format!(
            "it has format {version}, and this version of Forebay reads format {FORMAT_VERSION}"
        )),
        Err(reason) => refuse(reason.to_owned()),
    }
}

impl Storage for Session {
    fn path(&self) -> &Path {
        &self.server.address.shown
    }

    fn open_channel(self: Arc<Self>, name: &str, settings: Option<Settings>) -> Result<Channel> {
        if settings.is_some_and(|settings| settings.kind != Kind::Durable) {
            return Err(Error::invalid("a channel on PostgreSQL is always durable"));
        }
        let json = serde_json::json!(settings.unwrap_or_default()).to_string();
        self.server.ask(
            "SELECT open_channel($1, $2::text::jsonb, $3)::text",
            &[&name, &json, &settings.is_some()],
        )?;
        let (id, settings) = self.server.find_channel(name)?;

        let mut openings = lock(&self.openings);
        *openings.entry(id).or_default() += 1;
        let new = || Queue::new(Arc::clone(&self.server), id, name, settings);
        let queue = Arc::clone(lock(&self.keeper.queues).entry(id).or_insert_with(new));
        *lock(&queue.settings) = settings;
        drop(openings);
        Ok(Channel::new(queue.clone(), Opening { queue, session: self }))
    }

    fn stats(&self) -> Result<Vec<Stats>> {
        self.server.stats(None)
    }

    fn purge(&self, channel: &str) -> Result<Tally> {
        let rows =
            self.server.ask("SELECT * FROM purge($1)", &[&self.server.find_channel(channel)?.0])?;
        let row = self.server.only(&rows)?;
        Ok(Tally::new(self.server.number(row, "events")?, self.server.number(row, "bytes")?))
    }

    fn next_id(&self, channel: &str) -> Result<u64> {
        let stats = self.server.stats(Some(channel))?.pop();
        stats.map(|stats| stats.put.events + 1).ok_or_else(|| self.server.no_such_channel(channel))
    }

    fn page(&self, channel: &str, ids: Range<u64>) -> Result<Option<Page>> {
        let runs = self.runs(self.server.find_channel(channel)?.0, ids.clone(), 16)?;
        let pending = runs.iter().map(|run| run.ids.start.max(ids.start)..run.ids.end).collect();
        let load = |run: Run| {
            let unreadable = || Loaded::Unreadable {
                ids: run.ids.clone(),
                cause: "their segment fails its checksum".to_owned(),
            };
            run.placed.clone().map_or_else(unreadable, Loaded::Sound)
        };
        let mut runs = runs;
        runs.dedup_by_key(|run| run.segment_id);
        Ok((!runs.is_empty()).then(|| (pending, runs.into_iter().map(load).collect())))
    }

    fn dead_letters(
        &self,
        channel: &str,
        ids: RangeInclusive<u64>,
        max: usize,
    ) -> Result<Vec<DeadLetter>> {
        self.server.dead_letters(self.server.find_channel(channel)?.0, ids, max)
    }

    fn move_to_dead(&self, channel: &str, id: u64, reason: &str) -> Result<()> {
        let (server, (number, _)) = (&self.server, self.server.find_channel(channel)?);
        let refused = || {
            Error::invalid(format!(
                "channel `{channel}` has no pending event {id}, or it is sealed"
            ))
        };
        let run = self.runs(number, id..id.saturating_add(1), 1)?.pop().ok_or_else(refused)?;
        let placed = run
            .placed
            .ok_or_else(|| server.damaged(format!("event {id} of `{channel}` is unreadable")))?;
        let letter = DeadLetter::of(placed.event(id), run.attempts.count, reason.to_owned());
        let (facts, headers) = wire::dead_letter(&letter);
        let sql = "SELECT move_to_dead($1, $2::text::jsonb, $3, $4, $5) AS moved";
        let rows = server.ask(
            sql,
            &[
                &number,
                &facts.to_string(),
                &headers,
                &letter.event.body,
                &signed(letter.event.size()),
            ],
        )?;
        if server.get(server.only(&rows)?, "moved")? { Ok(()) } else { Err(refused()) }
    }

    fn purge_dead(&self, channel: &str, ids: RangeInclusive<u64>) -> Result<u64> {
        self.server.purge_dead(self.server.find_channel(channel)?.0, ids)
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        let (queue, mut openings) = (&self.queue, lock(&self.session.openings));
        if let Some(count) = openings.get_mut(&queue.id).filter(|count| **count > 1) {
            return *count -= 1;
        }
        openings.remove(&queue.id);
        queue.is_leaving.store(true, SeqCst);
        queue.signal.raise();
        queue.await_lanes();
        queue.is_closed.store(true, SeqCst);
        let _no_helper = lock(&queue.leasing);
        queue.expire_prefetch(Duration::ZERO);
        if let Err(error) = queue.send_releases(Wait::Never) {
            tracing::warn!(channel = queue.name, %error, "rolled-back events return when their lease expires");
        }
        lock(&self.session.keeper.queues).remove(&queue.id);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.keeper.is_stopping.store(true, SeqCst);
        self.server.alarm.raise();
    }
}
