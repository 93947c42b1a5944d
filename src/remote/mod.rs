//! Reaches harness-tui on another machine, through the user's own `ssh` or `kubectl`.
//!
//! Both kinds of host come down to the same thing: a child process whose standard input and output
//! lead to `harness-tui host` there. A [`Link`] carries messages over those, and notices when the
//! other side has gone silent. This module doesn't know what the messages mean.

mod channel;
mod kubernetes;
mod link;
mod ssh;

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::channel::{Channel, Frame};
pub use self::kubernetes::Volume;
pub use self::link::Link;
use crate::config::Transport;
use crate::environment::process_variable;

/// The subcommand that a link starts on the host.
const HOST_COMMAND: &str = "host";

/// Why there is no link to a host. The message says what to try.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The machine or the cluster doesn't answer, or doesn't let the user in.
    #[error("{0}")]
    Connection(String),
    /// The cluster answers, but the run gets no pod.
    #[error("{0}")]
    Pod(String),
}

impl Error {
    /// Says what has failed, in words that the host's name can follow.
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Connection(_) => "can't reach",
            Self::Pod(_) => "can't get a pod on",
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Opens a link for the run `id`. On a cluster, that starts the run's pod if it has none, and
/// `on_wait` is told why the pod isn't ready yet.
pub async fn connect<Out, In>(
    transport: &Transport,
    id: &str,
    volume: Volume,
    on_wait: &(dyn Fn(String) + Sync),
) -> Result<Link<Out, In>>
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    Link::spawn(match transport {
        Transport::Ssh(host) => ssh::command(host),
        Transport::Kubernetes(cluster) => {
            kubernetes::RunJob::new(cluster, id).exec_command(volume, on_wait).await?
        }
    })
}

/// Checks the files that a host's settings name, without connecting to it.
pub fn check_files(transport: &Transport) -> Result<()> {
    match transport {
        Transport::Ssh(_) => Ok(()),
        Transport::Kubernetes(cluster) => kubernetes::user_template(cluster).map(drop),
    }
}

/// The variables of this process that decide whether `ssh` and `kubectl` can log in.
pub fn login_variables() -> BTreeMap<String, String> {
    let with_value = |name: &str| Some((name.to_owned(), process_variable(name)?));
    ["AWS_PROFILE", "KUBECONFIG", "PATH", "SSH_AUTH_SOCK"]
        .into_iter()
        .filter_map(with_value)
        .collect()
}

/// Deletes the pod and the volume that [`connect`] has made for the run `id`, and returns whether
/// there were any.
pub async fn remove_resources(transport: &Transport, id: &str) -> Result<bool> {
    match transport {
        Transport::Ssh(_) => Ok(false),
        Transport::Kubernetes(cluster) => kubernetes::RunJob::new(cluster, id).remove().await,
    }
}

fn cannot_start(command: &tokio::process::Command, cause: std::io::Error) -> Error {
    let program = command.as_std().get_program().display();
    Error::Connection(format!(
        "can't start `{program}`: {cause}; install it, or put it on the PATH"
    ))
}
