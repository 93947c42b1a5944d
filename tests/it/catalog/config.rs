use std::time::Duration;

use harness_tui::config::{BackendConfig, BackendKind, Catalog, Layer};
use harness_tui::engine::Limits;
use harness_tui::permissions::Effect;

use super::{load, user_config};
use crate::support::sandbox::Sandbox;

/// `line: cause; hint` for each problem of a `--config` file.
fn problems(toml: impl AsRef<[u8]>) -> Vec<String> {
    let sandbox = Sandbox::new();
    let file = sandbox.write("mine.toml", toml);
    let found = Catalog::load(sandbox.places(), Some(&file)).err().unwrap_or_default().0;
    found
        .iter()
        .map(|problem| format!("{}: {}; {}", problem.line.unwrap(), problem.cause, problem.hint))
        .collect()
}

#[test]
fn later_layers_win_and_rules_add_up() {
    let sandbox = Sandbox::new();
    user_config(
        &sandbox,
        "[limits]\nsteps = 50\ndepth = 1\nturns = 9\n[permissions]\nallow = ['Read']\ndeny = ['Edit']",
    );
    sandbox.write(
        ".harness/config.toml",
        "[limits]\nsteps = 40\ndepth = 0\n[permissions]\ndeny = ['Write']",
    );
    let flag = sandbox.config("limits.steps = 300\npermissions.allow = 'Grep'\nui.keys = { step = 's', quit = ['q', 'x'] }");
    let config = Catalog::load(sandbox.places(), Some(&flag)).unwrap().config;
    assert_eq!(config.limits, Limits { steps: 300, depth: 0, turns: 9, ..Limits::default() });
    assert_eq!(config.permissions.written(Effect::Allow), ["Read", "Grep"]);
    assert_eq!(config.permissions.written(Effect::Deny), ["Edit", "Write"]);
    assert_eq!(config.ui.keys["step"], ["s"]);
    assert_eq!(config.ui.keys["quit"], ["q", "x"]);
    let origins = ["turns", "depth", "steps"].map(|key| &config.origins[&format!("limits.{key}")]);
    assert_eq!(
        origins.map(|origin| (origin.layer, origin.line)),
        [(Layer::User, 4), (Layer::Project, 3), (Layer::Flag, 1)]
    );
    assert_eq!((config.backend, config.budget_set), (None, false));

    user_config(&sandbox, "limits.budget_usd = 10");
    assert!(load(&sandbox).config.budget_set);
}

#[test]
fn all_problems_come_at_once() {
    let toml = r#"backend = "locl"
steps = 3
[backends.local]
kind = "openai"
modle = "x"
stall_timeout = "soon"
command = ["sh"]
[backends.mine]
kind = "comand"
[backends.bare]
model = "x"
[backends.play]
kind = "script"
[prices.x]
input = -1
[limits]
parallel = 0
budget_usd = nan
"#;
    let mut found = problems(toml);
    found.sort_by_key(|problem| problem.split(':').next().unwrap().parse::<usize>().unwrap());
    assert_eq!(
        found,
        [
            "1: unknown backend `locl`; did you mean `local`?",
            "2: unknown key `steps`; it belongs under [limits]",
            "5: unknown key `backends.local.modle`; did you mean `model`?",
            "6: bad value for `backends.local.stall_timeout`; it must be a time above zero, such as \"90s\" or \"5m\"",
            "7: `command` doesn't apply to `local`, a backend of kind `openai`; remove it, or change `kind`",
            "9: `backends.mine.kind` can't be `comand`; did you mean `command`?",
            "11: the backend `bare` has no `kind`; add `kind`: anthropic, openai, gemini, ollama, claude, codex, acp, command or script",
            "13: the backend `play` has no `script`; add the file to play: script = \"FILE\"",
            "15: bad value for `prices.x.input`; it must be a number of dollars, 0 or more, such as 2.5",
            "15: the price of `x` has no `output`; give both `input` and `output`, in US dollars a million tokens",
            "17: bad value for `limits.parallel`; it must be a whole number from 1 to 4294967295, without quotes",
            "18: bad value for `limits.budget_usd`; it must be a number of dollars, 0 or more, such as 2.5",
        ]
    );
}

