//! Takes secrets out of a command's variables, and out of the settings files that it may read.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::environment::Variable;

/// The variables from which `gh` takes a login.
pub const GITHUB_TOKEN_VARIABLES: [&str; 4] =
    ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

/// A variable holds a secret if a word of its name is one of these.
const SECRET_WORDS: &[&str] = &[
    "AUTH",
    "COOKIE",
    "CREDENTIALS",
    "DSN",
    "HEADERS",
    "JWT",
    "PASS",
    "PAT",
    "PWD",
    "SECRETS",
    "WEBHOOK",
];
/// A variable also holds a secret if a word of its name ends in one of these, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] = &["KEY", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];
/// With one of these words in its name, a variable's long random value is only a checksum.
const CHECKSUM_WORDS: &[&str] = &["COMMIT", "HASH", "REV", "REVISION", "SHA", "SHA256"];
/// A run of this many letters and digits, with both among them, is taken for a generated secret.
const SHORTEST_RANDOM: usize = 20;

/// Returns the changes that remove the secrets from these variables. A URL is kept, without its
/// user and password.
pub(super) fn remove_from_variables(
    variables: impl Iterator<Item = (String, String)>,
) -> Vec<Variable> {
    let change = |(name, value): (String, String)| {
        let without_login = without_logins(&value);
        if is_secret(&name, &without_login) {
            Some((name, None))
        } else {
            (without_login != value).then_some((name, Some(without_login)))
        }
    };
    variables.filter_map(change).collect()
}

fn is_secret(name: &str, value: &str) -> bool {
    if name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let names_secret = words.iter().any(|word| {
        SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    });
    let holds_paths = value.starts_with('/') || value.contains(" /") || value.contains("-L/");
    let is_random = value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random);
    // A list of options, such as `MAVEN_OPTS`, can set a password too.
    let sets_secret = ["password=", "token=", "secret="]
        .iter()
        .any(|setting| value.to_lowercase().contains(setting));
    names_secret
        || sets_secret
        || (is_random && !holds_paths && !words.iter().any(|word| CHECKSUM_WORDS.contains(word)))
}

/// A settings file without its logins. It works on the text, so that one function serves the INI,
/// TOML, YAML and XML files of all package managers, and whatever else they say stays as it is.
pub(super) fn remove_from_settings(text: &str) -> String {
    static MAVEN_LOGINS: LazyLock<Regex> =
        LazyLock::new(|| compile(r"(?s)<servers>.*?</servers>|<proxies>.*?</proxies>"));
    static SECRET_SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let name =
            r"token|passw(?:or)?d|passphrase|secret|_auth|authident|extraheader|(?:\b|_|api)key";
        compile(&format!(r#"(?i-u:(?:{name})["']?)(?:[ \t]*[=:][ \t]*|[ \t]+")"#))
    });
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| compile(r#"^(?:"[^"]*"|'[^']*')"#));
    static WORD: LazyLock<Regex> = LazyLock::new(|| compile(r"/?[A-Za-z0-9]+"));

    let mut clean = String::new();
    for line in without_logins(&MAVEN_LOGINS.replace_all(text, "")).lines() {
        let mut rest = line;
        while let Some(setting) = SECRET_SETTING.find(rest) {
            // If the match ends with the value's opening quote, that quote belongs to the value.
            let value_start =
                if setting.as_str().ends_with('"') { setting.end() - 1 } else { setting.end() };
            clean += &format!("{}\"\"", &rest[..value_start]);
            let value = &rest[value_start..];
            rest = QUOTED.find(value).map_or("", |quoted| &value[quoted.end()..]);
        }
        // A hash in a file's path is no secret, but one in an address may be.
        let has_address = rest.contains("://");
        clean += &WORD.replace_all(rest, |word: &Captures<'_>| {
            let is_kept = !is_random(word[0].trim_start_matches('/'))
                || (word[0].starts_with('/') && !has_address);
            if is_kept { word[0].to_owned() } else { String::new() }
        });
        clean.push('\n');
    }
    clean
}

