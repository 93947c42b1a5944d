//! `eval clean`: frees the disk space of attempts. Their results stay in the task folder.

use std::path::PathBuf;

use crate::cli::{Error, Global, Result, print};
use crate::eval::Results;
use crate::eval::attempts::{AttemptFolders, remove_attempts};
use crate::project;
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// The folder with the tasks
    #[arg(value_name = "DIR", required_unless_present = "all")]
    folder: Option<PathBuf>,
    /// Remove the attempts at every task folder, of any project
    #[arg(long, conflicts_with = "folder")]
    all: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let removed = match args.folder {
        None => remove_attempts(&global.locations()?)?,
        Some(folder) => {
            let results = Results::load(&folder).map_err(project::Error::from)?;
            if results.id.is_empty() {
                return Err(Error::usage(format!("no evaluation has run in {}", folder.display()))
                    .hint(
                        "check the path; --all also removes the attempts of deleted task folders",
                    ));
            }
            AttemptFolders::new(&global.project_unchecked()?, &folder, &results.id).remove()?
        }
    };
    print(format_args!("Removed {}. The results are kept.", count(removed, "attempt")))
}
