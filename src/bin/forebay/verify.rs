use std::path::PathBuf;

use crate::failure::Outcome;
use crate::print::report;
use crate::units::{bytes, counted};

/// Check a store's pages, checksums and counters; exit 1 if anything is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forebay verify queue.db")]
pub struct Args {
    /// The store file
    store: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Outcome {
    let found = crate::open_existing(&args.store)?.verify()?;
    let (events, letters) =
        (counted(found.sound.events, "event"), counted(found.dead_letters, "dead letter"));
    let headline = format!(
        "sound: {events} ({}) and {letters} in {}",
        bytes(found.sound.bytes),
        counted(found.channels, "channel")
    );
    report(args.json.then_some(&found), &headline, &found.problems)
}
