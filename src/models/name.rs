//! Splits a model's id into its family and its version.

/// The words with which the names of known models begin. What precedes one names a provider.
const BRANDS: &[&str] = &["claude", "gpt", "codex", "o1", "o3", "o4", "gemini", "grok", "deepseek"];

/// The words that providers add to a name without changing the model's price.
const DECORATIONS: &[&str] =
    &["latest", "preview", "customtools", "thinking", "low", "medium", "high", "xhigh", "1m"];

/// For example, `us.anthropic.claude-opus-4-5-20251101-v1:0` is version 4.5 of "claude opus".
#[derive(Debug, PartialEq)]
pub(super) struct ModelName {
    pub family: Vec<String>,
    pub version: Vec<u8>,
}

impl ModelName {
    /// Returns `None` unless the id holds a known brand.
    pub fn parse(id: &str) -> Option<Self> {
        let id = id.to_lowercase();
        let words = id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = Self { family: Vec::new(), version: Vec::new() };
        for word in words.skip_while(|word| !BRANDS.contains(word)) {
            // A number of four or more digits is a year or a whole date, and not a version.
            let is_date = word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_digit());
            // Amazon Bedrock ends its ids in `-v1:0`.
            if is_date || word == "v1" {
                break;
            }
            match word.parse() {
                Ok(number) => name.version.push(number),
                Err(_) if DECORATIONS.contains(&word) => {}
                Err(_) => name.family.push(word.to_owned()),
            }
        }
        (!name.family.is_empty()).then_some(name)
    }
}
