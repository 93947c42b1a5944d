//! Restricts a command, and every process that it starts, to the files and hosts that its work
//! needs.
//!
//! Permission rules judge the text of a command, and the sandbox limits what the command really
//! does. A [`Sandbox`] lasts for one attempt. For each command it builds a policy, which is plain
//! data, and has this system's [`Mechanism`] enforce it.
//!
//! The module never assumes that a mechanism works: [`Protection::detect`] tries it out. If a
//! sandbox that should work can't be built, the command doesn't run. The module knows nothing about
//! agents or runs.
//!
//! docs/reference/security.md describes the result as users see it.

mod caches;
mod checkout_mount;
mod denial;
mod dependencies;
mod downloads;
mod home;
pub mod network;
mod path_rules;
mod policy;
mod policy_builder;
mod probe;
mod relative_paths;
mod secrets;
mod supervisor;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos/mod.rs")]
mod system;
mod temp_dir;
mod variables;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, fs, io};

pub use self::caches::CacheFolders;
use self::caches::Caches;
pub use self::checkout_mount::CheckoutMount;
pub use self::denial::Denial;
pub use self::dependencies::DependencyPath;
pub use self::downloads::Downloads;
use self::home::SandboxHome;
use self::network::{AttemptNetwork, proxy_variables};
use self::path_rules::Restriction;
use self::policy::{NetworkAccess, SandboxPolicy};
use self::policy_builder::FilePolicyBuilder;
pub use self::policy_builder::SandboxSpec;
pub use self::probe::Protection;
pub use self::secrets::GITHUB_TOKEN_VARIABLES;
pub use self::supervisor::Supervisor;
use self::supervisor::{Endpoints, PendingCommand, SharedNetworks};
pub use self::system::run_if_helper;
use self::temp_dir::AttemptTempDir;
pub use self::temp_dir::remove_abandoned_temp_dirs;
use crate::config::{Config, Locations};
use crate::environment::{self, Variable};

/// The tool under whose name an agent program asks to run a command outside its own sandbox.
pub const UNSANDBOXED: &str = "Unsandboxed";

/// A command that begins with this line asks for permission, and then runs as
/// [`Privilege::Granted`].
pub const ASK_OPERATOR: &str = crate::turn::PermissionRequest::ASK_OPERATOR;

/// What agents are told about the sandbox.
const NOTICE: &str = "Commands run in a sandbox. They can write only to the workspace, the \
    shared folders, package caches and $TMPDIR, and can't read the home folder.";

/// How far a command is trusted, which decides how much of the operator's machine it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    /// Nobody has allowed the command, so it must have no effect that a rewind can't undo.
    Minimal,
    /// The command is the operator's own, or a rule or the operator has allowed it. It also gets
    /// the ports, sockets, writable paths and variables that the config opens.
    Granted,
    /// The command is the set-up, on files that the operator vouches for. It also gets the logins
    /// of package registries, and an open network.
    Logins,
}

/// A way in which a system can enforce a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Namespaces,
    Landlock,
    Seatbelt,
}

/// A program to run in the sandbox, with its environment and privilege.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// Changes to the environment that the command inherits from this process.
    pub env: Vec<Variable>,
    pub privilege: Privilege,
    /// Whether the attempt's later commands join this one's network, to reach the servers in it.
    pub shares_network: bool,
}

/// The sandbox for the commands of one attempt. Clones share a temp folder and caches, which are
/// made for the first command and released with the last clone.
#[derive(Clone, Debug)]
pub struct Sandbox {
    shared: Arc<SandboxState>,
    /// The files that only the commands of this clone can't read.
    hidden: Vec<PathBuf>,
    /// The files that the commands of this clone see other files in the place of.
    replaced: Vec<(PathBuf, PathBuf)>,
}

/// The state that all clones of a [`Sandbox`] share.
#[derive(Debug)]
struct SandboxState {
    policy_builder: FilePolicyBuilder,
    auto_allow: bool,
    /// The names under `sandbox.env`.
    passed_variables: Vec<String>,
    /// Whether the config opens anything that only [`Privilege::Granted`] gets.
    grants_extra_access: bool,
    network: AttemptNetwork,
    /// Folders that became readable after the sandbox was made.
    also_readable: Mutex<Vec<PathBuf>>,
    resources: Mutex<Option<Arc<AttemptResources>>>,
}

/// The folders, caches and networks that all commands of an attempt share. They are made for the
/// first command.
#[derive(Debug)]
struct AttemptResources {
    can_mount: bool,
    home: SandboxHome,
    caches: Caches,
    temp: AttemptTempDir,
    restricted: Vec<(PathBuf, Restriction)>,
    networks: SharedNetworks,
}

