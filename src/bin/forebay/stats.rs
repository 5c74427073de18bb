use std::path::PathBuf;
use std::time::Duration;

use forebay::Stats;

use crate::failure::{Failure, Outcome};
use crate::print::Printer;
use crate::units::{bytes, count};

/// Show what each channel of a store holds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forebay stats queue.db --watch=5")]
pub struct Args {
    /// The store: a file, or a postgres:// URL
    store: PathBuf,
    /// Print a JSON array, on one line
    #[arg(long, conflicts_with = "prometheus")]
    json: bool,
    /// Print Prometheus's text format
    #[arg(long)]
    prometheus: bool,
    /// Print again every 2 seconds, or as many as given, until stopped
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, require_equals = true, default_missing_value = "2", value_parser = parse_interval)]
    watch: Option<Duration>,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    interval.filter(|interval| !interval.is_zero()).ok_or("expected a number of seconds above 0")
}

pub fn run(args: &Args) -> Outcome {
    let (store, mut printer) = (crate::open_existing(&args.store)?, Printer::new());
    loop {
        let channels = store.stats()?;
        let lines = match args {
            Args { json: true, .. } => vec![
                serde_json::to_string(&channels)
                    .map_err(|error| Failure::new(error.to_string()))?,
            ],
            Args { prometheus: true, .. } => prometheus(&channels),
            _ => table(&channels),
        };
        lines.iter().try_for_each(|line| printer.line(line.as_bytes()))?;
        printer.flush()?;
        let Some(interval) = args.watch else { return Ok(()) };
        std::thread::sleep(interval);
    }
}

fn table(channels: &[Stats]) -> Vec<String> {
    let head = ["CHANNEL", "KIND", "EVENTS", "BYTES", "OLDEST", "PUT", "DEAD", "DAMAGED", "STREAM"]
        .map(String::from);
    let row = |stats: &Stats| {
        let of = |held: String, limit: Option<String>| {
            limit.map_or(held.clone(), |limit| format!("{held} of {limit}"))
        };
        [
            stats.name.clone(),
            stats.kind.to_string(),
            of(count(stats.held.events), stats.max_events.map(count)),
            of(bytes(stats.held.bytes), stats.max_bytes.map(bytes)),
            stats
                .oldest_age
                .map_or("-".to_owned(), |age| format!("{:#}", indicatif::HumanDuration(age))),
            count(stats.put.events),
            count(stats.dead_letters),
            count(stats.damaged_events),
            if stats.finished { "finished" } else { "open" }.to_owned(),
        ]
    };
    let rows: Vec<_> = std::iter::once(head).chain(channels.iter().map(row)).collect();
    let widths: [usize; 9] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; 9]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    let stuck = |stats: &Stats| {
        Some(format!("{} is held up by: {}", stats.name, stats.last_error.as_ref()?))
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned())
        .chain(channels.iter().filter_map(stuck))
        .collect()
}

fn prometheus(channels: &[Stats]) -> Vec<String> {
    type Metric = (&'static str, &'static str, fn(&Stats) -> Option<f64>);
    const METRICS: [Metric; 11] = [
        ("events", "Events held on disk", |stats| Some(stats.held.events as f64)),
        ("bytes", "Bytes of the events held on disk", |stats| Some(stats.held.bytes as f64)),
        ("max_events", "The limit on events held", |stats| Some(stats.max_events? as f64)),
        ("max_bytes", "The limit on bytes held", |stats| Some(stats.max_bytes? as f64)),
        ("oldest_age_seconds", "The age of the oldest event", |stats| {
            Some(stats.oldest_age.unwrap_or_default().as_secs_f64())
        }),
        ("dead_letters", "Dead letters held", |stats| Some(stats.dead_letters as f64)),
        ("finished", "1 if the stream has ended", |stats| Some(u8::from(stats.finished).into())),
        ("put_events_total", "Events ever put", |stats| Some(stats.put.events as f64)),
        ("removed_events_total", "Events ever removed", |stats| Some(stats.removed.events as f64)),
        ("dropped_events_total", "Events dropped to make room", |stats| {
            Some(stats.dropped_events as f64)
        }),
        ("damaged_events_total", "Events set aside as damaged", |stats| {
            Some(stats.damaged_events as f64)
        }),
    ];
    let mut lines = Vec::new();
    for (name, help, value) in METRICS {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        lines.extend([
            format!("# HELP forebay_channel_{name} {help}."),
            format!("# TYPE forebay_channel_{name} {kind}"),
        ]);
        for stats in channels {
            let label = stats.name.replace('\\', "\\\\").replace('"', "\\\"");
            lines.extend(
                value(stats)
                    .map(|value| format!("forebay_channel_{name}{{channel=\"{label}\"}} {value}")),
            );
        }
    }
    lines
}
