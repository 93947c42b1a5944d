//! A loop's keys and channels, on a real Redis server.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use ::redis::{self, Commands as _, Connection};
use harness_tui::store::PublicKey;
use tempfile::TempDir;

use super::consensus::{configure, iteration, rig, run, votes};
use super::*;
use crate::support::model::Gate;
use crate::support::until;

const PASSWORD: &str = "open-sesame-42";

/// It takes a password, stores nothing on disk, and has TLS on a second port.
struct Server {
    folder: TempDir,
    ports: [u16; 2],
    process: Option<Child>,
}

impl Server {
    fn new() -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        let folder = TempDir::new().unwrap();
        let made = Command::new("openssl")
            .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(' '))
            .args("-keyout key.pem -out cert.pem -subj /CN=test -days 1".split(' '))
            .args(["-addext", "subjectAltName=IP:127.0.0.1"])
            .args(["-addext", "basicConstraints=critical,CA:FALSE"])
            .current_dir(&folder)
            .output();
        assert!(made.expect("these tests need openssl").status.success());
        Self { folder, ports, process: None }
    }

    fn start(&mut self) -> Connection {
        let [port, tls] = self.ports;
        let options = format!(
            "--bind 127.0.0.1 --port {port} --requirepass {PASSWORD} --appendonly no --tls-port {tls} \
             --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
        );
        let mut command = Command::new("redis-server");
        command.args(options.split(' ')).current_dir(&self.folder).stdout(Stdio::null());
        self.process = Some(command.spawn().expect("these tests need redis-server"));
        until(|| self.connect().is_ok());
        self.connect().unwrap()
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = (process.kill(), process.wait());
        }
    }

    fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.ports[0])
    }

    fn connect(&self) -> redis::RedisResult<Connection> {
        redis::Client::open(self.url())?.get_connection()
    }

    /// Each message, as it was sent.
    fn subscribe(&self) -> mpsc::Receiver<String> {
        let (mut connection, (sender, heard)) = (self.connect().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut channels = connection.as_pubsub();
            channels.psubscribe("cfn:phase-*").unwrap();
            sender.send(String::new()).unwrap();
            while let Ok(message) = channels.get_message() {
                let json: String = message.get_payload().unwrap();
                assert!(json.contains(message.get_channel_name()));
                let _ = sender.send(json);
            }
        });
        heard.recv().unwrap();
        heard
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn use_redis(rig: &Rig, url: &str) {
    configure(rig, &format!("[redis]\nurl = \"{url}\"\n[modes.mvp]\niterations = 2\n"));
}

fn phase(rig: &Rig) -> String {
    format!("{}-1", rig.exits(0, &["show", "--json"]).json()["run"].as_str().unwrap())
}

