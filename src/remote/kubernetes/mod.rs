//! Gives a run a Job and a volume on a Kubernetes cluster, through the user's `kubectl`.
//!
//! The volume lasts until the run is released. The Job lasts only while the run works or a link is
//! open: its pod then ends by itself, and the cluster deletes the Job. The next link makes a new one.

mod manifest;
mod status;

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt as _;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

pub(super) use self::manifest::user_template;
use self::status::{JobState, Resources};
use super::{Error, HOST_COMMAND, Result, cannot_start};
use crate::config::Cluster;
use crate::text::{decode, headline};

/// The label that names the run on each of its resources.
const RUN_LABEL: &str = "harness-tui/run";
const CONTAINER: &str = "run";
const REQUEST_TIMEOUT: &str = "--request-timeout=15s";
/// While a pod starts, the cluster is asked at intervals that grow from the first to the second.
const POLL_INTERVALS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(3)];
/// A pod that takes longer than this to start has its warnings looked up.
const SLOW_START: Duration = Duration::from_secs(3);
const CAUSE_CHARS: usize = 400;
/// How kubectl begins to recommend an option of its own, which the user can't pass.
const KUBECTL_ADVICE: &str = "; if you choose to ignore these errors";

/// Where a pod keeps its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Volume {
    /// On the run's volume, which is made if there is none.
    New,
    /// On the run's volume, which must still exist.
    Existing,
    /// In a folder that goes with the pod.
    Temporary,
}

/// The resources of one run, which all have the same name.
pub(super) struct RunJob<'a> {
    cluster: &'a Cluster,
    id: &'a str,
    name: String,
}

impl<'a> RunJob<'a> {
    pub fn new(cluster: &'a Cluster, id: &'a str) -> Self {
        Self { cluster, id, name: format!("harness-tui-{id}") }
    }

    /// Waits until the run has a running pod, and returns the command that reaches it.
    pub async fn exec_command(
        &self,
        volume: Volume,
        on_wait: &(dyn Fn(String) + Sync),
    ) -> Result<Command> {
        let pod = self.running_pod(volume, on_wait).await?;
        let mut exec = self.kubectl();
        exec.args(["exec", "--stdin", "--container", CONTAINER, &format!("pod/{pod}")]);
        exec.args(["--", manifest::PROGRAM, HOST_COMMAND]);
        Ok(exec)
    }

    /// Deletes the run's resources, and returns whether there were any.
    pub async fn remove(&self) -> Result<bool> {
        self.delete("job,persistentvolumeclaim").await
    }

    async fn running_pod(
        &self,
        volume: Volume,
        on_wait: &(dyn Fn(String) + Sync),
    ) -> Result<String> {
        let began = Instant::now();
        let [mut interval, max_interval] = POLL_INTERVALS;
        let mut told = String::new();
        loop {
            let selector = format!("--selector={RUN_LABEL}={}", self.id);
            let found =
                Resources::from(self.list("jobs,pods,persistentvolumeclaims", &selector).await?);
            if volume == Volume::Existing && !found.has_volume {
                return Err(Error::Pod(format!(
                    "{} has no volume {}. If the run started elsewhere, change the config back",
                    self.cluster.place(),
                    self.name
                )));
            }
            let reason = match found.state() {
                JobState::Running { pod } => return Ok(pod),
                JobState::Stuck(cause) => return Err(Error::Pod(cause)),
                JobState::Absent => {
                    self.create(volume, found.has_volume).await?;
                    status::STARTING.to_owned()
                }
                JobState::Finished => {
                    self.delete("job").await?;
                    status::STARTING.to_owned()
                }
                JobState::Pending { uid } if began.elapsed() > SLOW_START => {
                    self.latest_warning(&uid).await.unwrap_or_else(|| status::STARTING.to_owned())
                }
                JobState::Pending { .. } => status::STARTING.to_owned(),
                JobState::Waiting(reason) => reason,
            };
            if began.elapsed() > self.cluster.start_timeout {
                return Err(Error::Pod(format!(
                    "no pod has started within {} seconds: {reason}. If waiting would cure that, \
                     raise `kubernetes.start_timeout`",
                    self.cluster.start_timeout.as_secs()
                )));
            }
            if reason != told {
                on_wait(reason.clone());
                told = reason;
            }
            sleep(interval).await;
            interval = (interval + interval / 4).min(max_interval);
        }
    }

    async fn create(&self, volume: Volume, has_volume: bool) -> Result<()> {
        let claim = (volume == Volume::New && !has_volume).then(|| manifest::volume_claim(self));
        let items: Vec<_> = claim.into_iter().chain([manifest::job(self, volume)?]).collect();
        let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items});
        let created = self.request(&["create", "--filename=-"], &list.to_string()).await;
        created.map(drop).map_err(|cause| match &self.cluster.template {
            None => Error::Pod(cause.to_string()),
            Some(template) => {
                Error::Pod(format!("{cause}. The pod's template is {}", template.display()))
            }
        })
    }

    async fn delete(&self, kinds: &str) -> Result<bool> {
        let delete =
            ["delete", kinds, &self.name, "--ignore-not-found", "--wait=false", "--output=name"];
        Ok(!self.request(&delete, "").await?.is_empty())
    }

    /// What the cluster has last complained of about the object with this `uid`, such as a quota or
    /// a missing ConfigMap.
    async fn latest_warning(&self, uid: &str) -> Option<String> {
        let selector = format!("--field-selector=type=Warning,involvedObject.uid={uid}");
        let events = self.list("events", &selector).await.ok()?;
        Some(format!("the pod can't start: {}", events.last()?["message"].as_str()?))
    }

    async fn list(&self, kinds: &str, selector: &str) -> Result<Vec<Value>> {
        let output = self.request(&["get", kinds, selector, "--output=json"], "").await?;
        let list = serde_json::from_slice::<Value>(&output);
        let list = list.and_then(|list| serde_json::from_value(list["items"].clone()));
        list.map_err(|cause| Error::Connection(format!("can't read what kubectl printed: {cause}")))
    }

    async fn request(&self, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut kubectl = self.kubectl();
        kubectl.arg(REQUEST_TIMEOUT).args(args).kill_on_drop(true);
        kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = kubectl.spawn().map_err(|cause| cannot_start(&kubectl, cause))?;
        let stdin = child.stdin.take();
        // If kubectl stops reading, its exit code says why.
        let write = async { stdin?.write_all(input.as_bytes()).await.ok() };
        let (_, output) = tokio::join!(write, child.wait_with_output());
        let output = output.map_err(|cause| cannot_start(&kubectl, cause))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        // The lines before the last are kubectl's own log, or more of the same.
        let stderr = decode(&output.stderr);
        let cause = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        let cause = cause.split_once(KUBECTL_ADVICE).map_or(cause, |(cause, _)| cause);
        Err(Error::Connection(format!(
            "kubectl {} failed: {}",
            args[0],
            headline(cause, CAUSE_CHARS)
        )))
    }

    fn kubectl(&self) -> Command {
        let Cluster { context, namespace, .. } = self.cluster;
        let mut kubectl = Command::new("kubectl");
        kubectl.args([format!("--context={context}"), format!("--namespace={namespace}")]);
        kubectl
    }
}
