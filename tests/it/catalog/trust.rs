use harness_tui::config::{Catalog, Locations};
use harness_tui::engine::Limits;

use super::{agent_file, load, user_config};
use crate::support::sandbox::Sandbox;
use harness_tui::permissions::Effect;

const CONFIG: &str = ".harness/config.toml";

#[test]
fn each_risky_setting_has_no_effect_until_it_is_trusted() {
    let risky = [
        "backend = \"openai\"",
        "backends.openai.base_url = \"http://127.0.0.1:1\"",
        "backends.x.command = [\"sh\"]\nbackends.x.kind = \"command\"",
        "prices.m.input = 0\nprices.m.output = 0",
        "limits.depth = 3",
        "limits.steps = 21",
        "limits.parallel = 5",
        "limits.turns = 101",
        "limits.budget_usd = 10.5",
        "limits.permission_wait = \"11m\"",
        "permissions.allow = [\"Bash\"]",
        "workspace.check = \"x\"",
        "workspace.setup = \"x\"",
        "workspace.teardown = \"x\"",
        "workspace.copy = [\".env\"]",
        "sandbox.enabled = false",
        "sandbox.write = [\"~/\"]",
        "sandbox.read = [\"~/.ssh\"]",
        "ui.keys.allow = [\"j\"]",
    ];
    for toml in risky {
        let sandbox = Sandbox::new();
        user_config(&sandbox, "limits.steps = 20");
        let without = load(&sandbox).config;
        sandbox.write(CONFIG, toml);
        let catalog = load(&sandbox);
        assert_eq!(catalog.config, without, "{toml}");
        let untrusted = catalog.untrusted().unwrap();
        assert_eq!(untrusted.settings().join("\n"), toml);

        untrusted.accept(&sandbox.places()).unwrap();
        let catalog = load(&sandbox);
        assert!(catalog.untrusted().is_none());
        assert_ne!(catalog.config, without, "{toml}");
    }
}

#[test]
fn restrictions_need_no_trust() {
    let sandbox = Sandbox::new();
    sandbox.write(CONFIG, "limits = { steps = 5, depth = 2 }\npermissions = { deny = ['Bash'], allow = [] }\nui.bell = false\nsandbox = { enabled = true, hide = '~/x' }");
    let catalog = load(&sandbox);
    assert!(catalog.untrusted().is_none());
    assert_eq!(catalog.config.limits, Limits { steps: 5, ..Limits::default() });
    assert_eq!(catalog.config.permissions.written(Effect::Deny), ["Bash"]);
}

#[test]
fn trust_covers_these_settings_of_this_project() {
    let sandbox = Sandbox::new();
    sandbox.write(CONFIG, "workspace.check = 'make'");
    let refused = sandbox.run(["trust"]);
    assert!(refused.code == 2 && refused.stderr.contains("trust --yes"), "{refused:?}");
    assert!(load(&sandbox).untrusted().is_some());

    let ran = sandbox.run(["trust", "--yes"]);
    assert!(ran.code == 0 && ran.stdout.contains("workspace.check = \"make\""), "{ran:?}");
    sandbox.write(CONFIG, "# Laid out anew.\nlimits.steps = 5\n[workspace]\ncheck = \"make\"");
    assert!(load(&sandbox).untrusted().is_none());

    sandbox.write(format!("copy/{CONFIG}"), "workspace.check = 'make'");
    let copy = Locations { project: sandbox.project().join("copy"), ..sandbox.places() };
    assert!(!Catalog::load(copy, None).unwrap().untrusted().unwrap().changed);

    sandbox.write(CONFIG, "workspace.check = 'make all'");
    assert!(load(&sandbox).untrusted().unwrap().changed);
}

#[test]
fn a_setting_cannot_hide_from_the_reader() {
    let sandbox = Sandbox::new();
    sandbox.write(CONFIG, r#"workspace.check = "touch x\r\u001b[2K\nmake""#);
    assert_eq!(
        load(&sandbox).untrusted().unwrap().to_string(),
        r#"  workspace.check = "touch x\r\u{1b}[2K\nmake""#
    );
}

#[test]
fn a_file_named_on_the_command_line_is_the_users_own() {
    let sandbox = Sandbox::new();
    let file = sandbox.write(CONFIG, "permissions.allow = ['Bash']");
    let catalog = Catalog::load(sandbox.places(), Some(&file)).unwrap();
    assert!(catalog.untrusted().is_none());
    assert_eq!(catalog.config.permissions.written(Effect::Allow), ["Bash"]);
}

#[test]
fn a_backend_that_waits_for_trust_can_be_named_but_not_used() {
    let sandbox = Sandbox::new();
    sandbox.write(CONFIG, "backends.x = { kind = 'command', command = ['sh'] }");
    let catalog = Catalog::load(sandbox.places(), Some(&sandbox.config("backend = 'x'"))).unwrap();
    assert_eq!(catalog.config.backend, None);
    assert!(catalog.untrusted().is_some() && !catalog.config.backends.contains_key("x"));
}

#[test]
fn only_the_projects_own_agents_need_trust_for_their_backend() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let own = sandbox.places().config;
    for (folder, name) in [
        (".harness".into(), "a"),
        (".claude".into(), "a"),
        (".claude".into(), "b"),
        (home.join(".claude"), "c"),
        (own, "d"),
    ] {
        sandbox
            .write(folder.join(format!("agents/{name}.md")), agent_file(name, "backend: openai"));
    }
    let waiting = ["a", "a", "b"].map(|name| format!("agents.{name}.backend = \"openai\""));
    assert_eq!(load(&sandbox).untrusted().unwrap().settings(), waiting);
}
