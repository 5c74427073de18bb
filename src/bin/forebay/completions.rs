use std::io::{self, Write};

use clap::CommandFactory;

use crate::failure::{Failure, Outcome};

/// Print a script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(forebay completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> Outcome {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "forebay", &mut script);
    io::stdout().write_all(&script).map_err(Failure::at("stdout"))
}
