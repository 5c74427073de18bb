//! Queries that need no open channel.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::link::{Params, Patience, Server};
use super::wire::signed;
use crate::channel::Stats;
use crate::contract::{DeadLetter, Settings};
use crate::error::Result;
use crate::event::{Event, Tally, time_from_millis};
use crate::store::{ChannelKey, ChannelRow};

impl Server {
    pub fn ask(&self, sql: &'static str, params: Params<'_>) -> Result<Vec<tokio_postgres::Row>> {
        self.query(sql, params, Patience::briefly())
    }

    pub fn find_channel(&self, name: &str) -> Result<(i64, Settings)> {
        let rows =
            self.ask("SELECT id, settings::text FROM channel_state WHERE name = $1", &[&name])?;
        let row = rows.first().ok_or_else(|| self.no_such_channel(name))?;
        Ok((self.get(row, "id")?, self.json(self.get::<&str>(row, "settings")?.as_bytes())?))
    }

    /// Of one channel, or of all.
    pub fn stats(&self, name: Option<&str>) -> Result<Vec<Stats>> {
        let sql = "SELECT name, settings::text, events, bytes, put_events, put_bytes, dropped_events, damaged_events,
                          dead_letters, finished, last_error,
                          (extract(epoch FROM clock_timestamp() - oldest_at) * 1000)::bigint AS age_ms
                   FROM channels WHERE name = coalesce($1, name) ORDER BY name";
        let read = |row| {
            let number = |column| self.number(row, column);
            let put = Tally::new(number("put_events")?, number("put_bytes")?);
            let stored = ChannelRow {
                key: ChannelKey { number: 0, name: self.get::<&str>(row, "name")?.into() },
                settings: self.json(self.get::<&str>(row, "settings")?.as_bytes())?,
                put,
                removed: put - Tally::new(number("events")?, number("bytes")?),
                dropped_events: number("dropped_events")?,
                damaged_events: number("damaged_events")?,
                dead_events: number("dead_letters")?,
                finished: self.get(row, "finished")?,
                ..ChannelRow::default()
            };
            // By the server's clock, which need not agree with ours.
            let age = self
                .get::<Option<i64>>(row, "age_ms")?
                .map(|age| Duration::from_millis(age.max(0).unsigned_abs()));
            Ok(Stats {
                oldest_age: age,
                last_error: self.get(row, "last_error")?,
                ..Stats::stored(&stored, None)
            })
        };
        self.ask(sql, &[&name])?.iter().map(read).collect()
    }

    pub fn dead_letters(
        &self,
        channel: i64,
        ids: RangeInclusive<u64>,
        max: usize,
    ) -> Result<Vec<DeadLetter>> {
        // No more than the first few MiB.
        let sql = "SELECT id, (extract(epoch FROM enqueued_at) * 1000)::bigint AS enqueued_ms, attempts, reason, headers, body
                   FROM (SELECT *, sum(length(body)) OVER (ORDER BY id) - length(body) AS before FROM dead_events
                         WHERE channel_id = $1 AND id BETWEEN $2 AND $3 ORDER BY id LIMIT $4) page
                   WHERE before < 4194304 ORDER BY id";
        let read = |row| {
            Ok(DeadLetter {
                id: self.number(row, "id")?,
                event: Event {
                    body: self.get(row, "body")?,
                    headers: self.json(self.get(row, "headers")?)?,
                },
                enqueued_at: time_from_millis(self.number(row, "enqueued_ms")?),
                attempts: self.get::<i32>(row, "attempts")?.unsigned_abs(),
                reason: self.get(row, "reason")?,
            })
        };
        self.ask(sql, &[&channel, &signed(*ids.start()), &signed(*ids.end()), &signed(max as u64)])?
            .iter()
            .map(read)
            .collect()
    }

    pub fn purge_dead(&self, channel: i64, ids: RangeInclusive<u64>) -> Result<u64> {
        let sql = "WITH gone AS (DELETE FROM dead_events WHERE channel_id = $1 AND id BETWEEN $2 AND $3 RETURNING 1)
                   SELECT count(*) FROM gone";
        self.number(
            self.only(&self.ask(sql, &[&channel, &signed(*ids.start()), &signed(*ids.end())])?)?,
            "count",
        )
    }

    fn json<T: serde::de::DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes)
            .map_err(|error| self.damaged(format!("stored JSON is unreadable: {error}")))
    }
}
