//! Recognizes the files of credentials that must not leave this machine.
//!
//! These rules are wider than those for the likely secrets that agents may not read. A file that
//! has reached a host can't be taken back, and one that is wrongly held back is named to the user.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::permissions::matches_wildcard;
use crate::text::decode;
use crate::tools::{HEADER_BYTES, has_secret_name, is_example_name, starts_like_private_key};

/// The names under which common tools keep credentials.
const NAMES: &[&str] = &[
    "credentials",
    "*credentials.json",
    "credentials.toml",
    "credentials.y*ml",
    "client_secret*.json",
    "token.json",
    ".secrets",
    "*secrets.json",
    "*secrets.toml",
    "*secrets.y*ml",
    ".dev.vars*",
    "*kubeconfig",
    "*.tfvars",
    "*.tfvars.json",
    "*.tfstate",
    "*.kdbx",
    ".htpasswd",
    ".my.cnf",
    ".s3cfg",
    ".vault-token",
    ".vault_pass*",
];

/// Matches what editors and people add to a file's name when they keep a copy of it, such as `~`,
/// `.bak.2`, a date or ` copy`. It may stand before the extension, which is the first group.
static BACKUP_MARKS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?: ~ | [\ ._-]+ (?: (?:bak|backup|copy|old|orig|save)\d* | \d+ | ~\d+~ | \(\d+\) ) )+
        (\.[a-z]+)? $
    ";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The extensions of the settings files that are searched for credentials, as are files without an
/// extension. Source code is not, because a key in it is mostly a test's, and the build needs it.
const SETTINGS_EXTENSIONS: &[&str] =
    &["cfg", "conf", "ini", "json", "ovpn", "properties", "toml", "txt", "xml", "yaml", "yml"];

/// Every file for which [`holds_credentials`] is true contains one of these texts.
pub const MARKERS: &[&str] = &[
    "PRIVATE KEY",
    "_auth",
    "_password",
    "npmAuthToken",
    "aws_secret_access_key",
    "client-key-data",
    "oauth_token",
    "refresh_token",
    "kind: Config",
    "kind: Secret",
    "\"auths\"",
];

