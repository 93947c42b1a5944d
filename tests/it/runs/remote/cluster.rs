//! Runs on a real Kubernetes cluster, which `tests/kubernetes/up.sh` starts. The product acts as a
//! user who has only the role in `deploy/`.

use std::process::Command;

use super::*;
use crate::support::terminal::{ESC, Terminal};

/// A project whose host `box` is the cluster. Its pods get the model's address from a Secret.
struct Cluster {
    user: Stage,
    gate: Gate,
    secret: String,
}

/// Runs kubectl as the cluster's administrator.
#[track_caller]
fn kubectl(args: &str) -> String {
    let ran = Ran::from(Command::new("kubectl").args(args.split(' ')).output().unwrap());
    assert_eq!(ran.code, 0, "{args}: {ran:?}");
    ran.stdout
}

fn resources(kinds: &str, run: &str) -> String {
    kubectl(&format!("get {kinds} --selector=harness-tui/run={run} --output=name"))
}

impl Cluster {
    fn new() -> Self {
        let config =
            std::env::var("HARNESS_TEST_KUBECONFIG").expect("run this in tests/kubernetes/up.sh");
        let (mut sandbox, gate) = (Sandbox::new(), Gate::default());
        sandbox.env("KUBECONFIG", &config).env("PATH", &std::env::var("PATH").unwrap());
        let model = obedient_model(&gate);
        let secret = format!("keys-{}", model.url().rsplit(':').next().unwrap());
        kubectl(&format!(
            "create secret generic {secret} --from-literal=ANTHROPIC_API_KEY=dummy-key-of-the-pod \
             --from-literal=ANTHROPIC_BASE_URL={}",
            model.url()
        ));
        // A pod of this cluster reaches the model only through the node's network.
        let template = "spec:\n  hostNetwork: true\n  containers:\n  - name: run\n    imagePullPolicy: Never\n";
        sandbox.write(sandbox.config_file().with_file_name("pod.yaml"), template);
        let cluster = Self { user: Stage { sandbox, model }, gate, secret };
        cluster.configure(&[], "");
        make_repository(&cluster.user);
        cluster
    }

    fn configure(&self, changes: &[(&str, &str)], more: &str) {
        let usual = [
            ("context", "test"),
            ("namespace", "default"),
            ("image", "localhost/harness:test"),
            ("secret", &self.secret),
            ("template", "pod.yaml"),
            ("cpu", "10m"),
            ("memory", "64Mi"),
            ("storage", "1Gi"),
        ];
        let keys = std::collections::BTreeMap::from_iter(usual.iter().chain(changes).copied());
        let keys: String = keys.iter().map(|(key, value)| format!("{key} = '{value}'\n")).collect();
        self.user
            .sandbox
            .config(&format!("backend = 'anthropic'\n[hosts.box.kubernetes]\n{keys}{more}"));
    }
}

#[test]
#[ignore = "needs a cluster; .ci/run runs it"]
fn a_parked_run_frees_its_pod_and_gc_frees_its_volume() {
    let cluster = Cluster::new();
    cluster.configure(&[], "[permissions]\nask = ['Bash']\n[limits]\npermission_wait = '1s'\n");
    let user = &cluster.user;
    let task = "DO[bash (id -u; env; ls /var/run/secrets) > pod.txt 2>&1; true]";
    let id = user.run_on_box(0, task, &["--detach"]).stdout.trim().to_owned();
    user.wait_for_status(&id, "waiting");
    until(|| resources("jobs,pods", &id).is_empty());
    user.exits(0, &["gc"]);

    user.exits(0, &["answer", &user.ask(), "allow"]);
    user.exits(0, &["resume", "--detach"]);
    user.wait_for_status(&id, "completed");
    until(|| resources("jobs,pods", &id).is_empty());
    user.exits(0, &["verify"]);
    user.exits(0, &["apply"]);
    let seen = user.sandbox.read("pod.txt");
    assert!(
        seen.starts_with("1000\n") && seen.contains("No such file") && !seen.contains("dummy-key"),
        "{seen}"
    );

    let role = format!("{}/deploy/role.yaml", env!("CARGO_MANIFEST_DIR"));
    kubectl("create namespace other");
    kubectl(&format!("apply --namespace=other --filename={role}"));
    kubectl(
        "create rolebinding all --namespace=other --role=harness-tui --group=system:authenticated",
    );
    cluster.configure(&[("namespace", "other")], "");
    until(|| {
        user.exits(1, &["gc", "--days", "0"]).stderr.contains("it started in the namespace default")
    });

    cluster.configure(&[], "");
    assert!(!resources("pvc", &id).is_empty());
    says(&user.exits(0, &["gc", "--days", "0"]).stdout, &["Freed what hosts kept of 1 run"]);
    until(|| resources("pvc", &id).is_empty());
}

