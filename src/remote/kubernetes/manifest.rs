//! The manifests of a run's Job and of its volume.

use serde_json::{Value, json};

use super::{CONTAINER, RUN_LABEL, RunJob, Volume};
use crate::config::Cluster;
use crate::remote::{Error, HOST_COMMAND, Result};
use crate::text::decode;

pub(super) const PROGRAM: &str = "harness-tui";
const MOUNT_PATH: &str = "/data";
const USER_ID: u32 = 1000;
/// How many pods a Job replaces. A pod that is evicted or deleted counts too.
const MAX_REPLACEMENTS: u32 = 20;

pub(super) fn volume_claim(run: &RunJob) -> Value {
    let mut spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": run.cluster.storage}},
    });
    if let Some(class) = &run.cluster.storage_class {
        spec["storageClassName"] = json!(class);
    }
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata(run), "spec": spec})
}

pub(super) fn job(run: &RunJob, volume: Volume) -> Result<Value> {
    let mut template = default_template(run);
    if let Some(changes) = user_template(run.cluster)? {
        merge(&mut template, changes);
    }
    merge(&mut template, fixed_template(run, volume));
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata(run),
        "spec": {
            "backoffLimit": MAX_REPLACEMENTS,
            // Otherwise a new pod would start while the old one still writes to the volume.
            "podReplacementPolicy": "Failed",
            "ttlSecondsAfterFinished": 0,
            "template": template,
        },
    }))
}

fn metadata(run: &RunJob) -> Value {
    json!({"name": run.name, "labels": labels(run)})
}

fn labels(run: &RunJob) -> Value {
    json!({RUN_LABEL: run.id, "app.kubernetes.io/managed-by": PROGRAM})
}

/// The parts of the pod that the user's template may change.
fn default_template(run: &RunJob) -> Value {
    let cluster = run.cluster;
    let secrets = cluster.secret.iter().map(|name| json!({"secretRef": {"name": name}}));
    json!({"spec": {
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER_ID,
            "runAsGroup": USER_ID,
            "fsGroup": USER_ID,
            // Otherwise each new pod would make the signing key readable for the group.
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [{
            "name": CONTAINER,
            "image": cluster.image,
            "envFrom": Vec::from_iter(secrets),
            "resources": {"requests": {"cpu": cluster.cpu, "memory": cluster.memory}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
    }})
}

/// The parts of the pod without which a run could be lost.
fn fixed_template(run: &RunJob, volume: Volume) -> Value {
    let state = match volume {
        Volume::New | Volume::Existing => {
            json!({"name": "state", "persistentVolumeClaim": {"claimName": run.name}})
        }
        Volume::Temporary => json!({"name": "state", "emptyDir": {}}),
    };
    json!({
        "metadata": {"labels": labels(run)},
        "spec": {
            "restartPolicy": "Never",
            "volumes": [state],
            "containers": [{
                "name": CONTAINER,
                "command": [PROGRAM],
                "args": [HOST_COMMAND, "--pod"],
                "workingDir": MOUNT_PATH,
                "env": [
                    {"name": "HOME", "value": format!("{MOUNT_PATH}/home")},
                    {"name": "XDG_STATE_HOME", "value": format!("{MOUNT_PATH}/state")},
                ],
                "volumeMounts": [{"name": "state", "mountPath": MOUNT_PATH}],
            }],
        },
    })
}

/// Reads the user's pod template, if the settings name one.
pub fn user_template(cluster: &Cluster) -> Result<Option<Value>> {
    let Some(file) = &cluster.template else { return Ok(None) };
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Pod(format!("can't use the pod template {}: {cause}", file.display()))
    };
    let bytes = std::fs::read(file).map_err(|cause| unusable(&cause))?;
    let mut template: Value =
        serde_saphyr::from_str(&decode(&bytes)).map_err(|cause| unusable(&cause))?;
    let Some(fields) = template.as_object_mut() else {
        return Err(unusable(&"it must have `metadata` or `spec` at its top, as a Pod does"));
    };
    // People start from the manifest of a Pod.
    fields.retain(|key, _| key != "apiVersion" && key != "kind");
    // Only the run's own container gets its image from the config.
    let mut containers = template["spec"]["containers"].as_array().into_iter().flatten();
    if containers.any(|container| container["name"] != CONTAINER && container["image"].is_null()) {
        return Err(unusable(&format!(
            "a container has no image; to change the run's own container, name it `{CONTAINER}`"
        )));
    }
    Ok(Some(template))
}

/// Lays `overlay` over `base`. Objects are merged by their keys, and lists by the names of their
/// objects. An object without a name is added to its list.
fn merge(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(overlay)) if overlay.iter().all(Value::is_object) => {
            let own_count = base.len();
            for item in overlay {
                let is_namesake =
                    |it: &&mut Value| item["name"].is_string() && it["name"] == item["name"];
                match base[..own_count].iter_mut().find(is_namesake) {
                    Some(namesake) => merge(namesake, item),
                    None => base.push(item),
                }
            }
        }
        (base, overlay) => *base = overlay,
    }
}