/// The counter, and the hash's iteration, mode and status.
fn keys(redis: &mut Connection, phase: &str) -> String {
    let counter: Option<String> = redis.get(format!("cfn:phase-{phase}:loop3:iteration")).unwrap();
    let fields = ["iteration", "mode", "status"];
    let fields: Vec<Option<String>> =
        redis.hmget(format!("cfn:coordination:{phase}"), &fields).unwrap();
    std::iter::once(counter).chain(fields).flatten().collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs Redis, which .ci/run installs"]
fn all_five_channels_carry_signed_figures_and_nobodys_words() {
    let rig = rig(|name, _| votes(0.5, &["A private remark"]).filter(|_| name == "cfn-tester"));
    let mut server = Server::new();
    let mut redis = server.start();
    let heard = server.subscribe();
    use_redis(&rig, &server.url());
    run(&rig, 3, &["--mode", "mvp"]);
    let phase = phase(&rig);
    assert_eq!(keys(&mut redis, &phase), "2 2 mvp escalated");
    let start: i64 = redis.hget(format!("cfn:coordination:{phase}"), "startTimestamp").unwrap();
    assert!((0..600_000).contains(&(jiff::Timestamp::now().as_millisecond() - start)));
    rig.exits(0, &["answer", "1", "override"]);
    rig.exits(0, &["resume"]);

    let key: PublicKey = rig.exits(0, &["verify", "--public-key"]).stdout.trim().parse().unwrap();
    let mut story = Vec::new();
    while story.last().is_none_or(|last| last != "coordination 2 completed") {
        let text = heard.recv_timeout(Duration::from_secs(60)).unwrap();
        let (signed, signature) = text.rsplit_once(",\"signature\":\"").unwrap();
        let signature = hex::decode(signature.trim_end_matches("\"}")).unwrap();
        assert!(key.verifies(format!("{signed}}}").as_bytes(), &signature));
        assert!(!["private", "Ship it", TASK].iter().any(|words| text.contains(words)), "{text}");
        let message: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(message["mode"], "mvp");
        let topic =
            message["channel"].as_str().unwrap().split_once(&format!("{phase}:")).unwrap().1;
        let what = message["decision"].as_str().or(message["status"].as_str()).unwrap();
        story.push(format!("{topic} {} {what}", message["iteration"]));
    }
    assert_eq!(
        story.join(", "),
        "loop3:iteration 1 running, coordination 1 running, decision 1 iterate, relaunch 1 iterate, \
         loop3:iteration 2 running, coordination 2 running, decision 2 escalate, escalate 2 escalate, \
         coordination 2 escalated, decision 2 proceed, coordination 2 completed"
    );
}

#[test]
#[ignore = "needs Redis, which .ci/run installs"]
fn the_run_goes_on_without_the_server_and_the_keys_are_right_once_it_is_back() {
    let gates = [Gate::default(), Gate::default()];
    let held = gates.clone();
    let rig = rig(move |name, request| match (name, iteration(request)) {
        ("cfn-tester", 1) => Some(votes(0.5, &[])?.and_wait(&held[0])),
        ("cfn-tester", _) => Some(votes(1.0, &[])?.and_wait(&held[1])),
        _ => None,
    });
    let mut server = Server::new();
    let mut redis = server.start();
    use_redis(&rig, &server.url());
    std::thread::scope(|scope| {
        let running = scope.spawn(|| run(&rig, 0, &["--mode", "mvp"]));
        until(|| rig.turns("cfn-tester").len() == 1);
        let phase = phase(&rig);
        until(|| keys(&mut redis, &phase) == "1 1 mvp running");

        server.stop();
        gates[0].open();
        until(|| rig.turns("cfn-tester").len() == 2);
        let mut redis = server.start();
        until(|| keys(&mut redis, &phase) == "2 2 mvp running");

        server.stop();
        gates[1].open();
        let ran = running.join().unwrap();
        says(&ran.stderr, &["can't use Redis at 127.0.0.1"]);
        assert!(!ran.stderr.contains(PASSWORD));

        let mut redis = server.start();
        run(&rig, 0, &["--mode", "mvp"]);
        assert_eq!(keys(&mut redis, &phase), "2 2 mvp completed");
    });
}

#[test]
#[ignore = "needs Redis and OpenSSL, which .ci/run installs"]
fn tls_needs_a_trusted_certificate_and_an_agent_cant_leak_the_password() {
    let mut rig = rig(|name, request| {
        let is_done = name == "developer" && !request.tool_results().is_empty();
        is_done.then(|| Answer::text(format!("I found {PASSWORD}")))
    });
    let mut server = Server::new();
    let mut redis = server.start();
    use_redis(&rig, &format!("rediss://:{PASSWORD}@127.0.0.1:{}", server.ports[1]));
    says(&run(&rig, 0, &["--mode", "mvp"]).stdout, &["I found [redacted]"]);
    assert_eq!(keys(&mut redis, &phase(&rig)), "");

    rig.sandbox.env("SSL_CERT_FILE", server.folder.path().join("cert.pem").to_str().unwrap());
    run(&rig, 0, &["--mode", "mvp"]);
    assert_eq!(keys(&mut redis, &phase(&rig)), "1 1 mvp completed");
}
