use std::path::PathBuf;

use crate::failure::Outcome;

/// Make a consistent copy of a store, even while it is in use
#[derive(clap::Args)]
pub struct Args {
    /// The store
    store: PathBuf,
    /// The copy, which must not exist
    to: PathBuf,
}

pub fn run(args: &Args) -> Outcome {
    Ok(crate::open_existing(&args.store)?.backup(&args.to)?)
}
