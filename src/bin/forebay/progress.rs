//! What a run shows while it goes, and at its end.

use std::io::IsTerminal;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use forebay::job::{Monitor, Summary};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::note;
use crate::units::{bytes, count, counted};

const REDRAW: Duration = Duration::from_millis(200);

/// Runs `work` under a bar on a terminal, and elsewhere with a line every `interval`.
pub fn while_running<T>(monitor: &Monitor, interval: Duration, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{bar:20} {wide_msg}")
        .ok()
        .filter(|_| std::io::stderr().is_terminal());
    let bar = style.map(|style| ProgressBar::new(1000).with_style(style));
    let (is_running, has_ended) = crossbeam_channel::bounded::<()>(0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while has_ended.recv_timeout(if bar.is_some() { REDRAW } else { interval })
                == Err(RecvTimeoutError::Timeout)
            {
                let summary = monitor.summary();
                match &bar {
                    Some(bar) => {
                        bar.set_message(line(&summary));
                        bar.set_position((summary.progress * 1000.0) as u64);
                    }
                    None => note(format_args!("{}", line(&summary))),
                }
            }
            bar.iter().for_each(ProgressBar::finish_and_clear);
        });
        let _is_running = is_running;
        work()
    })
}

fn rate(summary: &Summary) -> String {
    let rows = summary.written.saturating_sub(summary.written_before);
    format!("{} rows/s", count((rows as f64 / summary.elapsed_seconds) as u64))
}

fn line(summary: &Summary) -> String {
    let Summary { written, queued, rejected, .. } = *summary;
    let percent = (summary.progress * 100.0).floor();
    format!(
        "{percent:3}% {} written, {} queued, {} rejected, {}",
        count(written),
        count(queued),
        count(rejected),
        rate(summary)
    )
}

pub fn closing_summary(summary: &Summary) {
    let Summary { elapsed_seconds, reader_wait_seconds, writer_wait_seconds, .. } = *summary;
    let before = match summary.written_before {
        0 => String::new(),
        rows => format!(", {} of them before this process", count(rows)),
    };
    let rejects = summary
        .rejects_file
        .as_ref()
        .map_or(String::new(), |path| format!(", in {}", path.display()));
    note(format_args!(
        "  read      {}\n  written   {} ({}){before}\n  rejected  {}{rejects}\n  filtered  {}\n  \
         time      {elapsed_seconds:.2} s, {}\n  \
         waiting   readers {reader_wait_seconds:.2} s for room, writers {writer_wait_seconds:.2} s for rows",
        counted(summary.read, "row"),
        counted(summary.written, "row"),
        bytes(summary.bytes),
        counted(summary.rejected, "row"),
        counted(summary.filtered, "row"),
        rate(summary),
    ));
}
