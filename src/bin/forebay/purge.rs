use std::path::PathBuf;

use crate::failure::{Outcome, note};
use crate::units::{bytes, counted};

/// Delete every pending event of a channel, except sealed batches
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forebay purge queue.db logs")]
pub struct Args {
    /// The store: a file, or a postgres:// URL
    store: PathBuf,
    /// The channel
    channel: String,
}

pub fn run(args: &Args) -> Outcome {
    let purged = crate::open_existing(&args.store)?.purge(&args.channel)?;
    note(format_args!("deleted {} ({})", counted(purged.events, "event"), bytes(purged.bytes)));
    Ok(())
}
