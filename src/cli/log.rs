//! What went wrong, kept for a bug report.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::Path;

use jiff::Timestamp;

use crate::config::Locations;
use crate::text::visible;

const MOST_BYTES: u64 = 1 << 20;

pub(super) fn keep_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        keep(panic);
        report(panic);
    }));
}

/// A log that can't be written is no second failure.
pub(super) fn keep(trouble: impl Display) {
    if let Ok(places) = Locations::find(Path::new(".")) {
        let _ = append(&places, &trouble.to_string());
    }
}

fn append(places: &Locations, trouble: &str) -> io::Result<()> {
    let log = places.log();
    fs::create_dir_all(&places.state)?;
    if log.metadata().is_ok_and(|found| found.len() > MOST_BYTES) {
        fs::rename(&log, log.with_extension("old"))?;
    }
    let (version, system) = (env!("CARGO_PKG_VERSION"), std::env::consts::OS);
    let entry = format!("{:.0} {version} {system}: {}\n", Timestamp::now(), visible(trouble));
    File::options().create(true).append(true).mode(0o600).open(log)?.write_all(entry.as_bytes())
}
