//! The library's warnings, on stderr.

use tracing::Level;

/// `FOREBAY_LOG` chooses another level, such as `debug`.
pub fn start() {
    let level = std::env::var("FOREBAY_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(Level::WARN))
        .with_writer(std::io::stderr)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}

/// A damaged Parquet or ORC file is reported as an error, with no panic message before it.
#[cfg(feature = "columnar")]
pub fn silence_decoder_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !forebay::connector::is_decoder_panic() {
            usual(panic);
        }
    }));
}
