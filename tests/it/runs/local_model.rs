//! Runs against llama.cpp's server. Its model is too small to plan, so only the protocol is judged.

use std::io::{BufRead as _, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

const FOLDER: &str = "HARNESS_LOCAL_MODEL";

struct Server(Child);

impl Server {
    fn start(folder: &Path, home: &Path, port: u16) -> Self {
        let mut command = Command::new(folder.join("llama/bin/llama-server"));
        command.env_clear().env("HOME", home).current_dir(folder);
        command.args("-m smollm2.gguf --alias smollm2 --chat-template-file tools.jinja".split(' '));
        command.args("--host 127.0.0.1 -c 8192 -np 1 -t 1 --offline --temp 0 -n 64".split(' '));
        command.arg("--port").arg(port.to_string()).stdout(Stdio::null()).stderr(Stdio::piped());
        let child = command.spawn();
        let mut server =
            Self(child.expect("llama-server, as tests/local-model/setup.sh installs it"));
        let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let ready = log
            .by_ref()
            .inspect(|line| println!("{line}"))
            .any(|line| line.contains("listening on"));
        assert!(ready, "the server ended before it listened");
        std::thread::spawn(move || log.count());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs HARNESS_LOCAL_MODEL, a folder that tests/local-model/setup.sh has filled"]
fn a_run_completes_over_both_of_its_endpoints() {
    let folder = std::env::var_os(FOLDER).map(PathBuf::from);
    let folder = folder
        .unwrap_or_else(|| panic!("run tests/local-model/setup.sh DIR, and set {FOLDER} to DIR"));
    let sandbox = Sandbox::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let _server = Server::start(&folder.canonicalize().unwrap(), &sandbox.home(), port);

    sandbox.write(
        ".harness/agents/greeter.md",
        "---\nname: greeter\ndescription: Greets\ntools: []\n---\nAnswer in one short sentence.\n",
    );
    sandbox.write("team.toml", "[[stage]]\nagent = \"greeter\"\n");
    for kind in ["openai", "anthropic"] {
        sandbox.config(&format!(
            "backend = \"local\"\n[backends.local]\nkind = \"{kind}\"\n\
             base_url = \"http://127.0.0.1:{port}\"\nmodel = \"smollm2\"\ncontext = 8192\n"
        ));
        let ran = sandbox.run(["run", "What is the capital of France?", "--team", "team.toml"]);
        println!("{kind}: {}{}", ran.stderr, ran.stdout);
        assert_eq!(ran.code, 0);
        let run = sandbox.run(["show", "--json"]).json();
        let tokens = |kind: &str| run["tokens"][kind].as_u64().unwrap();
        assert_eq!(column(&run["steps"], "status"), json!(["completed"]));
        assert!(tokens("input") + tokens("cache_read") > 100 && tokens("output") > 0, "{run:#}");
        assert!(!ran.stdout.trim().is_empty() && run["cost_usd"].is_null(), "{run:#}");
    }
}
