//! Works out from a run's resources whether it has a pod to connect to, and if not, why.

use serde_json::Value;

use super::CONTAINER;

pub(super) const STARTING: &str = "the pod is starting";

/// The reasons for a waiting container that waiting won't cure, each with what to check.
const LASTING_REASONS: &[(&str, &str)] = &[
    ("ErrImagePull", "`kubernetes.image`"),
    ("ImagePullBackOff", "`kubernetes.image`"),
    ("ErrImageNeverPull", "`kubernetes.image`"),
    ("InvalidImageName", "`kubernetes.image`"),
    ("CreateContainerConfigError", "`kubernetes.secret` and the pod template"),
    ("CreateContainerError", "the image and the pod template"),
];

/// The exit codes of a container that was stopped from outside. The first is harness-tui's own.
const STOPPED_EXIT_CODES: [i64; 3] = [130, 137, 143];

/// What the cluster has of one run.
#[derive(Default)]
pub(super) struct Resources {
    pub has_volume: bool,
    job: Option<Value>,
    pods: Vec<Value>,
}

pub(super) enum JobState {
    Running {
        pod: String,
    },
    /// There is no Job, and no pod that could still write to the volume.
    Absent,
    /// The Job has ended, and the cluster hasn't deleted it yet.
    Finished,
    /// The pod or the Job with this uid is on its way, as far as its status tells.
    Pending {
        uid: String,
    },
    /// The pod may still start. The text says what it waits for.
    Waiting(String),
    /// The pod won't start unless the user changes something. The text says what.
    Stuck(String),
}

impl From<Vec<Value>> for Resources {
    fn from(items: Vec<Value>) -> Self {
        let mut resources = Self::default();
        for item in items {
            match text(&item["kind"]) {
                "PersistentVolumeClaim" => resources.has_volume = !is_being_deleted(&item),
                "Job" => resources.job = Some(item),
                _ => resources.pods.push(item),
            }
        }
        resources
    }
}

impl Resources {
    pub fn state(&self) -> JobState {
        let has_ended =
            |pod: &&Value| matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        if let Some(pod) = self.pods.iter().find(|pod| !has_ended(pod)) {
            return state_of_pod(pod);
        }
        let Some(job) = &self.job else { return JobState::Absent };
        let holds = |kind| condition(job, kind).is_some_and(|it| it["status"] == "True");
        if holds("Complete") || holds("Failed") {
            return JobState::Finished;
        }
        let latest = self.pods.iter().max_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]));
        let ending = latest.map_or(&Value::Null, |pod| &own_container(pod)["state"]["terminated"]);
        match ending["exitCode"].as_i64() {
            Some(code) if code != 0 && !STOPPED_EXIT_CODES.contains(&code) => {
                JobState::Stuck(format!(
                    "the pod ended with exit code {code}: {}; check that the image has this version of \
                 harness-tui on its PATH",
                    text(&ending["message"]).trim()
                ))
            }
            _ if ending["reason"] == "OOMKilled" => JobState::Waiting(
                "the pod ran out of memory, and is being replaced; raise `kubernetes.memory`"
                    .into(),
            ),
            _ => JobState::Pending { uid: text(&job["metadata"]["uid"]).to_owned() },
        }
    }
}

fn state_of_pod(pod: &Value) -> JobState {
    if is_being_deleted(pod) {
        return JobState::Waiting("the pod is being replaced".to_owned());
    }
    if own_container(pod)["state"]["running"].is_object() {
        return JobState::Running { pod: text(&pod["metadata"]["name"]).to_owned() };
    }
    let containers = ["initContainerStatuses", "containerStatuses"].into_iter();
    for container in containers.flat_map(|key| items(&pod["status"][key])) {
        let waiting = &container["state"]["waiting"];
        if let Some((reason, setting)) =
            LASTING_REASONS.iter().find(|(it, _)| waiting["reason"] == *it)
        {
            let message = text(&waiting["message"]);
            return JobState::Stuck(format!(
                "the pod can't start ({reason}): {message}; check {setting}"
            ));
        }
    }
    match condition(pod, "PodScheduled").filter(|it| it["status"] == "False") {
        Some(refusal) => {
            let message = text(&refusal["message"]);
            let settings = if message.contains("PersistentVolumeClaim") {
                " (its volume needs `kubernetes.storage` and `storage_class` that the cluster offers)"
            } else {
                ""
            };
            JobState::Waiting(format!("the pod can't be scheduled yet: {message}{settings}"))
        }
        None => JobState::Pending { uid: text(&pod["metadata"]["uid"]).to_owned() },
    }
}

fn own_container(pod: &Value) -> &Value {
    let mut containers = items(&pod["status"]["containerStatuses"]);
    containers.find(|container| container["name"] == CONTAINER).unwrap_or(&Value::Null)
}

fn condition<'a>(resource: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&resource["status"]["conditions"]).find(|condition| condition["type"] == kind)
}

fn is_being_deleted(resource: &Value) -> bool {
    resource["metadata"]["deletionTimestamp"].is_string()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