#[test]
#[ignore = "needs a cluster; .ci/run runs it"]
fn a_pod_that_is_deleted_in_mid_step_is_replaced_while_this_machine_is_off() {
    let Cluster { user, gate, .. } = &Cluster::new();
    let stages = "[[stage]]\nagent = 'developer'\nprompt = 'DO[write one.txt]'\n\
                  [[stage]]\nagent = 'backend'\nprompt = 'DO[wait two.txt]'\n";
    user.sandbox.write(user.sandbox.places().config.join("teams/two.toml"), stages);
    let id = user
        .exits(0, &["run", "Go", "--team", "two", "--on", "box", "--detach"])
        .stdout
        .trim()
        .to_owned();
    user.model
        .wait_for(|request| agent(request) == "backend" && !request.tool_results().is_empty());
    user.kill_mirrors();

    let calls = user.model.requests().len();
    kubectl(&format!("delete {}", resources("pods", &id).trim()));
    gate.open();
    until(|| user.model.requests().len() > calls);
    until(|| resources("jobs,pods", &id).is_empty());

    user.wait_for_status(&id, "completed");
    assert_eq!(user.model.requests().iter().filter(|it| agent(it) == "developer").count(), 2);
    assert_eq!(user.event_kinds(&id).iter().filter(|kind| *kind == "run_stopped").count(), 1);
    says(&user.exits(0, &["diff", "--stat"]).stdout, &["one.txt", "two.txt"]);
    user.exits(0, &["verify"]);
}

#[test]
#[ignore = "needs a cluster; .ci/run runs it"]
fn a_pod_that_cannot_start_says_why_and_leaves_nothing() {
    let cluster = Cluster::new();
    let user = &cluster.user;
    says(&user.exits(0, &["doctor", "box"]).stdout, &["host box: ready", "anthropic", "Sandbox: "]);
    for (change, cause) in [
        (("image", "localhost/absent:1"), "check `kubernetes.image`"),
        (("secret", "absent"), "secret \"absent\" not found"),
        (("cpu", "1000"), "Insufficient cpu"),
        (("namespace", "kube-system"), "forbidden"),
    ] {
        let patience = if change.0 == "cpu" { "5s" } else { "50s" };
        cluster.configure(&[change, ("start_timeout", patience)], "");
        let summary = if change.0 == "namespace" { "can't reach" } else { "can't get a pod on" };
        says(&user.run_on_box(1, "Go", &[]).stderr, &[summary, cause]);
    }
    cluster.configure(&[], "");
    assert_eq!(user.exits(0, &["runs", "--json"]).json(), json!([]));
    assert!(user.sandbox.layout().remote_runs().is_empty());
}

#[test]
#[ignore = "needs a cluster; .ci/run runs it"]
fn the_app_says_why_a_run_waits_for_its_pod_and_can_give_it_up() {
    const F4: &str = "\x1bOS";
    let cluster = Cluster::new();
    cluster.configure(&[("cpu", "1000")], "");
    let user = &cluster.user;
    let mut app = Terminal::start(&user.sandbox.command([""; 0]), (80, 24));
    app.see("New task").press("\x14").see("Options for this task").press("Host\r");
    app.see("Host for this task").press("box\r").see("On box");
    app.press("Go\x13")
        .see("Insufficient cpu")
        .see("esc cancel")
        .press(ESC)
        .see("the start was cancelled");
    until(|| user.sandbox.layout().remote_runs().is_empty());

    app.press("\r").see("A run is waiting for box").see("Insufficient cpu");
    app.see("f4 cancel the start").press(F4).see_no("A run is waiting");
    until(|| user.sandbox.layout().remote_runs().is_empty());

    // A start that fails keeps the app open, so that the task isn't lost without a word.
    app.see_no("cancel the start").press("\r").see("A run is waiting for box");
    app.press("\x03")
        .confirm("Quit?", "d")
        .see("Quitting after this")
        .press(F4)
        .see("didn't start");

    app.see_no("cancel the start").press("\r").see("A run is waiting for box");
    app.press("\x03").see("1 run about to start").confirm("Quit?", "y");
    app.exit();
    until(|| user.sandbox.layout().remote_runs().is_empty());
}

#[test]
#[ignore = "needs a cluster; .ci/run runs it"]
fn ten_runs_at_once() {
    Cluster::new().user.run_ten_at_once();
}

#[test]
fn validate_reads_the_pod_template() {
    let sandbox = Sandbox::new();
    sandbox.config(
        "[hosts.box.kubernetes]\ncontext = 'a'\nnamespace = 'b'\nimage = 'c'\ntemplate = 'pod.yaml'\n",
    );
    says(&sandbox.exits(2, &["validate"]).stderr, &["hosts.box", "pod.yaml", "No such file"]);
    let template = sandbox.config_file().with_file_name("pod.yaml");
    sandbox.write(&template, "spec:\n  containers: [\n");
    says(&sandbox.exits(2, &["validate"]).stderr, &["pod.yaml", "line 2"]);
    sandbox.write(&template, "spec:\n  containers:\n  - name: agent\n");
    says(&sandbox.exits(2, &["validate"]).stderr, &["name it `run`"]);
    sandbox.write(&template, "spec:\n  hostNetwork: true\n");
    sandbox.exits(0, &["validate"]);
}
