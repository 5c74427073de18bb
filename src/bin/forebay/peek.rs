use std::path::PathBuf;

use crate::failure::Outcome;
use crate::print::Printer;

/// Print the events at the head of a channel as JSON, without removing them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forebay peek queue.db logs --max 3")]
pub struct Args {
    /// The store: a file, or a postgres:// URL
    store: PathBuf,
    /// The channel
    channel: String,
    /// How many events
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    max: u64,
}

pub fn run(args: &Args) -> Outcome {
    let (mut printer, mut left) = (Printer::new(), args.max);
    let peeked = crate::open_existing(&args.store)?.peek(&args.channel, |event| {
        left -= 1;
        printer
            .json(event.id(), event.enqueued_at(), event.headers(), event.body(), "")
            .map(|()| left > 0)
    });
    printer.flush().and(peeked)
}
