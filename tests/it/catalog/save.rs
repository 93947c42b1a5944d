use harness_tui::permissions::Effect;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use harness_tui::config::{Catalog, Locations, WorkspaceConfig, save};

use super::{load, user_config};
use crate::support::sandbox::Sandbox;

#[test]
fn comments_links_and_modes_survive() {
    let sandbox = Sandbox::new();
    let places = sandbox.places();
    let real = sandbox.write(
        sandbox.home().join("dotfiles/harness.toml"),
        "# Mine.\nbackend = 'openai' # for now\n\n[ui]\nbell = false\n",
    );
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir_all(&places.config).unwrap();
    symlink("../../dotfiles/harness.toml", places.user_config()).unwrap();

    save::backend(&places, "ollama", Some("qwen3")).unwrap();
    save::theme(&places, "dusk").unwrap();
    let expected = "# Mine.\nbackend = \"ollama\" # for now\n\n[ui]\nbell = false\ntheme = \"dusk\"\n\n[backends.ollama]\nmodel = \"qwen3\"\n";
    assert_eq!(sandbox.read(&real), expected);
    assert!(places.user_config().is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn rules_and_workspace_settings_are_for_this_project_alone() {
    let sandbox = Sandbox::new();
    let places = sandbox.places();
    let rule = r#"Bash(echo "a\b" 'c')"#;
    let workspace = WorkspaceConfig {
        check: Some("make".into()),
        copy: vec![".env".into()],
        ..Default::default()
    };
    let old = WorkspaceConfig { setup: Some("old".into()), ..Default::default() };
    save::workspace(&places, &WorkspaceConfig::default(), &old).unwrap();
    for _ in 0..2 {
        save::allow_rule(&places, rule).unwrap();
        save::workspace(&places, &old, &workspace).unwrap();
    }
    let config = load(&sandbox).config;
    assert_eq!(
        (config.permissions.written(Effect::Allow), config.workspace.clone()),
        (vec![rule], workspace)
    );

    let other =
        Catalog::load(Locations { project: sandbox.home(), ..places }, None).unwrap().config;
    assert_eq!((other.permissions, other.workspace), Default::default());
}

#[test]
fn inline_tables_are_edited_in_place() {
    let sandbox = Sandbox::new();
    user_config(&sandbox, "backends = { openai = { model = 'a' } }\nprojects = {}\n");
    save::backend(&sandbox.places(), "ollama", Some("b")).unwrap();
    save::allow_rule(&sandbox.places(), "Read").unwrap();
    let config = load(&sandbox).config;
    assert_eq!(
        ["openai", "ollama"].map(|name| config.backends[name].model.as_deref()),
        [Some("a"), Some("b")]
    );
    assert_eq!(config.permissions.written(Effect::Allow), ["Read"]);
}

#[test]
fn saves_at_the_same_moment_all_count() {
    let sandbox = Sandbox::new();
    let places = &sandbox.places();
    std::thread::scope(|scope| {
        for n in 0..8 {
            scope.spawn(move || save::allow_rule(places, &format!("Bash(make {n})")).unwrap());
        }
    });
    assert_eq!(load(&sandbox).config.permissions.written(Effect::Allow).len(), 8);
}

#[test]
fn a_save_neither_overwrites_a_broken_file_nor_breaks_a_good_one() {
    let sandbox = Sandbox::new();
    for (toml, backend) in [("backend = \n", "openai"), ("# Mine.\n", "defined-elsewhere")] {
        let file = user_config(&sandbox, toml);
        assert!(save::backend(&sandbox.places(), backend, None).is_err());
        assert_eq!(sandbox.read(file), toml);
    }
}

#[test]
fn a_host_is_saved_for_this_project_or_for_all() {
    let sandbox = Sandbox::new();
    let places = sandbox.places();
    save::allow_host(&places, "here.test:8443").unwrap();
    save::allow_host_everywhere(&places, "all.test").unwrap();
    assert_eq!(load(&sandbox).config.sandbox.hosts, ["all.test", "here.test:8443"]);
    let other =
        Catalog::load(Locations { project: sandbox.home(), ..places }, None).unwrap().config;
    assert_eq!(other.sandbox.hosts, ["all.test"]);
}
