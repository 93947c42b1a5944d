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
//! docs/security.md describes the result as users see it.

mod bounds;
mod caches;
mod cover;
mod denial;
mod dependencies;
mod downloads;
mod home;
mod neighbours;
pub mod network;
mod policy;
mod probe;
mod restricted;
mod secrets;
mod supervisor;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos/mod.rs")]
mod system;
mod temp;
mod variables;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, fs, io};

use self::bounds::Bounds;
pub use self::bounds::Workplace;
pub use self::caches::CacheFolders;
use self::caches::Caches;
pub use self::cover::Cover;
pub use self::denial::Denial;
pub use self::dependencies::Dependency;
pub use self::downloads::Downloads;
use self::home::Home;
use self::network::{Gateway, proxy_variables};
use self::policy::{Connection, Policy};
pub use self::probe::Protection;
use self::restricted::Restriction;
pub use self::supervisor::Supervisor;
use self::supervisor::{Endpoints, Pending, SharedNetworks};
pub use self::system::run_if_helper;
use self::temp::Temp;
pub use self::temp::sweep;
use crate::config::{Config, Locations};
use crate::environment::{self, Variable};

/// The tool under whose name a program asks to run a command outside its own sandbox.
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
    shared: Arc<Shared>,
    /// The files that only the commands of this clone can't read.
    hidden: Vec<PathBuf>,
}

/// The state that all clones of a [`Sandbox`] share.
#[derive(Debug)]
struct Shared {
    bounds: Bounds,
    auto_allow: bool,
    /// The names under `sandbox.env`.
    passed_variables: Vec<String>,
    /// Whether the config opens anything that only [`Privilege::Granted`] gets.
    opens_more: bool,
    gateway: Gateway,
    /// Folders that became readable after the sandbox was made.
    also_readable: Mutex<Vec<PathBuf>>,
    prepared: Mutex<Option<Arc<Prepared>>>,
}

/// The folders, caches and networks that all commands of an attempt share. They are made for the
/// first command.
#[derive(Debug)]
struct Prepared {
    can_mount: bool,
    home: Home,
    caches: Caches,
    temp: Temp,
    restricted: Vec<(PathBuf, Restriction)>,
    networks: SharedNetworks,
}

impl Sandbox {
    /// Returns `None` if the config turns the sandbox off.
    pub fn new(
        places: &Locations,
        config: &Config,
        workplace: Workplace,
        gateway: Gateway,
    ) -> Option<Self> {
        let settings = &config.sandbox;
        if !settings.enabled {
            return None;
        }
        let shared = Arc::new(Shared {
            bounds: Bounds::new(places, config, workplace),
            auto_allow: settings.auto_allow,
            passed_variables: settings.env.clone(),
            opens_more: !(settings.write.is_empty()
                && settings.ports.is_empty()
                && settings.env.is_empty()),
            gateway,
            also_readable: Mutex::default(),
            prepared: Mutex::default(),
        });
        Some(Self { shared, hidden: Vec::new() })
    }

    /// Returns this sandbox with the files `hidden` made unreadable too. Their paths must be free
    /// of symlinks.
    pub fn hiding(self, hidden: Vec<PathBuf>) -> Self {
        Self { hidden, ..self }
    }

    /// Whether commands need no permission: they can't leave the sandbox, and all that they do in
    /// it can be rewound.
    pub fn replaces_asking(&self) -> bool {
        let Workplace { workspace, checkout, .. } = &self.shared.bounds.workplace;
        self.shared.auto_allow
            && workspace != checkout
            && matches!(Protection::here(), Protection::Sealed(_))
    }

    /// Whether commands find their worktree at the checkout's path.
    pub fn covers_checkout(&self) -> bool {
        Protection::here().mechanism() == Some(Mechanism::Namespaces)
            && self.shared.bounds.cover().is_some()
    }

    /// Lets this attempt's commands read one more folder.
    pub fn let_read(&self, folder: &Path) {
        self.shared
            .also_readable
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(folder.into());
    }

    /// Lets this attempt's commands reach every host, as `sandbox.hosts = ["*"]` would.
    pub fn allow_every_host(&self) {
        self.shared.gateway.allow_every_host();
    }

    /// Whether a command that was allowed gets more than one that wasn't.
    pub fn opens_more(&self) -> bool {
        self.shared.opens_more
    }

