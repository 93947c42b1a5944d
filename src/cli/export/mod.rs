//! `export`: a run's record, for a program to check or for people to read.

mod html;
mod markdown;
mod report;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use self::html::Html;
use self::markdown::Markdown;
use self::report::Report;
use super::{Error, Global, Result, json_line, note};
use crate::store::{self, Journal, RunId, Verification};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Only jsonl can be verified [default: by the file's extension, or else jsonl]
    #[arg(long, short)]
    format: Option<Format>,
    /// Write to this file [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Jsonl,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "htm")]
    Html,
}

#[derive(Debug, thiserror::Error)]
enum ExportError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let journal = global.journal()?;
    let state = global.locations()?.state;
    let id = journal.find(args.run.as_deref())?;
    let extension = args.output.as_ref().and_then(|path| path.extension()?.to_str());
    let implied = extension.and_then(|extension| clap::ValueEnum::from_str(extension, true).ok());
    let format = args.format.or(implied).unwrap_or(Format::Jsonl);
    match write(&journal, &id, &state, format, args.output.as_deref()) {
        Ok(Ok(_)) => {}
        Ok(Err(fault)) => note(format_args!("warning: run {id} doesn't verify: {fault}")),
        Err(ExportError::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => {}
        Err(ExportError::Output(cause)) => {
            let place = args.output.map_or("the output".into(), |path| path.display().to_string());
            return Err(Error::failed(format!("can't write {place}: {cause}"))
                .hint("check the path and the free disk space"));
        }
        Err(ExportError::Store(cause)) => return Err(cause.into()),
    }
    Ok(())
}

fn write(
    journal: &Journal,
    id: &RunId,
    state: &Path,
    format: Format,
    file: Option<&Path>,
) -> std::result::Result<Verification, ExportError> {
    if let Format::Jsonl = format {
        let mut out = open(file)?;
        let verification = journal.export(id, state, |line| {
            writeln!(out, "{}", json_line(line).map_err(io::Error::from)?)
                .map_err(ExportError::Output)
        })?;
        return Ok(out.flush().map(|()| verification)?);
    }
    let verification = journal.verify(id, state, journal.expected_key(id, state)?)?;
    let _frozen = journal.begin_read()?;
    let report = Report { journal, id, run: &journal.view(id)?, verification: &verification };
    let mut out = open(file)?;
    match format {
        Format::Html => report.write(&mut Html::new(&mut out))?,
        Format::Markdown | Format::Jsonl => report.write(&mut Markdown::new(&mut out))?,
    }
    Ok(out.flush().map(|()| verification)?)
}

fn open(file: Option<&Path>) -> io::Result<BufWriter<Box<dyn Write>>> {
    Ok(BufWriter::new(match file {
        Some(path) => Box::new(File::create(path)?),
        None => Box::new(io::stdout().lock()),
    }))
}
