//! Runs a hub in a separate process, which outlives the terminal.
//!
//! The process is this program's `serve` subcommand, and its standard input is a socket. The parent
//! sends a `SpawnRequest` over that socket instead of using the command line. After that, the
//! socket is the connection to the hub's first client.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::fs::OpenOptionsExt as _;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::JoinHandle;

use futures::FutureExt as _;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::in_process::retry_while_locked;
use super::ipc::first_client::{FirstClient, HubLifetime};
use super::ipc::wire::{self, Greeting, HubMessage};
use super::new_run::RunInput;
use super::remote::mirror;
use super::{Client, ClientRole, NewRun, launch};
use crate::config::{Catalog, Locations, Seal};
use crate::project::{Error, Project, Relayed, Result, RunOptions};
use crate::store::RunId;
use crate::tools::process::MARKER_VARIABLE;

/// What the parent process tells a new background process.
#[derive(Serialize, Deserialize)]
struct SpawnRequest {
    /// The project, home, config and state folders. A path needn't be UTF-8.
    #[serde(rename = "places")]
    folders: [OsString; 4],
    claude_config: Option<OsString>,
    config_file: Option<OsString>,
    /// Set if the project is an evaluation's attempt.
    seal: Option<Seal>,
    #[serde(rename = "presence")]
    role: ClientRole,
    job: SpawnJob,
}

/// The run that a background process should start or open.
#[derive(Serialize, Deserialize)]
pub(super) enum SpawnJob {
    Start(NewRun),
    Open {
        run: RunId,
        options: RunOptions,
    },
    RestartQueued {
        run: RunId,
        options: RunOptions,
    },
    /// Starts the mirror of a remote run, unless another process has the run.
    FollowAgain(RunId),
    /// On a host, starts a run that has come from the user's machine.
    StartReceived(Box<RunInput>),
    /// In a pod, goes on with the run of the pod that this one replaces.
    Continue {
        run: RunId,
        options: RunOptions,
    },
}

/// Like [`super::start`], in a new process. `on_wait` is told why a run that goes to a host hasn't
/// started yet. If `cancel` ends that wait, the run doesn't start. This must be called within a tokio
/// runtime.
pub fn start(
    project: &Project,
    new: NewRun,
    role: ClientRole,
    cancel: &CancellationToken,
    on_wait: &dyn Fn(String),
) -> Result<Client> {
    spawn_and_connect(project, SpawnJob::Start(new), role, |stream| {
        let socket = stream.get_ref().try_clone().map_err(Error::Connection)?;
        let cancelled = cancel.clone().cancelled_owned();
        let hang_up = cancelled.map(move |()| socket.shutdown(Shutdown::Both));
        let _until_started = AbortOnDropHandle::new(tokio::spawn(hang_up));
        match Client::from_first_connection(project, stream, on_wait) {
            Err(_) if cancel.is_cancelled() => {
                Err(Error::Usage("the start was cancelled".to_owned()))
            }
            client => client,
        }
    })
}

/// Like [`super::open`], in a new process.
pub fn open(
    project: &Project,
    id: &RunId,
    options: RunOptions,
    role: ClientRole,
) -> Result<Client> {
    spawn_hub(project, SpawnJob::Open { run: id.clone(), options }, role)?.caught_up()
}

/// Starts a hub for a queued run that has lost its own. The run stays queued until its turn comes.
pub(super) fn restart_queued(project: &Project, id: &RunId, options: RunOptions) -> Result<()> {
    let job = SpawnJob::RestartQueued { run: id.clone(), options };
    spawn_hub(project, job, ClientRole::Observer).map(drop)
}

pub(super) fn spawn_hub(project: &Project, job: SpawnJob, role: ClientRole) -> Result<Client> {
    spawn_and_connect(project, job, role, |stream| {
        Client::from_first_connection(project, stream, &drop)
    })
}

