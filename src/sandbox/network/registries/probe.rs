//! Runs an installed package manager to learn which hosts it uses.
//!
//! The program runs outside the sandbox, with the user's settings. Nothing of the project may
//! influence it: it runs in a new folder, and gets no variable that leads into the project.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::ecosystems::{Probe, ProbeMethod};
use super::{Discovery, checkout, fields, settings};
use crate::environment;
use crate::sandbox::network::destination::{AddressScope, Destination};
use crate::sandbox::network::proxy::{ConnectError, Connector};
use crate::sandbox::network::upstream::{Connection, Protocol};
use crate::sandbox::network::{listen, variables};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Adds the registries that a package manager reveals to `discovery`. One that isn't installed
/// reveals nothing.
pub async fn run(probe: &Probe, discovery: &Arc<Discovery>) -> io::Result<()> {
    let folder = prepare_folder(probe, discovery)?;
    let Some(mut command) = command(probe, discovery, folder.path()) else { return Ok(()) };
    let _proxy = match probe.method {
        ProbeMethod::Output(_) => None,
        ProbeMethod::Contacts => {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let (recorder, url) = RecordingProxy::new(discovery, listener.local_addr()?.port())?;
            let variables = variables::for_url(&url, &discovery.user_env);
            environment::apply_variables(command.as_std_mut(), &variables);
            Some(listen::start(Arc::new(recorder), listener, Vec::new())?)
        }
    };
    let mut group = ProcessGroup(command.spawn()?);
    let stdout = group.0.stdout.take();
    let mut output = Vec::new();
    let mut stdout = stdout.ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_OUTPUT_BYTES);
    let read_until_exit = timeout(TIMEOUT, async {
        stdout.read_to_end(&mut output).await?;
        group.0.wait().await
    });
    let finished_in_time = read_until_exit.await?;
    let status = finished_in_time?;
    if status.success()
        && let ProbeMethod::Output(field) = probe.method
    {
        let values = fields::values(&String::from_utf8_lossy(&output), &[field]);
        discovery.add(fields::destinations(&values));
    }
    Ok(())
}

/// Creates the folder in which a probe runs. It is in the state folder, because package managers
/// read settings from the folders above, and anyone can write to the shared temp folder.
fn prepare_folder(probe: &Probe, discovery: &Discovery) -> io::Result<TempDir> {
    let Discovery { user_env, locations, .. } = discovery;
    fs::create_dir_all(&locations.state)?;
    let folder = tempfile::Builder::new().prefix("registry-probe-").tempdir_in(&locations.state)?;
    for (path, text) in probe.files {
        fs::write(folder.path().join(path), text)?;
    }
    for (path, target) in probe.links {
        let link = folder.path().join(path);
        link.parent().map_or(Ok(()), fs::create_dir_all)?;
        if let Some(target) =
            settings::expand(target, user_env, &locations.home).filter(|target| target.exists())
        {
            symlink(target, link)?;
        }
    }
    Ok(folder)
}

fn command(probe: &Probe, discovery: &Discovery, folder: &Path) -> Option<Command> {
    let Discovery { user_env, locations, .. } = discovery;
    let top = checkout::repository_root(locations);
    // If the project is the home folder, the user's own programs are inside it.
    let is_in_project = |path: &Path| {
        !locations.home.starts_with(top)
            && (path.starts_with(top)
                || path.canonicalize().is_ok_and(|real| real.starts_with(top)))
    };
    let search_path: Vec<PathBuf> = env::split_paths(user_env.variable("PATH")?)
        .filter(|folder| folder.is_absolute() && !is_in_project(folder))
        .collect();
    let (program, arguments) = probe.commands.iter().find_map(|words| {
        let (name, arguments) = words.split_first()?;
        let mut candidates = search_path.iter().map(|folder| folder.join(name));
        Some((candidates.find(|program| program.is_file() && !is_in_project(program))?, arguments))
    })?;
    let leads_into_project = |value: &str| {
        let mut paths = value.split([':', '=', ' ']).chain([value]).map(Path::new);
        paths.any(|path| path.is_absolute() && is_in_project(path))
    };
    let probe_variables = probe.variables.iter();
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .envs(user_env.variables.iter().filter(|(_, value)| !leads_into_project(value)))
        .env("PATH", env::join_paths(search_path).ok()?)
        .envs(
            probe_variables
                .map(|(name, value)| (name, value.replace("{folder}", &folder.to_string_lossy()))),
        )
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0);
    Some(command)
}

/// A child that leads a process group, which is killed if the child still runs when this is
/// dropped.
struct ProcessGroup(Child);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// A proxy that records each host which a probe contacts as a registry.
struct RecordingProxy {
    discovery: Arc<Discovery>,
    /// Other processes can connect to this machine's loopback too, so the proxy has a password.
    credentials: HeaderValue,
}

impl RecordingProxy {
    /// Returns the proxy and its URL, which includes the password.
    fn new(discovery: &Arc<Discovery>, port: u16) -> io::Result<(Self, String)> {
        let mut password = [0; 16];
        getrandom::fill(&mut password).map_err(io::Error::other)?;
        let url = format!("http://probe:{}@127.0.0.1:{port}", hex::encode(password));
        let proxies = Matcher::builder().all(url.clone()).build_lossy();
        let proxy = proxies.intercept(&Uri::from_static("https://registry.invalid"));
        let credentials = proxy.and_then(|proxy| proxy.basic_auth().cloned());
        let credentials = credentials.ok_or(io::ErrorKind::InvalidInput)?;
        Ok((Self { discovery: discovery.clone(), credentials }, url))
    }

    async fn record(&self, to: &Destination, protocol: Protocol) -> io::Result<Connection> {
        let Discovery { policy, upstream, .. } = &*self.discovery;
        if policy.deny_rule(to).or(policy.ask_rule(to)).is_some() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.discovery.add([to.clone()]);
        let route = upstream.route(to, protocol).await?;
        if route
            .addresses
            .iter()
            .any(|address| AddressScope::of(*address) == AddressScope::LinkLocal)
        {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        route.connect(to, protocol).await
    }
}

impl Connector for RecordingProxy {
    fn accepts(&self, credentials: Option<&HeaderValue>) -> bool {
        credentials == Some(&self.credentials)
    }

    fn connect<'a>(
        &'a self,
        to: &'a Destination,
        protocol: Protocol,
    ) -> BoxFuture<'a, Result<Connection, ConnectError>> {
        async move { self.record(to, protocol).await.map_err(ConnectError::Unreachable) }.boxed()
    }
}
