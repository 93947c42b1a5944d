//! Starts a mirror: for a new run, which it sends to its host, or for one that is there already.
//!
//! These functions block, and must be called within a tokio runtime.

use std::path::{self, PathBuf};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::Handle;

use super::Mirror;
use super::copy::{Received, RunCopy};
use super::upload::Upload;
use crate::engine::Run;
use crate::hub::ipc::first_client::FirstClient;
use crate::hub::new_run::NewRun;
use crate::hub::remote::free_host;
use crate::hub::remote::host_link::HostLink;
use crate::hub::remote::protocol::ProjectName;
use crate::project::{Error, Project, Result, RunOptions};
use crate::remote::{Volume, login_variables};
use crate::store::{PublicKey, RemoteRun, RunId, RunLock};
use crate::turn::Commit;

/// How often a start is tried, once the host has answered, if the link keeps dropping.
const MAX_ATTEMPTS: u32 = 6;
const RETRY_DELAY: Duration = Duration::from_millis(300);

/// Sends a new run to `host`, and mirrors it.
pub(in crate::hub) fn start(
    project: &Project,
    host: &str,
    new: NewRun,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    let upload = Upload::prepare(project, host, new, first_client.role())?;
    let input = &upload.request.input;
    let config_file =
        project.catalog.config.config_file.as_ref().and_then(|file| path::absolute(file).ok());
    let remote = RemoteRun {
        host: host.to_owned(),
        place: project.catalog.host(host).map_err(Error::Usage)?.transport.place(),
        login_variables: login_variables(),
        config_file: config_file.map(PathBuf::into_os_string),
        check: input.options.check.clone(),
        ..RemoteRun::default()
    };
    let lock = project.layout.lock(&input.id)?;
    // From here on, whatever the host has of the run can be found again after a crash.
    project.layout.save_remote_run(&input.id, &remote)?;
    // The run's first hub has the mode already.
    let options = RunOptions { mode: None, ..input.options.clone() };
    let contact = FirstContact {
        project,
        id: &input.id,
        upload: Some(&upload),
        options: &options,
        first_client: &first_client,
    };
    let (copy, link) = Handle::current().block_on(contact.make(remote, lock))?;
    Mirror::spawn(project, copy, Some(link), options, first_client)
}

/// Mirrors a run that was sent to its host earlier. `options` apply if a command resumes it.
pub(in crate::hub) fn open(
    project: &Project,
    id: RunId,
    lock: RunLock,
    options: RunOptions,
    first_client: FirstClient,
) -> Result<JoinHandle<()>> {
    let mut remote = project.layout.remote_run(&id)?.unwrap_or_default();
    if remote.is_released {
        return Err(Error::Usage(format!(
            "`gc` has freed run {id} on {}; go on with `harness-tui run TASK --from {id}`",
            remote.host
        )));
    }
    remote.check = options.check.clone().or(remote.check);
    remote.login_variables = login_variables();
    project.layout.save_remote_run(&id, &remote)?;
    let journal = project.journal()?;
    if let (Some(key), Some(_)) = (remote.key, journal.stored_summary(&id)?) {
        let run = journal.replay(&id)?;
        let copy = RunCopy::open(project, id, remote, key, lock)?;
        return Mirror::spawn(project, (copy, run), None, options, first_client);
    }
    let contact = FirstContact {
        project,
        id: &id,
        upload: None,
        options: &options,
        first_client: &first_client,
    };
    let (copy, link) = Handle::current().block_on(contact.make(remote, lock))?;
    Mirror::spawn(project, copy, Some(link), options, first_client)
}

/// Gets the first events of a run that this machine's journal doesn't have yet.
struct FirstContact<'a> {
    project: &'a Project,
    id: &'a RunId,
    /// `None` if an earlier mirror has sent the run, and never heard whether it started.
    upload: Option<&'a Upload>,
    options: &'a RunOptions,
    first_client: &'a FirstClient,
}