#[test]
fn a_file_typed_by_hand_gets_its_cause() {
    let cases: [(&[u8], &str); 8] = [
        ("\nbackend = “openai”".as_bytes(), "curly quotes"),
        ("\nbackend\u{a0}= 'openai'".as_bytes(), "no-break space"),
        ("\npermissions.deny = ['Bash(git\u{a0}push *)']".as_bytes(), "no-break space"),
        (b"\npermissions.deny = ['Bsh(git push *)']", "did you mean `Bash`?"),
        (b"\nworkspace.check = 'caf\xe9'", "UTF-8"),
        (b"\n```toml", "Markdown fence"),
        (b"[limits]\nbackend = 'openai'", "above the first [heading]"),
        (b"[prices.gpt-4]\n1.input = 2", "in quotes"),
    ];
    for (toml, cause) in cases {
        let found = problems(toml);
        assert!(
            matches!(&found[..], [only] if only.starts_with("2: ") && only.contains(cause)),
            "{cause}: {found:?}"
        );
    }
}

#[test]
fn deep_nesting_is_refused() {
    assert_eq!(problems(format!("a = {}", "[".repeat(100_000))).len(), 1);
    assert_eq!(problems(format!("{}a = 1", "a.".repeat(100_000))).len(), 1);
}

#[test]
fn a_pasted_key_is_refused_and_not_repeated() {
    let made_up = [
        "sk-ant-api03-Secret",
        "gsk_Secret0123456789abcdefghijklmn",
        "AIzaSecret_123456789abcd_fghijklmnop",
    ];
    for key in made_up {
        for line in [
            format!("api_key_env = '{key}'"),
            format!("api_key_env = {key}"),
            format!("api_key = '{key}'"),
        ] {
            let found = problems(format!("[backends.openai]\n{line}"));
            assert!(matches!(&found[..], [only] if !only.contains("Secret")), "{found:?}");
        }
    }
    assert!(
        problems("backends.openai.api_key_env = 'AZURE_OPENAI_EAST_US_2_PRODUCTION_API_KEY'")
            .is_empty()
    );
}

#[test]
fn a_makers_key_goes_only_where_the_user_sent_it() {
    let sandbox = Sandbox::new();
    user_config(
        &sandbox,
        "[backends]
         anthropic = { model = 'm', stall_timeout = '2m' }
         fast = { kind = 'anthropic' }
         local = { kind = 'openai', base_url = 'http://127.0.0.1:1/v1' }
         gemini = { kind = 'openai', base_url = 'http://127.0.0.1:1/v1' }
         box = { kind = 'ollama', base_url = 'http://127.0.0.1:1' }",
    );
    let backends = load(&sandbox).config.backends;
    let keys = ["anthropic", "fast", "openai", "local", "gemini"]
        .map(|name| backends[name].api_key_env.as_deref());
    assert_eq!(
        keys,
        [Some("ANTHROPIC_API_KEY"), Some("ANTHROPIC_API_KEY"), Some("OPENAI_API_KEY"), None, None]
    );
    assert_eq!(backends["anthropic"].stall_timeout, Some(Duration::from_secs(120)));
    assert_eq!((backends["box"].parallel, backends["box"].context), (Some(1), Some(32768)));
}

#[test]
fn another_kind_starts_afresh_and_a_script_is_beside_its_config() {
    let sandbox = Sandbox::new();
    user_config(&sandbox, "[backends.mine]\nkind = 'openai'\napi_key_env = 'MY_KEY'\nmodel = 'm'");
    let flag =
        sandbox.write("setup/mine.toml", "[backends.mine]\nkind = 'script'\nscript = 'play.toml'");
    let backends = Catalog::load(sandbox.places(), Some(&flag)).unwrap().config.backends;
    let script = Some(sandbox.project().join("setup/play.toml"));
    assert_eq!(
        backends["mine"],
        BackendConfig {
            script,
            ..BackendConfig::ready_made(BackendKind::by_id("script").unwrap())
        }
    );
}