impl Sandbox {
    /// Creates the sandbox for one attempt. Returns `None` if the config turns the sandbox off.
    pub fn new(
        locations: &Locations,
        config: &Config,
        spec: SandboxSpec,
        attempt_network: AttemptNetwork,
    ) -> Option<Self> {
        let settings = &config.sandbox;
        if !settings.enabled {
            return None;
        }
        let shared = Arc::new(SandboxState {
            policy_builder: FilePolicyBuilder::new(locations, config, spec),
            auto_allow: settings.auto_allow,
            passed_variables: settings.env.clone(),
            grants_extra_access: !(settings.write.is_empty()
                && settings.ports.is_empty()
                && settings.env.is_empty()),
            network: attempt_network,
            also_readable: Mutex::default(),
            resources: Mutex::default(),
        });
        Some(Self { shared, hidden: Vec::new(), replaced: Vec::new() })
    }

    /// Returns this sandbox with the files `hidden` made unreadable too. Their paths must be free
    /// of symlinks.
    pub fn hiding(self, hidden: Vec<PathBuf>) -> Self {
        Self { hidden, ..self }
    }

    /// Returns this sandbox with the second file of each pair shown, read-only, in the place of the
    /// first. That needs a sandbox that can mount.
    pub fn replacing(self, replaced: Vec<(PathBuf, PathBuf)>) -> Self {
        Self { replaced, ..self }
    }

    /// Whether commands need no permission: they can't leave the sandbox, and all that they do in
    /// it can be rewound.
    pub fn runs_without_asking(&self) -> bool {
        let SandboxSpec { workspace, checkout, .. } = &self.shared.policy_builder.spec;
        self.shared.auto_allow
            && workspace != checkout
            && matches!(Protection::detect(), Protection::Full(_))
    }

    /// Whether commands find their worktree at the checkout's path.
    pub fn mounts_worktree_at_checkout(&self) -> bool {
        Protection::detect().mechanism() == Some(Mechanism::Namespaces)
            && self.shared.policy_builder.checkout_mount().is_some()
    }

    /// Lets this attempt's commands read one more folder.
    pub fn allow_reading(&self, folder: &Path) {
        self.shared
            .also_readable
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(folder.into());
    }

    /// Lets this attempt's commands reach every host, as `sandbox.hosts = ["*"]` would.
    pub fn allow_every_host(&self) {
        self.shared.network.allow_every_host();
    }

    /// Whether a command that was allowed gets more than one that wasn't.
    pub fn grants_extra_access(&self) -> bool {
        self.shared.grants_extra_access
    }

    /// Returns the description of the sandbox for an agent's prompt, or `None` if this system
    /// enforces nothing.
    pub fn notice(&self) -> Option<String> {
        let mut notice = match Protection::detect() {
            Protection::None { .. } => return None,
            Protection::FilesOnly { .. } => NOTICE.to_owned(),
            Protection::Full(_) if self.shared.policy_builder.seal.is_some() => format!(
                "{NOTICE} They have no network, so use only the dependencies that the project has."
            ),
            Protection::Full(_) => format!(
                "{NOTICE} They reach package registries and allowed hosts through $HTTPS_PROXY. Of \
                 this machine's servers, they reach only those that you have started."
            ),
        };
        if self.runs_without_asking() && self.grants_extra_access() {
            notice += &format!(
                " The operator has opened some local ports, paths or secret variables. A command \
                 that needs them must begin with the line `{ASK_OPERATOR}`, unless it is the check."
            );
        }
        Some(notice)
    }

