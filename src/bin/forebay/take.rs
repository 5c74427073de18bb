use std::path::{Path, PathBuf};

use forebay::{Batch, Channel, Error, EventRef, Store, Take};

use crate::failure::{Failure, Outcome};
use crate::print::{self, Printer};
use crate::signals::Signals;
use crate::units::counted;

const BATCH_EVENTS: u64 = 16_384;
const BATCH_BYTES: u64 = 1 << 20;

/// Print and remove events, one body per line; only what has been written out is removed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forebay take queue.db logs --follow")]
pub struct Args {
    /// The store: a file, or a postgres:// URL
    store: PathBuf,
    /// The channel
    channel: String,
    /// Stop after this many events
    #[arg(long, value_name = "N")]
    max: Option<u64>,
    /// Wait for more events instead of stopping when the channel is empty
    #[arg(long)]
    follow: bool,
    /// Print each event as JSON, with its id and headers
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Outcome {
    let signals = Signals::watch()?;
    let channel = open_to_consume(&args.store, &args.channel, args.follow)?;
    let closing = channel.clone();
    let _on_stop = signals.on_stop(move || closing.close());

    let damaged_before = channel.stats()?.damaged_events;
    drain(&channel, args).map_err(|failure| signals.stopped("stopped").unwrap_or(failure))?;
    check_no_damage(&channel, damaged_before)
}

/// A follower may well start before its producers, so only it creates what is missing.
pub fn open_to_consume(store: &Path, channel: &str, follows: bool) -> Outcome<Channel> {
    let store = Store::builder().create(follows).open(store)?;
    if !follows && !store.stats()?.iter().any(|stats| stats.name == channel) {
        return Err(Error::NoSuchChannel {
            path: store.path().to_owned(),
            channel: channel.to_owned(),
        }
        .into());
    }
    Ok(store.channel(channel)?)
}

pub fn check_no_damage(channel: &Channel, damaged_before: u64) -> Outcome {
    match channel.stats()?.damaged_events - damaged_before {
        0 => Ok(()),
        damaged => Err(Failure::new(format!(
            "{} were set aside; the `damaged` view has their bytes",
            counted(damaged, "damaged event")
        ))),
    }
}

fn drain(channel: &Channel, args: &Args) -> Outcome {
    let (mut printer, mut left) = (Printer::new(), args.max.unwrap_or(u64::MAX));
    while left > 0 {
        let take = Take::events(left.min(BATCH_EVENTS) as usize).max_bytes(BATCH_BYTES);
        let batch = match if args.follow { channel.take(take) } else { channel.try_take(take) } {
            Err(Error::Empty | Error::Finished) => break,
            taken => taken?,
        };
        if let Some(name) = batch.seal_name().filter(|_| batch.len() as u64 > left) {
            return Err(Failure::new(format!(
                "sealed batch `{name}` has {} events, more than --max allows",
                batch.len()
            )));
        }
        left -= batch.len() as u64;
        print_and_commit(batch, &mut printer, args.json)?;
    }
    Ok(())
}

fn print_and_commit(batch: Batch, printer: &mut Printer, as_json: bool) -> Outcome {
    let is_several_lines = |event: &EventRef<'_>| {
        memchr::memchr(b'\n', event.body()).is_some() && print::record(event.body()).is_none()
    };
    let unprintable =
        if as_json { None } else { batch.iter().find(is_several_lines).map(|event| event.id()) };
    let is_printable = |event: EventRef<'_>| unprintable.is_none_or(|id| event.id() < id);
    for event in batch.iter().take_while(|event| is_printable(*event)) {
        match print::record(event.body()) {
            _ if as_json => {
                printer.json(event.id(), event.enqueued_at(), event.headers(), event.body(), "")?
            }
            Some(record) => printer.line(record.to_string().as_bytes())?,
            None => printer.line(event.body())?,
        }
    }
    printer.flush()?;
    batch.commit_where(is_printable)?;
    unprintable.map_or(Ok(()), |id| {
        Err(Failure::new(format!(
            "event {id} has a line break in its body, and stays in the channel; use --json"
        )))
    })
}
