//! Reads the machines and clusters that can take a run, from the `[hosts.NAME]` tables.

use std::path::PathBuf;
use std::time::Duration;

use super::declaration::{Declaration, apply_in_table};
use super::merge::Table;
use super::values::{GLOBS, TIME};
use crate::config::Problem;
use crate::schema::Schema::{self, Text};
use crate::schema::{TEXT, require};

const DEFAULT_PROGRAM: &str = "harness-tui";
const DEFAULT_CPU: &str = "1";
const DEFAULT_MEMORY: &str = "2Gi";
const DEFAULT_STORAGE: &str = "10Gi";
/// A cluster that adds a node for the pod needs a few minutes.
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// A place other than this machine where a run can go on.
#[derive(Clone, Debug, PartialEq)]
pub struct HostConfig {
    pub transport: Transport,
    /// Globs of the ignored files and likely secrets that the host may be sent.
    pub send: Vec<String>,
}

/// How a host is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    Ssh(SshHost),
    Kubernetes(Box<Cluster>),
}

/// A machine that the user's `ssh` can log in to.
#[derive(Clone, Debug, PartialEq)]
pub struct SshHost {
    pub destination: String,
    /// The name or path of harness-tui on the host. A shell reads it as one word.
    pub program: String,
}

/// A namespace of a Kubernetes cluster, and the pods that runs get there.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub context: String,
    pub namespace: String,
    pub image: String,
    /// The Secret whose entries become the pod's environment.
    pub secret: Option<String>,
    /// The file with the user's pod template.
    pub template: Option<PathBuf>,
    pub cpu: String,
    pub memory: String,
    pub storage: String,
    pub storage_class: Option<String>,
    /// How long to wait for a pod to be scheduled and started.
    pub start_timeout: Duration,
}

impl Transport {
    /// Says where the host's runs get their keys from.
    pub fn source_of_keys(&self) -> String {
        match self {
            Self::Ssh(_) => "the profile of its login shell".to_owned(),
            Self::Kubernetes(cluster) => match &cluster.secret {
                Some(secret) => format!("the Secret {secret}"),
                None => "a Secret that `kubernetes.secret` must name".to_owned(),
            },
        }
    }

    /// Says where on a cluster the runs are kept. A machine is recognized by its key instead.
    pub fn place(&self) -> Option<String> {
        match self {
            Self::Ssh(_) => None,
            Self::Kubernetes(cluster) => Some(cluster.place()),
        }
    }
}

impl Cluster {
    /// Names the context and the namespace. Each run stores this text and is compared by it later,
    /// so its wording is part of the stored format.
    pub fn place(&self) -> String {
        format!("the namespace {} of the context {}", self.namespace, self.context)
    }
}

/// A host whose required keys may still be missing.
#[derive(Default)]
pub(super) struct PartialHost {
    ssh: Option<String>,
    program: Option<String>,
    send: Vec<String>,
    context: Option<String>,
    namespace: Option<String>,
    image: Option<String>,
    secret: Option<String>,
    template: Option<PathBuf>,
    cpu: Option<String>,
    memory: Option<String>,
    storage: Option<String>,
    storage_class: Option<String>,
    start_timeout: Option<Duration>,
}

const DESTINATION: Schema = Text(|text| {
    let is_one_word = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    require(
        is_one_word && !text.starts_with('-'),
        "a destination such as \"me@box\"; put ports and other options in ~/.ssh/config",
    )
});

const PROGRAM: Schema = Text(|text| {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-~".contains(c));
    require(
        is_plain && !text.is_empty() && !text.starts_with('-'),
        "a path of letters, digits and /._-~, such as \"~/.cargo/bin/harness-tui\"",
    )
});

