use std::path::PathBuf;
use std::time::Duration;

use forebay::{Channel, Error, Forwarder, Store};

use crate::failure::{Outcome, note};
use crate::signals::Signals;
use crate::take::{check_no_damage, open_to_consume};
use crate::units::counted;

/// Move a channel's events to another store, each exactly once and in order
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  forebay forward edge.db postgres://app@db/events logs --follow"
)]
pub struct Args {
    /// The store file to drain
    from: PathBuf,
    /// The store to fill: a file, or a postgres:// URL
    to: PathBuf,
    /// The channel, which has this name in both
    channel: String,
    /// Wait for more events, and through outages, instead of stopping
    #[arg(long)]
    follow: bool,
}

pub fn run(args: &Args) -> Outcome {
    let signals = Signals::watch()?;
    let source = open_to_consume(&args.from, &args.channel, args.follow)?;
    let target = open_target(args)?;
    let closing = [source.clone(), target.clone()];
    let _on_stop = signals.on_stop(move || closing.iter().for_each(Channel::close));

    let damaged_before = source.stats()?.damaged_events;
    let (mut forwarder, mut moved) = (Forwarder::new(&source, &target)?, 0);
    loop {
        match if args.follow { forwarder.forward() } else { forwarder.try_forward() } {
            Ok(events) => moved += events as u64,
            Err(Error::Empty | Error::Finished) => break,
            Err(error) => return Err(signals.stopped("stopped").unwrap_or_else(|| error.into())),
        }
    }
    note(format_args!("forwarded {}", counted(moved, "event")));
    check_no_damage(&source, damaged_before)
}

fn open_target(args: &Args) -> Outcome<Channel> {
    let mut has_warned = false;
    loop {
        match Store::open(&args.to).and_then(|store| store.channel(&args.channel)) {
            Err(error @ Error::Unreachable { .. }) if args.follow => {
                if !std::mem::replace(&mut has_warned, true) {
                    note(format_args!("warning: {error}; trying again"));
                }
                std::thread::sleep(Duration::from_millis(500));
            }
            opened => return Ok(opened?),
        }
    }
}