fn spawn_and_connect(
    project: &Project,
    job: SpawnJob,
    role: ClientRole,
    make_client: impl FnOnce(BufReader<UnixStream>) -> Result<Client>,
) -> Result<Client> {
    let Catalog { locations, config, .. } = &*project.catalog;
    let Locations { project: folder, home, config: settings, state, claude_config } =
        locations.clone();
    let request = SpawnRequest {
        folders: [folder, home, settings, state].map(PathBuf::into_os_string),
        claude_config: claude_config.map(PathBuf::into_os_string),
        config_file: config.config_file.clone().map(PathBuf::into_os_string),
        seal: config.sandbox.seal.clone(),
        role,
        job,
    };
    let log = locations.log();
    let connect = || {
        let mut stream =
            BufReader::new(spawn_process(&locations.state, &log).map_err(Error::Connection)?);
        wire::read::<Greeting>(&mut stream).map_err(Error::Connection)?.check_version()?;
        wire::write(stream.get_ref(), &request).map_err(Error::Connection)?;
        make_client(stream)
    };
    connect().map_err(|error| match error {
        Error::Connection(cause) => Error::Background { cause, log },
        error => error,
    })
}

fn spawn_process(state: &Path, log: &Path) -> io::Result<UnixStream> {
    fs::create_dir_all(state)?;
    let log = File::options().create(true).append(true).mode(0o600).open(log)?;
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("serve").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(log);
    // If a hook started this process, the hub must not be killed with the hook's process tree.
    command.env_remove(MARKER_VARIABLE);
    let mut child = command.spawn()?;
    // Reap the child. The app outlives many hubs, which would otherwise remain as zombies.
    std::thread::Builder::new().spawn(move || child.wait())?;
    Ok(ours)
}

/// The main function of the process that [`start`] and [`open`] spawn. It returns when the hub has
/// ended, and must be called within a tokio runtime. `to_relayed` converts an error into the form
/// in which the client reports it.
pub fn serve(shutdown: CancellationToken, to_relayed: fn(Error) -> Relayed) -> io::Result<()> {
    let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    stream.local_addr()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::process::setsid()?;
    wire::write(&stream, &Greeting::ours())?;
    let request: SpawnRequest = wire::read(&mut BufReader::new(&stream))?;
    let lifetime = HubLifetime::Background { role: request.role, shutdown };
    match request.launch(FirstClient { stream: stream.try_clone()?, lifetime }) {
        Ok(hub) => {
            drop(stream);
            hub.join().map_err(|_| io::Error::other("the hub panicked"))
        }
        Err(Error::Connection(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => wire::write(&stream, &HubMessage::Failed(to_relayed(error))),
    }
}

impl SpawnRequest {
    fn launch(self, first_client: FirstClient) -> Result<JoinHandle<()>> {
        let [project, home, config, state] = self.folders.map(PathBuf::from);
        let claude_config = self.claude_config.map(PathBuf::from);
        let locations = Locations { project, home, config, state, claude_config };
        let file = self.config_file.as_ref().map(Path::new);
        let project = Project::open(match self.seal {
            Some(seal) => Catalog::load_sealed(locations, file, seal),
            None => Catalog::load_unchecked(locations, file),
        })?;
        match self.job {
            SpawnJob::Start(new) => match new.options.host.clone() {
                Some(host) => mirror::start(&project, &host, new, first_client),
                None => launch::launch_new(&project, new, first_client),
            },
            SpawnJob::Open { run, options } => {
                let lock = retry_while_locked(|| Ok(project.layout.lock(&run)?))?;
                if project.layout.is_remote(&run) {
                    return mirror::open(&project, run, lock, options, first_client);
                }
                drop(lock);
                launch::launch_stored(&project, run, &options, first_client)
            }
            SpawnJob::RestartQueued { run, options } => {
                launch::launch_queued(&project, run, &options, first_client)
            }
            SpawnJob::FollowAgain(run) => {
                let lock = project.layout.lock(&run)?;
                mirror::open(&project, run, lock, RunOptions::default(), first_client)
            }
            SpawnJob::StartReceived(input) => {
                launch::launch_received(&project, *input, first_client)
            }
            SpawnJob::Continue { run, options } => {
                launch::launch_continued(&project, run, &options, first_client)
            }
        }
    }
}
