//! The log file in the state folder, which is there for bug reports.
//!
//! By default it gets only warnings, errors and panics. With `HARNESS_LOG=info` it also gets a line, with the
//! time taken, whenever a run, a step, a model call or a tool call ends. It never holds a prompt,
//! a reply or a tool's arguments.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::Path;

use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;

use crate::config::Locations;
use crate::environment;
use crate::text::escape_controls;

/// Past this size, the log is renamed and a new one is begun.
const MAX_BYTES: u64 = 1 << 20;

/// Sends this program's `tracing` events, and any panic, to the log.
pub(super) fn start() {
    let level = environment::process_variable("HARNESS_LOG")
        .and_then(|name| name.parse().ok())
        .unwrap_or(Level::WARN);
    let span_events = if level >= Level::INFO { FmtSpan::CLOSE } else { FmtSpan::NONE };
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_span_events(span_events)
        .with_writer(open);
    // Other crates' events are left out, because they may quote requests and their keys.
    let filter = filter_fn(move |item| {
        item.target().starts_with(env!("CARGO_CRATE_NAME"))
            && (item.is_span() || *item.level() <= level)
    });
    tracing_subscriber::registry().with(filter).with(lines).init();

    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        error(panic);
        report_panic(panic);
    }));
}

/// Logs an error together with the program's version and the system.
pub(super) fn error(error: impl Display) {
    let version = env!("CARGO_PKG_VERSION");
    tracing::error!(
        version,
        system = std::env::consts::OS,
        "{}",
        escape_controls(&error.to_string())
    );
}

/// Opens the log for one entry. If it can't be written, the entry is dropped.
fn open() -> Box<dyn Write> {
    match open_file() {
        Some(file) => Box::new(file),
        None => Box::new(io::sink()),
    }
}

fn open_file() -> Option<File> {
    let locations = Locations::find(Path::new(".")).ok()?;
    let log = locations.log();
    fs::create_dir_all(&locations.state).ok()?;
    if log.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
        fs::rename(&log, log.with_extension("old")).ok()?;
    }
    File::options().create(true).append(true).mode(0o600).open(log).ok()
}