const QUANTITY: Schema = Text(|text| {
    const UNITS: [&str; 12] = ["", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"];
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    require(
        number.parse::<f64>().is_ok() && UNITS.contains(&&text[number.len()..]),
        "a Kubernetes quantity, such as \"500m\", \"2\" or \"4Gi\"",
    )
});

pub(super) const KEYS: &[Declaration<PartialHost>] = &[
    Declaration::new("ssh", DESTINATION, |host, setting| host.ssh = setting.string()),
    Declaration::new("program", PROGRAM, |host, setting| host.program = setting.string()),
    Declaration::new("send", GLOBS, |host, setting| host.send = setting.strings()),
    Declaration::new("kubernetes.context", TEXT, |host, setting| host.context = setting.string()),
    Declaration::new("kubernetes.namespace", TEXT, |host, setting| {
        host.namespace = setting.string();
    }),
    Declaration::new("kubernetes.image", TEXT, |host, setting| host.image = setting.string()),
    Declaration::new("kubernetes.secret", TEXT, |host, setting| host.secret = setting.string()),
    Declaration::new("kubernetes.template", TEXT, |host, setting| {
        let beside_config = setting.string().map(|path| setting.origin.file.with_file_name(path));
        host.template = beside_config.and_then(|path| std::path::absolute(path).ok());
    }),
    Declaration::new("kubernetes.cpu", QUANTITY, |host, setting| host.cpu = setting.string()),
    Declaration::new("kubernetes.memory", QUANTITY, |host, setting| host.memory = setting.string()),
    Declaration::new("kubernetes.storage", QUANTITY, |host, setting| {
        host.storage = setting.string()
    }),
    Declaration::new("kubernetes.storage_class", TEXT, |host, setting| {
        host.storage_class = setting.string();
    }),
    Declaration::new("kubernetes.start_timeout", TIME, |host, setting| {
        host.start_timeout = setting.duration();
    }),
];

/// Reads one `[hosts.NAME]`.
pub(super) fn from_table(
    name: &str,
    table: &Table,
    problems: &mut Vec<Problem>,
) -> Option<HostConfig> {
    // The schema has reported a bad value, which must not be reported as missing too.
    if table.iter().any(|setting| setting.node.is_bad()) {
        return None;
    }
    let mut host = PartialHost::default();
    for setting in table {
        apply_in_table(KEYS, &mut host, setting);
    }
    let send = std::mem::take(&mut host.send);
    let is_cluster = table.iter().any(|setting| setting.key[2] == "kubernetes");
    match host.into_transport(is_cluster) {
        Ok(transport) => Some(HostConfig { transport, send }),
        Err((cause, hint)) => {
            problems.push(table.first()?.problem(format!("the host `{name}` {cause}"), hint));
            None
        }
    }
}

impl PartialHost {
    /// The error has the rest of a sentence about the host, and a hint.
    fn into_transport(self, is_cluster: bool) -> Result<Transport, (String, &'static str)> {
        if !is_cluster {
            let hint = "add ssh = \"USER@MACHINE\"";
            let destination =
                self.ssh.ok_or(("has neither `ssh` nor `kubernetes`".into(), hint))?;
            let program = self.program.unwrap_or(DEFAULT_PROGRAM.into());
            return Ok(Transport::Ssh(SshHost { destination, program }));
        }
        if self.ssh.is_some() || self.program.is_some() {
            let hint = "`ssh` and `program` are for a machine; give the cluster a table of its own";
            return Err(("mixes `kubernetes` with the keys of ssh".into(), hint));
        }
        // With kubectl's current context, a run would land wherever the user last worked.
        let required = |key: &str, value: Option<String>| {
            let hint = "give `context`, `namespace` and `image`";
            value.ok_or((format!("has no `kubernetes.{key}`"), hint))
        };
        Ok(Transport::Kubernetes(Box::new(Cluster {
            context: required("context", self.context)?,
            namespace: required("namespace", self.namespace)?,
            image: required("image", self.image)?,
            secret: self.secret,
            template: self.template,
            cpu: self.cpu.unwrap_or(DEFAULT_CPU.into()),
            memory: self.memory.unwrap_or(DEFAULT_MEMORY.into()),
            storage: self.storage.unwrap_or(DEFAULT_STORAGE.into()),
            storage_class: self.storage_class,
            start_timeout: self.start_timeout.unwrap_or(DEFAULT_START_TIMEOUT),
        })))
    }
}