    /// Returns the description of the sandbox for an agent's prompt, or `None` if this system
    /// enforces nothing.
    pub fn notice(&self) -> Option<String> {
        if Protection::here().mechanism().is_none() {
            return None;
        }
        let mut notice = NOTICE.to_owned();
        if let Protection::Sealed(_) = Protection::here() {
            notice += " They reach package registries and allowed hosts through $HTTPS_PROXY. Of \
                       this machine's servers, they reach only those that you have started.";
        }
        if self.replaces_asking() && self.opens_more() {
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
        self.shared.prepared.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Creates an unnamed file that a command may open again as `/dev/stdin`. This call blocks.
    pub fn temp_file(&self) -> io::Result<fs::File> {
        tempfile::tempfile_in(self.prepared()?.temp.path())
    }

    /// Returns a command that starts inside the sandbox, and the [`Supervisor`] that must serve it
    /// while it runs. This call blocks.
    pub fn confine(&self, invocation: Invocation) -> io::Result<(Command, Supervisor)> {
        let Invocation { argv, env, privilege, shares_network } = invocation;
        let checkout = &self.shared.bounds.workplace.checkout;
        let mut variables = variables::for_command(env, privilege, &self.shared.passed_variables);
        if self.covers_checkout() {
            variables.extend(variables::own_path_into(checkout));
        }
        let Some(mechanism) = Protection::here().mechanism() else {
            return Ok((unconfined(&argv, &variables)?, Supervisor::default()));
        };
        let Shared { bounds, gateway, .. } = &*self.shared;
        let prepared = self.prepared()?;
        let mut files = bounds.files(&prepared, privilege, &argv.join(" "));
        for folder in &*self.shared.also_readable.lock().unwrap_or_else(PoisonError::into_inner) {
            files.read(folder);
        }
        let hidden: Vec<_> =
            self.hidden.iter().map(|path| (path.clone(), Restriction::Unreadable)).collect();
        bounds.restrict(&mut files, &prepared.restricted, privilege);
        bounds.restrict(&mut files, &hidden, privilege);
        if let Some(folder) =
            variables::build_folder(&variables).filter(|folder| !folder.starts_with(checkout))
        {
            // If it can't be made, Cargo will say why.
            let _ = fs::create_dir_all(&folder);
            files.write(&folder);
        }
        variables.extend(prepared.home.redirect(&mut files, &prepared.caches, privilege)?);
        let has_own_tmp = prepared.can_mount && !files.shows(Path::new("/tmp"));
        let temp = if has_own_tmp { Path::new("/tmp") } else { prepared.temp.path() };
        if !has_own_tmp {
            files.write(temp);
        }
        variables.push(("TMPDIR".to_owned(), Some(temp.display().to_string())));

        let (connection, open_proxy) = match (privilege, Protection::here()) {
            (Privilege::Logins, Protection::Sealed(_)) => {
                (Connection::Open, Some(system::bind_proxy()?))
            }
            (_, Protection::Sealed(_)) => {
                (Connection::Isolated { local_ports: gateway.local_ports(privilege) }, None)
            }
            (_, Protection::FilesOnly { .. } | Protection::None { .. }) => (Connection::Open, None),
        };
        let joined = match &connection {
            Connection::Isolated { local_ports } => prepared.networks.find(local_ports),
            Connection::Open => None,
        };
        let share_in = (shares_network && joined.is_none()).then(|| prepared.networks.clone());
        let policy = Policy { files, connection };
        let overlays = prepared.caches.overlays();
        let scratch = prepared.temp.private();
        let (mut command, starting) =
            system::confine(mechanism, &argv, &policy, overlays, joined.as_deref(), scratch)?;
        let open_port = open_proxy.as_ref().map(TcpListener::local_addr).transpose()?;
        let proxy_port = starting.proxy_port.or(open_port.map(|address| address.port()));
        if let Some(port) = proxy_port {
            variables.extend(proxy_variables(port, &variables));
        }
        environment::change(&mut command, &variables);
        let pending =
            Pending { starting, gateway: gateway.clone(), privilege, open_proxy, share_in };
        Ok((command, Supervisor::new(pending, policy.files)))
    }

    fn prepared(&self) -> io::Result<Arc<Prepared>> {
        let mut slot = self.shared.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(prepared) = &*slot {
            return Ok(prepared.clone());
        }
        let bounds = &self.shared.bounds;
        let temp = Temp::new()?;
        let can_mount = Protection::here().mechanism() == Some(Mechanism::Namespaces);
        let caches =
            Caches::open(&bounds.workplace.caches, temp.private(), &bounds.home, can_mount)?;
        let home = Home::new(&bounds.home, &caches, can_mount)?;
        let mut prepared = Prepared {
            can_mount,
            home,
            caches,
            temp,
            restricted: Vec::new(),
            networks: SharedNetworks::default(),
        };
        let visible = || bounds.files(&prepared, Privilege::Granted, "");
        prepared.restricted = restricted::find(&bounds.workplace, visible);
        Ok(slot.insert(Arc::new(prepared)).clone())
    }
}

/// Returns a command that runs `argv` outside any sandbox.
pub fn unconfined(argv: &[String], variables: &[Variable]) -> io::Result<Command> {
    let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    environment::change(command.args(args), variables);
    Ok(command)
}

/// Whether the user has any login that only [`Privilege::Logins`] gets.
pub fn withholds_logins(home: &Path) -> bool {
    variables::has_secrets() || home::has_logins(home)
}

/// The paths under `sandbox.write` that stay closed because they don't exist.
pub fn missing_paths(places: &Locations, config: &Config) -> Vec<PathBuf> {
    let mut paths = bounds::expand(&config.sandbox.write, &places.home);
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
