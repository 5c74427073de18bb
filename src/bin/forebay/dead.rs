use std::ops::RangeInclusive;
use std::path::PathBuf;

use forebay::Column;

use crate::failure::{Failure, Outcome, note};
use crate::open_existing;
use crate::print::Printer;
use crate::units::counted;

/// Work with dead letters, while the channel's owner runs or not
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  forebay dead list queue.db logs")]
pub enum Command {
    /// Print them as JSON, one per line
    #[command(after_help = "Example:\n  forebay dead list queue.db logs")]
    List(Place),
    /// Make a pending event a dead letter, to get its consumer past it
    #[command(
        after_help = "Example:\n  forebay dead move queue.db logs --id 42 --reason 'unknown customer'"
    )]
    Move {
        #[command(flatten)]
        place: Place,
        /// The event, as `forebay peek` shows it
        #[arg(long, value_name = "N")]
        id: u64,
        /// What is wrong with it
        #[arg(long, default_value = "moved by an operator")]
        reason: String,
    },
    /// Put them at the tail of their channel, with new ids
    #[command(after_help = "Example:\n  forebay dead retry queue.db logs --id 42")]
    Retry(Selection),
    /// Delete them
    #[command(after_help = "Example:\n  forebay dead purge queue.db logs")]
    Purge(Selection),
}

#[derive(clap::Args)]
pub struct Place {
    /// The store: a file, or a postgres:// URL
    store: PathBuf,
    /// The channel
    channel: String,
}

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    place: Place,
    /// Only this one, instead of all
    #[arg(long, value_name = "N")]
    id: Option<u64>,
}

impl Selection {
    fn ids(&self) -> RangeInclusive<u64> {
        self.id.map_or(0..=u64::MAX, |id| id..=id)
    }

    fn report(&self, verb: &str, count: u64) -> Outcome {
        if let Some(id) = self.id.filter(|_| count == 0) {
            return Err(Failure::new(format!(
                "channel `{}` has no dead letter {id}",
                self.place.channel
            )));
        }
        note(format_args!("{verb} {}", counted(count, "dead letter")));
        Ok(())
    }
}

pub fn run(command: &Command) -> Outcome {
    match command {
        Command::List(place) => list(place),
        Command::Move { place, id, reason } => {
            Ok(open_existing(&place.store)?.move_to_dead(&place.channel, *id, reason)?)
        }
        Command::Retry(chosen) => chosen.report(
            "retried",
            open_existing(&chosen.place.store)?.retry_dead(&chosen.place.channel, chosen.ids())?,
        ),
        Command::Purge(chosen) => chosen.report(
            "deleted",
            open_existing(&chosen.place.store)?.purge_dead(&chosen.place.channel, chosen.ids())?,
        ),
    }
}

fn list(place: &Place) -> Outcome {
    let (store, mut printer) = (open_existing(&place.store)?, Printer::new());
    for letter in store.dead_letters(&place.channel) {
        let letter = letter?;
        let more = format!(
            r#","attempts":{},"reason":{}"#,
            letter.attempts,
            Column::String(&letter.reason)
        );
        printer.json(
            letter.id,
            letter.enqueued_at,
            &letter.event.headers,
            &letter.event.body,
            &more,
        )?;
    }
    printer.flush()
}