/// Matches a private key with its body, or a setting that holds a login and not a variable's name.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xm)
        PRIVATE\ KEY(\ BLOCK)?----- (\s|\\[rn])+ ([A-Za-z0-9+/]{20}|Proc-Type)
        | (^|:) _(authToken|auth|password) \ *=\ * ["']? [A-Za-z0-9]
        | (npmAuthToken|aws_secret_access_key|client-key-data) \ *[=:]\ * ["']? [A-Za-z0-9+/_-]{16}
        # The logins of gh, of cloud tools and of agent programs.
        | ^\ +oauth_token:\ * ["']? [A-Za-z0-9]
        | "refresh_token" \s*:\s* "[A-Za-z0-9+/._-]{32}
        | "auths" [^}]* "auth" \s*:\s* "[A-Za-z0-9]
        # A kubeconfig, and a Kubernetes Secret with its keys in either order.
        | ^kind:\ Config\s (?s:.*) ^\ +(token|password|refresh-token): \ *["']? [A-Za-z0-9]
        | ^kind:\ Secret\s (?s:.*) ^(data|stringData): \s+ [\w.-]+: \ *["']? [A-Za-z0-9|]
        | ^data: \s+ [\w.-]+: \ *[A-Za-z0-9] .*\n (\ .*\n)* kind:\ Secret\s
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether a file's name or its contents say that it holds credentials.
pub fn looks_like_secret(path: &Path, contents: &[u8]) -> bool {
    has_credentials_name(path) || holds_credentials(path, contents)
}

pub fn has_credentials_name(path: &Path) -> bool {
    let name = original_name(path);
    let is_listed = NAMES.iter().any(|pattern| matches_wildcard(pattern, &name));
    has_secret_name(path)
        || has_secret_name(Path::new(&name))
        || (is_listed && !is_example_name(&name))
}

pub fn holds_credentials(path: &Path, contents: &[u8]) -> bool {
    let is_settings = Path::new(&original_name(path))
        .extension()
        .is_none_or(|extension| SETTINGS_EXTENSIONS.iter().any(|known| extension == *known));
    starts_like_private_key(&contents[..contents.len().min(HEADER_BYTES as usize)])
        || (is_settings && CREDENTIAL.is_match(&decode(contents)))
}

/// A file's name in lowercase. A backup gets the name of the file that it is a copy of.
fn original_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    BACKUP_MARKS.replace(&name, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_known_by_the_names_that_their_tools_give_them() {
        for name in [".aws/credentials", "client_secret_1.json", "prod.tfvars", "Secrets.yml"] {
            assert!(has_credentials_name(Path::new(name)), "{name}");
        }
        for name in ["terraform.tfstate.backup", ".env~", "server.key.OLD", ".env.bak"] {
            assert!(has_credentials_name(Path::new(name)), "{name}");
        }
        for name in [
            ".pgpass.bak2",
            ".netrc.20260101",
            ".netrc.~1~",
            ".git-credentials.2026-01-01",
            "credentials.json.bak.1",
            "credentials copy 2.json",
            "secrets (1).yml",
            "token.old.json",
        ] {
            assert!(has_credentials_name(Path::new(name)), "{name}");
        }
        for name in [".env.example.bak", "credentials.old.rs", "notes.1", "1", "~", ""] {
            assert!(!has_credentials_name(Path::new(name)), "{name}");
        }
        for name in ["credentials.rs", "example.tfvars", "en/auth.json", "tokens.json", ".npmrc"] {
            assert!(!has_credentials_name(Path::new(name)), "{name}");
        }
    }

    #[test]
    fn settings_are_held_back_only_if_a_login_is_written_in_them() {
        let key = r#"{"key": "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n"}"#;
        for (name, text, is_secret) in [
            ("account.json", key, true),
            ("account.JSON.bak", key, true),
            (".npmrc.old.bak.1", "_auth=abc\n", true),
            ("hosts.yml", "github.com:\n    oauth_token: abc\n", true),
            ("deploy.yml", "with:\n  oauth_token: ${{ secrets.TOKEN }}\n", false),
            ("auth.json", r#"{"refresh_token": "0123456789abcdef0123456789abcdef"}"#, true),
            ("en.json", r#"{"refresh_token": "Refresh token"}"#, false),
            ("signing_test.go", key, false),
            ("help.json", r#"{"hint": "Paste -----BEGIN PRIVATE KEY----- here"}"#, false),
            (".npmrc", "a=1\r\n//example.com/:_authToken=abc\r\n", true),
            (".npmrc", "//example.com/:_authToken=${TOKEN}\n", false),
            ("setup.cfg", "needs_auth = true\n", false),
            (".yarnrc.yml", "npmAuthToken: \"0123456789abcdef\"\n", true),
            (".kube/config", "    client-key-data: LS0tLS1CRUdJTiBS\n", true),
            ("cluster.yaml", "kind: Config\nusers:\n- user:\n    token: abc\n", true),
            ("map.yaml", "kind: ConfigMap\ndata:\n  token: abc\n", false),
            ("a.yaml", "kind: Secret\r\nstringData:\r\n  password: hunter2\r\n", true),
            ("b.yaml", "data:\n  a: YQ==\n  b: Yg==\nkind: Secret\n", true),
            ("chart.yaml", "kind: Secret\ndata:\n  password: {{ .Values.password }}\n", false),
            ("ci.yml", "aws_secret_access_key: ${{ secrets.AWS }}\n", false),
            (".docker/config.json", r#"{"auths": {"example.com": {"auth": "YTpi"}}}"#, true),
        ] {
            assert_eq!(holds_credentials(Path::new(name), text.as_bytes()), is_secret, "{text}");
            assert!(!is_secret || MARKERS.iter().any(|marker| text.contains(marker)), "{text}");
        }
    }
}
