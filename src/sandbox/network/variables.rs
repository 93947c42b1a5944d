//! The environment variables that send a command's programs through the proxy.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::{env, fs};

use super::UserEnvironment;
use crate::environment::Variable;

/// The value of `NO_PROXY`: the usual spellings of the command's own loopback, which it must reach
/// directly. Through the proxy, they would lead to the loopback of the user's machine.
///
/// A server that listens on all interfaces announces `0.0.0.0` or `::`. `127.0.0.1` is listed
/// beside its range because some programs don't understand ranges. The IPv6 addresses have no
/// brackets, because Python's httpx can't create any client if an entry has them.
const DIRECT_HOSTS: &str = "localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1,::";

/// The variables that take the proxy's URL. Those of single programs are needed because a proxy in
/// the program's config file would beat the general ones.
const PROXY: [&str; 12] = [
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "PIP_PROXY",
    "CARGO_HTTP_PROXY",
];

const NO_PROXY: [&str; 3] = ["NO_PROXY", "no_proxy", "npm_config_noproxy"];

/// The variables through which Maven and Gradle get the proxy. Java ignores the general variables,
/// and `JAVA_TOOL_OPTIONS` would make every JVM print a notice.
const JAVA_OPTIONS: [&str; 2] = ["MAVEN_OPTS", "GRADLE_OPTS"];

/// The variables that send programs through a proxy on `127.0.0.1:port`.
///
/// The list also unsets this process's other proxy variables, which may hold credentials. A
/// variable that adds to the user's own value, such as Java's options, starts from the value that
/// it has after `earlier_changes`.
pub fn proxy_variables(port: u16, earlier_changes: &[Variable]) -> Vec<Variable> {
    let mut user_env = UserEnvironment::current();
    for (name, value) in earlier_changes.iter().filter(|(name, _)| !is_proxy_setting(name)) {
        match value {
            Some(value) => user_env.variables.insert(name.clone(), value.clone()),
            None => user_env.variables.remove(name),
        };
    }
    let mut variables = for_url(&format!("http://127.0.0.1:{port}"), &user_env);
    variables.extend(JAVA_OPTIONS.map(|name| {
        (name.to_owned(), Some(java_options(user_env.variable(name).unwrap_or_default(), port)))
    }));
    static NODE_VERSION: OnceLock<Option<u32>> = OnceLock::new();
    // These versions of Node warn at every start that their proxy support is experimental. The
    // option that stops this is only for them, because some older versions refuse to start with it.
    if matches!(NODE_VERSION.get_or_init(|| node_major_version(&user_env)), Some(22..=24)) {
        let user_options = user_env.variable("NODE_OPTIONS").unwrap_or_default();
        let options = format!("{user_options} --disable-warning=UNDICI-EHPA");
        variables.push(("NODE_OPTIONS".into(), Some(options.trim().into())));
    }
    variables
}

/// Returns the variables for the programs that take a proxy as a URL, and removes the inherited
/// ones.
pub(super) fn for_url(url: &str, user_env: &UserEnvironment) -> Vec<Variable> {
    let inherited = user_env.variables.keys().filter(|name| is_proxy_setting(name));
    let mut variables: BTreeMap<String, Option<String>> =
        inherited.map(|name| (name.clone(), None)).collect();
    let mut set = |name: &str, value: &str| {
        variables.insert(name.into(), Some(value.into()));
    };
    for name in PROXY {
        set(name, url);
    }
    for name in NO_PROXY {
        set(name, DIRECT_HOSTS);
    }
    set("NODE_USE_ENV_PROXY", "1");
    // `GIT_CONFIG_COUNT` is left to the user, and to test suites that set it.
    set("GIT_CONFIG_PARAMETERS", &format!("'http.proxy={url}'"));
    variables.into_iter().collect()
}

/// Whether a variable configures a proxy. `GOPROXY` and its like name a registry, and don't match.
fn is_proxy_setting(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with("_proxy") || name.ends_with("_noproxy")
}

/// Returns the user's JVM options without those about proxies, followed by the options for
/// our proxy.
fn java_options(user_options: &str, port: u16) -> String {
    let is_about_proxies = |option: &str| {
        let name = option.split('=').next().unwrap_or_default();
        name.starts_with("-D") && name.to_ascii_lowercase().contains("proxy")
    };
    let user_options =
        user_options.split(' ').filter(|option| !option.is_empty() && !is_about_proxies(option));
    let mut options: Vec<String> = user_options.map(str::to_owned).collect();
    for scheme in ["http", "https"] {
        options.push(format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
    }
    // Since version 3.9, Maven reads the properties above only with this one.
    options.push("-Daether.connector.http.useSystemProperties=true".into());
    options.join(" ")
}

/// Reads the version from the headers that are installed beside Node, so that nothing has to run.
/// A version manager's shim has none, and may start another version in each folder.
fn node_major_version(user_env: &UserEnvironment) -> Option<u32> {
    let mut programs =
        env::split_paths(user_env.variable("PATH")?).map(|folder| folder.join("node"));
    let program = programs.find(|program| program.is_file())?.canonicalize().ok()?;
    let header = program.parent()?.with_file_name("include/node/node_version.h");
    if !header.is_file() {
        return None;
    }
    let text = fs::read_to_string(header).ok()?;
    text.lines().find_map(|line| line.strip_prefix("#define NODE_MAJOR_VERSION ")?.parse().ok())
}