impl FirstContact<'_> {
    async fn make(
        &self,
        mut remote: RemoteRun,
        lock: RunLock,
    ) -> Result<((RunCopy, Run), HostLink)> {
        let (mut link, key) = match (remote.key, self.upload) {
            (Some(key), _) => (None, key),
            (None, None) => return Err(self.abandon(&remote, self.never_started(&remote)).await),
            (None, Some(_)) => match self.connect_unless_given_up(&remote).await {
                Ok((link, key, known)) => (Some((link, known)), key),
                Err(error) => return Err(self.abandon(&remote, error).await),
            },
        };
        remote.key = Some(key);
        self.project.layout.save_remote_run(self.id, &remote)?;
        let mut copy = RunCopy::open(self.project, self.id.clone(), remote.clone(), key, lock)?;

        let mut attempts = 0;
        let link = loop {
            attempts += 1;
            match self.fetch(&mut copy, link.take()).await {
                Ok(Some(link)) => break link,
                Ok(None) => return Err(self.abandon(&remote, self.never_started(&remote)).await),
                Err(Error::Unreachable { .. })
                    if self.upload.is_some() && attempts < MAX_ATTEMPTS =>
                {
                    tokio::time::sleep(RETRY_DELAY * attempts).await;
                }
                Err(error @ Error::Relayed(_)) if copy.is_empty() => {
                    return Err(self.abandon(&remote, error).await);
                }
                Err(error) => {
                    return Err(Error::Usage(format!(
                        "{error}. Run {} may have started there all the same; `harness-tui runs` finds out",
                        self.id
                    )));
                }
            }
        };
        let run = copy.journal().replay(self.id)?;
        Ok(((copy, run), link))
    }

    /// Makes the first link. An operator who gives up meanwhile doesn't want the run to start.
    async fn connect_unless_given_up(
        &self,
        remote: &RemoteRun,
    ) -> Result<(HostLink, PublicKey, Option<Commit>)> {
        tokio::select! {
            connected = self.connect(remote) => connected,
            cause = self.first_client.disconnected() => Err(Error::Connection(cause)),
        }
    }

    async fn connect(&self, remote: &RemoteRun) -> Result<(HostLink, PublicKey, Option<Commit>)> {
        let volume = if remote.key.is_some() { Volume::Existing } else { Volume::New };
        let on_wait = |reason| self.first_client.report_wait(reason);
        let mut link =
            HostLink::connect(&self.project.catalog, &remote.host, self.id, volume, &on_wait)
                .await?;
        let (key, known) = link.open(ProjectName::of(self.project)?, remote.key).await?;
        Ok((link, key, known))
    }

    /// Sends the run if there is one to send, and copies what the host has of it. Returns `None` if
    /// the host has no such run.
    async fn fetch(
        &self,
        copy: &mut RunCopy,
        link: Option<(HostLink, Option<Commit>)>,
    ) -> Result<Option<HostLink>> {
        let (mut link, known) = match link {
            Some(opened) => opened,
            None => self.connect(&copy.remote).await.map(|(link, _, known)| (link, known))?,
        };
        if let Some(upload) = self.upload {
            upload.send(&link, known)?;
        }
        link.send(copy.follow_request(self.options.clone(), self.first_client.role())?);
        // A link may have dropped after the first events were stored.
        let mut run = (!copy.is_empty()).then(|| copy.journal().replay(self.id)).transpose()?;
        loop {
            match copy.receive(link.receive().await?, run.as_mut())? {
                Received::Updates(_) => {}
                Received::CaughtUp { .. } => return Ok(Some(link)),
                Received::UnknownRun => return Ok(None),
                Received::Reply { .. } => return Err(link.unexpected()),
            }
        }
    }

    fn never_started(&self, remote: &RemoteRun) -> Error {
        Error::Usage(format!("run {} never started on {}", self.id, remote.host))
    }

    /// Removes what a run that didn't start has left on both machines, and returns `error`. If the
    /// host can't be reached for that, the next command that reads the runs tries again.
    async fn abandon(&self, remote: &RemoteRun, error: Error) -> Error {
        let forget = async {
            free_host(self.project, self.id, remote).await?;
            self.project.repo()?.forget(self.id.as_str())?;
            Ok::<_, Error>(self.project.layout.remove_remote_run(self.id)?)
        };
        let _ = forget
            .await
            .inspect_err(|cause| tracing::info!("can't clean up run {}: {cause}", self.id));
        error
    }
}
