//! `demo`: a whole run on a sample project, with a script in the model's place.

use std::path::PathBuf;
use std::{fs, io};

use include_dir::{Dir, include_dir};

use super::options::{FrontendArgs, NewRunArgs, SessionArgs};
use super::{Error, Global, Result, launch, note};
use crate::config::{Catalog, Locations};
use crate::hub::Task;
use crate::project::Project;

static DEMO: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets/demo");

const TASK: &str = "Add user authentication";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    frontend: FrontendArgs,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let folder = unpack(args.frontend.is_headless()).map_err(|cause| {
        Error::failed(format!("can't copy the sample project: {cause}")).hint("check TMPDIR")
    })?;
    // The demo ignores the user's agents and config. It shares only the state folder, which holds
    // the private repository.
    let project = folder.join("project");
    let home = folder.join("home");
    let config = home.join("config");
    let state = global.locations()?.state;
    let locations = Locations { project, config, home, state, claude_config: None };
    let project = Project::open(Catalog::load(locations, Some(&folder.join("config.toml")))?)?;

    note("This is a demo: the model is a script, and everything else is real.");
    let mut session = SessionArgs::default();
    session.frontend = args.frontend;
    let outcome = launch::start(&project, Task::Text(TASK.into()), NewRunArgs::default(), session);
    let project = &project.catalog.locations.project;
    note(format_args!(
        "The sample project stays in {0}. Try `harness-tui -C {0} show`.",
        project.display()
    ));
    outcome
}

fn unpack(headless: bool) -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix("harness-tui-demo-").tempdir()?.keep();
    DEMO.extract(&folder)?;
    if !headless {
        // Only the app shows text as it streams, so only there is the script slowed to reading
        // speed.
        let script = folder.join("script.toml");
        fs::write(&script, format!("delay = \"30ms\"\n{}", fs::read_to_string(&script)?))?;
    }
    folder.canonicalize()
}
