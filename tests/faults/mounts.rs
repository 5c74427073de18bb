//! Small file systems of our own. Mounting needs root; without it these tests say that they were
//! skipped, or fail if `FOREBAY_TEST_MOUNTS` is set.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::eventually;

pub struct Mount {
    folder: tempfile::TempDir,
    options: String,
}

fn run(command: &mut Command) -> Result<(), String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

fn or_skip(mounted: Result<(), String>) -> Option<()> {
    mounted
        .inspect_err(|why| {
            assert!(std::env::var_os("FOREBAY_TEST_MOUNTS").is_none(), "cannot mount: {why}");
            // Straight to stderr, which the test harness would otherwise hide.
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            let line = format!("SKIPPED {test}: it needs the right to mount ({})\n", why.trim());
            std::io::stderr().write_all(line.as_bytes()).unwrap();
        })
        .ok()
}

impl Mount {
    pub fn tmpfs(bytes: u64) -> Option<Self> {
        let mount = Self::new(format!("size={bytes}"));
        or_skip(mount.mount("tmpfs", Path::new("tmpfs"))).map(|()| mount)
    }

    /// ext4 on a loop device. What has reached its backing file is what a power cut would keep.
    pub fn disk() -> Option<Self> {
        // The journal commits only when asked to, so nothing is written while the image is copied.
        let mount = Self::new("loop,commit=600".to_owned());
        std::fs::File::create(mount.image()).unwrap().set_len(96 << 20).unwrap();
        let format = ["-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"];
        let formatted = run(Command::new("/sbin/mkfs.ext4").args(format).arg(mount.image()));
        or_skip(formatted.and_then(|()| mount.mount("ext4", &mount.image()))).map(|()| mount)
    }

    fn new(options: String) -> Self {
        let mount = Self { folder: tempfile::tempdir().unwrap(), options };
        std::fs::create_dir(mount.root()).unwrap();
        mount
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().join("root")
    }

    fn image(&self) -> PathBuf {
        self.folder.path().join("image")
    }

    fn mount(&self, kind: &str, device: &Path) -> Result<(), String> {
        run(Command::new("mount")
            .args(["-t", kind, "-o", &self.options])
            .arg(device)
            .arg(self.root()))
    }

    /// Keeps the disk as it is now, ends its user with `kill`, and mounts what was kept in its place.
    pub fn cut_power<T>(&self, kill: impl FnOnce() -> T) -> T {
        let kept = self.folder.path().join("kept");
        run(Command::new("cp").arg("--sparse=always").arg(self.image()).arg(&kept)).unwrap();
        let killed = kill();
        // Another test's child can hold one of our descriptors for the moment before its exec.
        eventually("it is unmounted", || run(Command::new("umount").arg(self.root())).is_ok());
        std::fs::rename(kept, self.image()).unwrap();
        self.mount("ext4", &self.image()).unwrap();
        killed
    }

    /// Takes every free block, as another program might.
    pub fn fill(&self) {
        let mut filler = std::fs::File::options()
            .append(true)
            .create(true)
            .open(self.root().join("filler"))
            .unwrap();
        while filler.write_all(&[1; 4096]).is_ok() {}
    }

    pub fn unfill(&self) {
        std::fs::remove_file(self.root().join("filler")).unwrap();
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = run(Command::new("umount").arg("--lazy").arg(self.root()));
    }
}
