//! Checking a store against itself.

use super::channels::id_of;
use super::{ChannelRow, Fallible, Fault, Reader};
use crate::contract::Loaded;
use crate::event::Tally;

const PAGE_BYTES: u64 = 1 << 20;

/// What [`Store::verify`](crate::Store::verify) found.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The channels checked.
    pub channels: u64,
    /// The pending events that passed their checksums.
    pub sound: Tally,
    /// The dead letters that did.
    pub dead_letters: u64,
    /// One sentence for each thing that is wrong. Empty for a healthy store.
    pub problems: Vec<String>,
}

/// Each finds rows that nothing refers to.
const ORPHANS: [(&str, &str); 4] = [
    (
        "segments",
        "SELECT count(*) FROM segments WHERE key >> 48 NOT IN (SELECT id FROM channel_state)",
    ),
    (
        "dead letters",
        "SELECT count(*) FROM dead_events WHERE key >> 48 NOT IN (SELECT id FROM channel_state)",
    ),
    (
        "spilled bodies",
        "SELECT count(*) FROM payload_spill p WHERE NOT EXISTS (SELECT 1 FROM segments WHERE key = p.key)",
    ),
    (
        "spilled headers",
        "SELECT count(*) FROM header_spill h WHERE NOT EXISTS (SELECT 1 FROM segments WHERE key = h.key)",
    ),
];

impl Reader<'_> {
    pub fn verify(&self) -> Fallible<Verified> {
        let mut report = Verified::default();
        noting_damage(&mut report, "the file", |report| {
            let findings =
                self.all("PRAGMA quick_check(20)", [], |row| Ok(row.get::<_, String>(0)?))?;
            report.problems.extend(
                findings
                    .iter()
                    .filter(|line| *line != "ok")
                    .map(|line| format!("SQLite finds: {line}")),
            );
            for (what, query) in ORPHANS {
                let count: u64 = self.value(query)?;
                report
                    .problems
                    .extend((count > 0).then(|| format!("{count} {what} belong to nothing")));
            }
            Ok(())
        })?;
        for row in self.channels()? {
            report.channels += 1;
            let channel = format!("channel `{}`", row.key.name);
            noting_damage(&mut report, &channel, |report| {
                self.verify_events(&row, &channel, report)
            })?;
            noting_damage(&mut report, &channel, |report| {
                self.verify_dead_letters(&row, &channel, report)
            })?;
        }
        Ok(report)
    }

    fn verify_events(
        &self,
        row: &ChannelRow,
        channel: &str,
        report: &mut Verified,
    ) -> Fallible<()> {
        let (pending, held) = (self.pending(row)?, row.held());
        let (mut next_id, mut sound, mut segments, mut problems) = (0, Tally::ZERO, 0, Vec::new());
        while let Some(ids) = pending.within(next_id..row.next_id).next() {
            for loaded in self.load(&row.key, ids.start..row.next_id, PAGE_BYTES)? {
                next_id = match loaded {
                    Loaded::Sound(placed) => {
                        let size: Tally =
                            pending.within(placed.ids()).map(|ids| placed.size_of(ids)).sum();
                        (sound, segments) = (sound + size, segments + u64::from(size.events > 0));
                        placed.ids().end
                    }
                    Loaded::Unreadable { ids, cause } => {
                        problems.push(format!("events {} to {}: {cause}", ids.start, ids.end - 1));
                        ids.end
                    }
                };
            }
        }
        if problems.is_empty() {
            let rows = self.first(
                "SELECT count(*) FROM segments WHERE key BETWEEN ? AND ?",
                row.key.all(),
                |row| Ok(row.get(0)?),
            )?;
            problems.extend(
                (rows != Some(segments))
                    .then(|| "it has segments whose events are all gone".to_owned()),
            );
            // Setting a damaged segment aside can only guess at its size.
            if sound.events != held.events || (sound.bytes != held.bytes && row.damaged_events == 0)
            {
                problems.push(format!("its counters say {held:?}, and it holds {sound:?}"));
            }
        }
        for seal in self.seals(&row.key)? {
            let is_whole = seal.ids.ranges().all(|ids| pending.covers(ids));
            problems.extend(
                (!is_whole).then(|| format!("sealed batch `{}` has lost events", seal.name)),
            );
        }
        if row.damaged_events > 0 {
            problems.push(format!(
                "{} damaged events were set aside earlier; see the `damaged` view",
                row.damaged_events
            ));
        }
        report.sound += sound;
        report.problems.extend(problems.into_iter().map(|problem| format!("{channel}: {problem}")));
        Ok(())
    }

    fn verify_dead_letters(
        &self,
        row: &ChannelRow,
        channel: &str,
        report: &mut Verified,
    ) -> Fallible<()> {
        let ids = self.dead_letter_ids(row)?;
        if ids.len() as u64 != row.dead_events {
            report.problems.push(format!(
                "{channel}: its counter says {} dead letters, and it holds {}",
                row.dead_events,
                ids.len()
            ));
        }
        ids.into_iter().try_for_each(|id| {
            noting_damage(report, channel, |report| {
                self.dead_letters(&row.key, id..=id, 1).map(|_| report.dead_letters += 1)
            })
        })
    }

    pub(super) fn dead_letter_ids(&self, row: &ChannelRow) -> Fallible<Vec<u64>> {
        self.all("SELECT key FROM dead_events WHERE key BETWEEN ? AND ?", row.key.all(), |row| {
            Ok(id_of(row.get(0)?))
        })
    }
}

/// Runs `check`, and if it meets damage, reports that in place of failing.
fn noting_damage(
    report: &mut Verified,
    place: &str,
    check: impl FnOnce(&mut Verified) -> Fallible<()>,
) -> Fallible<()> {
    check(report).or_else(|fault: Fault| match fault.is_damage() {
        true => {
            report.problems.push(format!("{place}: {fault}"));
            Ok(())
        }
        false => Err(fault),
    })
}
