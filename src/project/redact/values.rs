//! Tells which parts of a variable's value are secrets.

/// A variable whose name ends in one of these holds a secret.
const SECRET_ENDINGS: &[&str] =
    &["KEY", "KEY_BASE", "TOKEN", "SECRET", "PASS", "PASSWD", "PASSWORD", "PASSPHRASE", "_PWD"];
/// A shorter value is a placeholder such as `none`, and would be found in ordinary words.
const MIN_SECRET_LEN: usize = 8;
/// A longer run of letters is taken for a generated password rather than a word.
const MAX_WORD_LEN: usize = 15;
/// A run of this many letters and digits, with both among them, is taken for a generated secret.
const MIN_RANDOM_LEN: usize = 20;

/// Returns the secrets in one variable. That is its whole value if its name marks it as a secret,
/// and otherwise the password in a URL and anything that looks randomly generated.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let name = name.to_uppercase();
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let names_secret = SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending));
    if names_secret && !is_path && !value.contains("://") {
        return vec![value.to_owned()];
    }
    let login = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    let password = login.and_then(|(login, _)| login.split_once(':')).map(|(_, password)| password);
    let runs = value.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| is_random(run));
    // A secret in base64 can start with a slash too.
    let is_base64 = names_secret && is_path && value.split('/').any(is_mixed);
    if is_base64 {
        vec![value.to_owned()]
    } else if is_path {
        Vec::new()
    } else {
        password.into_iter().chain(runs).map(str::to_owned).collect()
    }
}

/// The names and values in a `.env` file. A line that continues a value has an empty name.
pub fn parse_env_file(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().map(|line| {
        // A secret that has been commented out is still one.
        let line = line.trim().trim_start_matches(['#', ' ']);
        let line = line.strip_prefix("export ").unwrap_or(line);
        let is_name = |name: &str| name.trim().chars().all(|c| c.is_alphanumeric() || c == '_');
        let assignment = line.split_once('=').filter(|(name, value)| {
            is_name(name) && !value.trim_matches(['=', '"', '\'']).is_empty()
        });
        let (name, value) =
            assignment.map_or(("", line), |(name, value)| (name.trim(), value.trim()));
        let in_quotes = |quote| Some(value.strip_prefix(quote)?.rsplit_once(quote)?.0);
        let bare = value.split(" #").next().unwrap_or_default().trim_end();
        (name, in_quotes('"').or_else(|| in_quotes('\'')).unwrap_or(bare))
    })
}

/// Whether a value can be replaced wherever it occurs, without rewriting ordinary text.
///
/// A development password such as `postgres` or `test_user` is also a word in tasks, code and paths.
pub fn is_distinctive(value: &str) -> bool {
    let is_word = |part: &str| {
        let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let rest = letters.get(1..).unwrap_or_default();
        (1..=MAX_WORD_LEN).contains(&letters.len())
            && part.len() - letters.len() <= 2
            && letters.chars().all(|c| c.is_ascii_alphabetic())
            && (rest == rest.to_lowercase() || letters == letters.to_uppercase())
    };
    let parts: Vec<_> = value.split(['-', '_']).collect();
    value.len() >= MIN_SECRET_LEN && !(parts.len() <= 2 && parts.into_iter().all(is_word))
}

fn is_random(run: &str) -> bool {
    run.len() >= MIN_RANDOM_LEN
        && run.contains(|c: char| c.is_ascii_digit())
        && run.contains(|c: char| c.is_ascii_alphabetic())
}

/// Whether a text has capitals, small letters and digits, as the name of a folder rarely does.
fn is_mixed(text: &str) -> bool {
    let classes = [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit];
    text.len() >= MIN_SECRET_LEN && classes.iter().all(|class| text.chars().any(|c| class(&c)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secrets_of_an_env_file_are_found() {
        let file = "export API_KEY=\"sk-live 123\" # ours\n\
                    #OLD_TOKEN=old-token-value\n\
                    DATABASE_URL=postgres://shop:p@ss-w0rd-x@localhost/shop\n\
                    CACHE_URL=redis://postgres:postgres@localhost\n\
                    HOOK=https://hooks.example.com/a1b2c3d4e5f6g7h8i9j0k1 # chat\n\
                    MAIL_PASSWORD=qwhdkzmxbvlprtya\n\
                    AWS_SECRET=/9xK2mQp7Lw/abc\n\
                    PGPASSWORD=postgres\n\
                    DB_PASS=test_user1\n\
                    TLS_KEY=./certs/development.key\n\
                    MODEL=claude-sonnet-4-20250514\n\
                    MIIEvQIBADANBgkqhkiG9w0BAQEFAASC==\"";
        let found = parse_env_file(file).flat_map(|(name, value)| in_variable(name, value));
        let expected = [
            "sk-live 123",
            "old-token-value",
            "p@ss-w0rd-x",
            "a1b2c3d4e5f6g7h8i9j0k1",
            "qwhdkzmxbvlprtya",
            "/9xK2mQp7Lw/abc",
            "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
        ];
        assert_eq!(found.filter(|value| is_distinctive(value)).collect::<Vec<_>>(), expected);
    }
}
