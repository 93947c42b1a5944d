//! Config, agents, skills and teams, from real files.

use crate::support::sandbox::Sandbox;

#[test]
fn init_writes_a_config_once() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(["init"]).code, 0);
    assert!(sandbox.places().project_config().exists());
    sandbox.write(".harness/config.toml", "# mine\n");
    assert_eq!(sandbox.run(["init"]).code, 0);
    assert_eq!(sandbox.read(".harness/config.toml"), "# mine\n");
}

#[test]
fn a_bad_config_gets_its_line_and_no_backtrace() {
    let mut sandbox = Sandbox::new();
    assert!(sandbox.run(["agents", "--json"]).json().is_array());
    let file = sandbox.config("[limits]\nstps = 3\n");
    let ran = sandbox.env("RUST_BACKTRACE", "1").run(["agents"]);
    let expected = format!(
        "error: {}:2: unknown key `limits.stps`\n  hint: did you mean `steps`?\n",
        file.display()
    );
    assert_eq!((ran.code, ran.stderr), (2, expected));
}
