//! `verify`: whether a run's record, or an export of it, is as it was signed.

use std::fs::File;
use std::io::BufReader;

use serde_json::json;

use super::{Error, Global, Result, print, print_json};
use crate::store::{
    PublicKey, Reclaim, RecordFault, Signer, Verification, Verified, verify_export,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of it, or the path of an export [default: the latest run]
    run: Option<String>,
    /// The public key that must have signed it [default: your own, or that of the run's host]
    #[arg(long)]
    key: Option<PublicKey>,
    /// Print the finding as JSON
    #[arg(long)]
    json: bool,
    /// Print your public key, for others to check your exports with
    #[arg(long, conflicts_with_all = ["run", "key", "json"])]
    public_key: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let state = global.locations()?.state;
    if args.public_key {
        return print(Signer::open(&state)?.public_key());
    }
    // A run's id never contains a dot or a slash, so such an argument is a path.
    let (subject, finding) = match args.run.as_deref().filter(|name| name.contains(['.', '/'])) {
        Some(path) => {
            let own = || Signer::existing(&state).map(|signer| signer.map(|it| it.public_key()));
            (path.to_owned(), of_export(path, args.key.map_or_else(own, |key| Ok(Some(key)))?)?)
        }
        None => {
            let journal = global.journal()?;
            let id = journal.find(args.run.as_deref())?;
            let key =
                args.key.map_or_else(|| journal.expected_key(&id, &state), |key| Ok(Some(key)))?;
            (format!("run {id}"), journal.verify(&id, &state, key)?)
        }
    };
    match &finding {
        Ok(verified) if args.json => print_json(&json!({
            "verified": true,
            "run": verified.run(),
            "events": verified.events(),
            "status": verified.status,
            "key": verified.key.to_string(),
            "anchored": verified.anchored,
            "exported": verified.exported,
            "reclaimed": verified.reclaims,
        })),
        Ok(verified) => {
            print(format_args!("Run {} verifies: {}", verified.run(), describe(verified)))
        }
        Err(fault) => {
            if args.json {
                print_json(&json!({"verified": false, "fault": fault}))?;
            }
            Err(Error::failed(format!("{subject} doesn't verify: {fault}")).hint(advice(fault)))
        }
    }
}

fn of_export(path: &str, key: Option<PublicKey>) -> Result<Verification> {
    File::open(path).and_then(|file| verify_export(BufReader::new(file), key)).map_err(|cause| {
        Error::usage(format!("can't check {path}: {cause}"))
            .hint("give a file that `harness-tui export --format jsonl` wrote")
    })
}

pub(super) fn describe(verified: &Verified) -> String {
    let status = verified.status.as_deref().unwrap_or("not stopped");
    let mut words = format!("{} events, {status}, signed by {}.", verified.events(), verified.key);
    words.extend(verified.exported.iter().map(|time| format!(" Exported at {time}.")));
    for Reclaim { event, earlier_key } in &verified.reclaims {
        words += &format!(" Its owner took it over at event {event}");
        words += &if *earlier_key == verified.key.to_string() {
            ", with a new token.".to_owned()
        } else {
            format!("; the events before that were signed by {earlier_key}.")
        };
    }
    if !verified.anchored {
        words += " No anchor vouches for its end, so there may have been more.";
    }
    words
}

fn advice(fault: &RecordFault) -> &'static str {
    match fault {
        RecordFault::UnknownKey { .. } => {
            "ask whoever made the run for what `harness-tui verify --public-key` prints, and pass that as --key. If it is yours and you have lost that key, `harness-tui reclaim` takes it over"
        }
        RecordFault::Endless { .. } => "export it again, on the machine that made the run",
        _ => "don't rely on it from there on; compare it with a backup or an earlier export",
    }
}