    /// Releases the temp folder and the caches, so that another sandbox can use the caches. The
    /// next command prepares them again.
    pub fn release(&self) {
        self.shared.resources.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Creates an unnamed file that a command may open again as `/dev/stdin`. This call blocks.
    pub fn temp_file(&self) -> io::Result<fs::File> {
        tempfile::tempfile_in(self.resources()?.temp.path())
    }

    /// Returns a command that starts inside the sandbox, and the [`Supervisor`] that must serve it
    /// while it runs. This call blocks.
    pub fn confine(&self, invocation: Invocation) -> io::Result<(Command, Supervisor)> {
        let Invocation { argv, env, privilege, shares_network } = invocation;
        let checkout = &self.shared.policy_builder.spec.checkout;
        let mut variables = variables::for_command(env, privilege, &self.shared.passed_variables);
        if self.mounts_worktree_at_checkout() {
            variables.extend(variables::original_path_variable(checkout));
        }
        let Some(mechanism) = Protection::detect().mechanism() else {
            return Ok((unconfined(&argv, &variables)?, Supervisor::default()));
        };
        let SandboxState { policy_builder, network: attempt_network, .. } = &*self.shared;
        let resources = self.resources()?;
        let mut files = policy_builder.build(&resources, privilege, &argv.join(" "));
        for folder in &*self.shared.also_readable.lock().unwrap_or_else(PoisonError::into_inner) {
            files.allow_read(folder);
        }
        for (path, source) in &self.replaced {
            files.replace_read_only(path, source);
        }
        let hidden: Vec<_> =
            self.hidden.iter().map(|path| (path.clone(), Restriction::Unreadable)).collect();
        policy_builder.apply_path_rules(&mut files, &resources.restricted, privilege);
        policy_builder.apply_path_rules(&mut files, &hidden, privilege);
        if let Some(folder) =
            variables::build_folder(&variables).filter(|folder| !folder.starts_with(checkout))
        {
            // If it can't be made, Cargo will say why.
            let _ = fs::create_dir_all(&folder);
            files.allow_write(&folder);
        }
        variables.extend(resources.home.redirect(&mut files, &resources.caches, privilege)?);
        let has_own_tmp = resources.can_mount && !files.is_visible(Path::new("/tmp"));
        let temp = if has_own_tmp { Path::new("/tmp") } else { resources.temp.path() };
        if !has_own_tmp {
            files.allow_write(temp);
        }
        variables.push(("TMPDIR".to_owned(), Some(temp.display().to_string())));

        let (connection, open_proxy) = match (privilege, Protection::detect()) {
            (Privilege::Logins, Protection::Full(_)) => {
                (NetworkAccess::Open, Some(system::bind_proxy()?))
            }
            (_, Protection::Full(_)) => (
                NetworkAccess::Isolated { local_ports: attempt_network.local_ports(privilege) },
                None,
            ),
            (_, Protection::FilesOnly { .. } | Protection::None { .. }) => {
                (NetworkAccess::Open, None)
            }
        };
        let joined = match &connection {
            NetworkAccess::Isolated { local_ports } => resources.networks.find(local_ports),
            NetworkAccess::Open => None,
        };
        let share_in = (shares_network && joined.is_none()).then(|| resources.networks.clone());
        let policy = SandboxPolicy { files, network: connection };
        let overlays = resources.caches.overlays();
        let scratch = resources.temp.private();
        let (mut command, sandbox) =
            system::confine(mechanism, &argv, &policy, overlays, joined.as_deref(), scratch)?;
        let open_port = open_proxy.as_ref().map(TcpListener::local_addr).transpose()?;
        let proxy_port = sandbox.proxy_port.or(open_port.map(|address| address.port()));
        if let Some(port) = proxy_port {
            variables.extend(proxy_variables(port, &variables));
        }
        environment::apply_variables(&mut command, &variables);
        let pending = PendingCommand {
            sandbox,
            attempt_network: attempt_network.clone(),
            privilege,
            open_proxy,
            share_in,
        };
        Ok((command, Supervisor::new(pending, policy.files)))
    }

    fn resources(&self) -> io::Result<Arc<AttemptResources>> {
        let mut slot = self.shared.resources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(resources) = &*slot {
            return Ok(resources.clone());
        }
        let policy_builder = &self.shared.policy_builder;
        let temp = AttemptTempDir::new()?;
        let can_mount = Protection::detect().mechanism() == Some(Mechanism::Namespaces);
        let caches = Caches::open(
            &policy_builder.spec.caches,
            temp.private(),
            &policy_builder.home,
            can_mount,
            policy_builder.seal.is_some(),
        )?;
        let home = SandboxHome::new(&policy_builder.home, &caches, can_mount)?;
        let mut resources = AttemptResources {
            can_mount,
            home,
            caches,
            temp,
            restricted: Vec::new(),
            networks: SharedNetworks::default(),
        };
        let visible = || policy_builder.build(&resources, Privilege::Granted, "");
        resources.restricted = path_rules::find(policy_builder, visible);
        Ok(slot.insert(Arc::new(resources)).clone())
    }
}

/// Returns a command that runs `argv` outside any sandbox.
pub fn unconfined(argv: &[String], variables: &[Variable]) -> io::Result<Command> {
    let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    environment::apply_variables(command.args(args), variables);
    Ok(command)
}

/// Whether the user has any login that only [`Privilege::Logins`] gets.
pub fn user_has_logins(home: &Path) -> bool {
    variables::has_secrets() || home::has_logins(home)
}

/// The paths under `sandbox.write` that stay closed because they don't exist.
pub fn missing_paths(locations: &Locations, config: &Config) -> Vec<PathBuf> {
    let mut paths = policy_builder::expand_paths(&config.sandbox.write, &locations.home);
    paths.retain(|path| config.sandbox.enabled && !path.exists());
    paths
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Namespaces => "Linux namespaces",
            Self::Landlock => "Landlock",
            Self::Seatbelt => "Seatbelt",
        })
    }
}
