//! Builds `shim.c`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // Built under another name, since another test program may have the last one loaded.
    let (draft, library) =
        (folder.join(format!("shim-{}.so", std::process::id())), folder.join("shim.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/shim.c");
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .arg(&draft)
            .args([source, "-ldl"])
            .status()
            .unwrap()
            .success()
    );
    std::fs::rename(draft, &library).unwrap();
    library
});

pub fn fail_call(command: &mut Command, nth: u64, stays: bool) -> &mut Command {
    command
        .env("LD_PRELOAD", &*LIBRARY)
        .env("FAULT_AT", nth.to_string())
        .envs(stays.then_some(("FAULT_STAYS", "1")))
}

pub fn skip_syncs(command: &mut Command) -> &mut Command {
    command.env("LD_PRELOAD", &*LIBRARY).env("FAULT_NO_SYNC", "1")
}