#[test]
fn a_projects_table_is_for_that_project_and_only_in_the_users_config() {
    let sandbox = Sandbox::new();
    let here = format!("[projects.{:?}.workspace]\ncheck = 'here'\n", sandbox.project());
    user_config(
        &sandbox,
        &format!(
            "workspace.check = 'anywhere'\n{here}[projects.'/else'.permissions]\nallow = ['Bash']"
        ),
    );
    let config = load(&sandbox).config;
    assert_eq!(
        (config.workspace.check.as_deref(), config.permissions.written(Effect::Allow).len()),
        (Some("here"), 0)
    );

    sandbox.write(".harness/config.toml", here);
    let found = Catalog::load(sandbox.places(), None).err().unwrap().0;
    assert_eq!(found[0].cause, "a project's config can't have a [projects] table");
}

#[test]
fn hosts_ports_and_variables_add_up_and_need_trust() {
    let sandbox = Sandbox::new();
    user_config(&sandbox, "[sandbox]\nhosts = 'a.test'\nports = 1\nenv = 'A'");
    let projects = "[sandbox]\nhosts = ['*.b.test:8443', '[::2]']\nports = [65535]\nenv = ['B']";
    sandbox.write(".harness/config.toml", projects);
    let catalog = load(&sandbox);
    assert_eq!(catalog.config.sandbox.hosts, ["a.test"]);
    assert_eq!(catalog.untrusted().unwrap().settings().len(), 3);

    catalog.untrusted().unwrap().accept(&sandbox.places()).unwrap();
    let config = load(&sandbox).config.sandbox;
    assert_eq!(config.hosts, ["a.test", "*.b.test:8443", "[::2]"]);
    assert_eq!((config.ports, config.env), (vec![1, 65535], vec!["A".into(), "B".into()]));
}

#[test]
fn a_bad_host_port_or_variable_says_what_is_wanted() {
    for (setting, wanted) in [
        ("hosts = ['https://a.test']", "without a scheme"),
        ("hosts = ['a.*.test']", "a host such as"),
        ("hosts = ['a.test:70000']", "a host such as"),
        ("ports = [70000]", "from 1 to 65535"),
        ("ports = ['80']", "without quotes"),
        ("env = ['A=b']", "the name of one variable"),
    ] {
        let found = problems(format!("[sandbox]\n{setting}"));
        assert!(matches!(&found[..], [only] if only.contains(wanted)), "{setting}: {found:?}");
    }
}

#[test]
fn an_omission_is_listed_once() {
    let sandbox = Sandbox::new();
    sandbox.write("CLAUDE.md", "See @docs/a.md and @docs/b.md and again @docs/a.md first.\n");
    let omissions = load(&sandbox).omissions();
    let subjects: Vec<_> = omissions.iter().map(|omission| omission.what.as_str()).collect();
    assert_eq!(subjects, ["The import `@docs/a.md`", "The import `@docs/b.md`"]);
}

#[test]
fn a_catalog_of_a_copy_reloads_the_config_file_of_the_project_itself() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("extra.toml", "[workspace]\ncheck = 'original'");
    let copy = sandbox.home().join("copy");
    sandbox.write(copy.join("extra.toml"), "[workspace]\ncheck = 'copied'");
    let of_copy = Catalog::load(sandbox.places(), Some(&file)).unwrap().read_from_copy(&copy);
    assert_eq!(of_copy.config.workspace.check.as_deref(), Some("copied"));
    assert_eq!(of_copy.reload().unwrap().config.workspace.check.as_deref(), Some("original"));
}