/// The text with the user and password taken out of each address. `ssh://git@host` has no secret.
fn without_logins(text: &str) -> String {
    static LOGIN: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"(https?://)[^\s/"']+@|(://)[^\s/"':]*:[^\s/"']+@"#));
    if text.contains('@') { LOGIN.replace_all(text, "$1$2").into_owned() } else { text.to_owned() }
}

fn is_random(run: &str) -> bool {
    run.len() >= SHORTEST_RANDOM
        && run.contains(|c: char| c.is_ascii_digit())
        && run.contains(|c: char| c.is_ascii_alphabetic())
}

pub(super) fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant, and a test compiles it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secret_variables_are_changed() {
        let variables = [
            ("GITHUB_TOKEN", "x"),
            ("AWS_SECRET_ACCESS_KEY", "x"),
            ("PGPASSWORD", "postgres"),
            ("MYSQL_PWD", "x"),
            ("npm_config_//example.com/:_authToken", "x"),
            ("ALERTS", "https://chat.example.com/hooks/a1b2c3d4e5f6g7h8i9j0k1"),
            ("MAVEN_OPTS", "-Xmx1g -Drepo.password=x"),
            ("PIP_INDEX_URL", "https://me:p@ss@example.com/simple"),
            ("CACHE_URL", "redis://:word@localhost"),
            ("PWD", "/code"),
            ("TOKENIZERS_PARALLELISM", "false"),
            ("GITHUB_SHA", "a1b2c3d4e5f6a1b2c3d4e5f6a1b2c3d4e5f6a1b2"),
            ("CFLAGS", "-isystem /nix/store/a1b2c3d4e5f6g7h8i9j0k1-zlib/include"),
            ("REMOTE", "ssh://git@example.com/a"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let changes = remove_from_variables(variables.clone().into_iter());
        let removed = variables[..7].iter().map(|(name, _)| (name.clone(), None));
        let rewritten =
            [("PIP_INDEX_URL", "https://example.com/simple"), ("CACHE_URL", "redis://localhost")];
        let rewritten = rewritten.map(|(name, value)| (name.to_owned(), Some(value.to_owned())));
        assert_eq!(changes, removed.chain(rewritten).collect::<Vec<_>>());
    }

    #[test]
    fn settings_keep_their_addresses_and_lose_their_logins() {
        let cases = [
            ("//example.com/:_authToken=abc", "//example.com/:_authToken=\"\""),
            ("_auth = YTpi", "_auth = \"\""),
            ("index-url = https://me:pw@example.com/a", "index-url = https://example.com/a"),
            ("[url \"https://abc@example.com/\"]", "[url \"https://example.com/\"]"),
            ("  extraHeader = Authorization: Bearer abc", "  extraHeader = \"\""),
            ("npmAuthToken: 'abc' # ours", "npmAuthToken: \"\" # ours"),
            ("\"//example.com/:_authToken\" \"abc\"", "\"//example.com/:_authToken\" \"\""),
            ("a = { token = \"x\", url = \"u\" }", "a = { token = \"\", url = \"u\" }"),
            ("gpr.key=abc", "gpr.key=\"\""),
            ("<a><servers>\n<password>x</password></servers></a>", "<a></a>"),
            ("url=https://example.com/a1b2c3d4e5f6g7h8i9j0k1/npm", "url=https://example.com/npm"),
        ];
        for (written, expected) in cases {
            assert_eq!(remove_from_settings(written).trim_end(), expected);
        }
        let harmless = "registry=https://example.com/\nalways-auth=true\n\
                        providers = [\"cargo:token\"]\nlinker = \"/store/a1b2c3d4e5f6g7h8i9j0k1/cc\"\n";
        assert_eq!(remove_from_settings(harmless), harmless);
    }
}
