//! Runs the queues of the package in `benches/peers`, which is built when first needed.

use std::path::Path;
use std::process::Command;
use std::sync::Once;
use std::time::Duration;

use crate::work::Work;

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/Cargo.toml");
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/peers");

pub fn run(name: &str, work: &Work, folder: &Path) -> Duration {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--release", "--locked", "--quiet"]);
        cargo.args(["--manifest-path", MANIFEST, "--target-dir", TARGET]);
        assert!(cargo.status().unwrap().success());
    });
    let numbers = [work.body_bytes, work.batch, work.producers, work.commits];
    let mut peer = Command::new(Path::new(TARGET).join("release/peers"));
    let output = peer.arg(name).arg(folder).args(numbers.map(|n| n.to_string())).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Duration::from_secs_f64(str::from_utf8(&output.stdout).unwrap().trim().parse().unwrap())
}
