//! Turns a web page into text for a model.
//!
//! This module reads the page as a flat stream of tags. Building a tree would take quadratic time
//! on a page whose tags are never closed.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use crate::text::decode;

const HIDDEN_ELEMENTS: &[&[u8]] =
    &[b"script", b"style", b"noscript", b"template", b"svg", b"iframe"];
const BLOCK_ELEMENTS: &[&[u8]] = &[
    b"title",
    b"p",
    b"div",
    b"section",
    b"article",
    b"header",
    b"footer",
    b"nav",
    b"main",
    b"aside",
    b"ul",
    b"ol",
    b"dl",
    b"dt",
    b"dd",
    b"table",
    b"tr",
    b"blockquote",
    b"form",
    b"br",
    b"hr",
];

/// The page's text, with headings, lists, code blocks and links as Markdown writes them.
pub(in crate::tools) fn to_text(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    // With this, a `<` inside a script doesn't begin a tag.
    emitter.naively_switch_states(true);
    let mut writer = TextWriter::default();
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::StartTag(tag) => writer.start(&tag),
            Token::EndTag(tag) => writer.end(&tag.name),
            Token::String(text) => writer.write(&decode(&text)),
            _ => {}
        }
    }
    writer.text.trim().to_owned()
}

#[derive(Default)]
struct TextWriter {
    text: String,
    /// The open element whose content a reader wouldn't see.
    hidden_element: Option<Vec<u8>>,
    is_preformatted: bool,
    /// The target of the link that is open.
    link: Option<String>,
}

impl TextWriter {
    fn start(&mut self, tag: &StartTag<()>) {
        if self.hidden_element.is_some() {
            return;
        }
        let attribute =
            |name: &[u8]| tag.attributes.get(name).map(|value| decode(value).into_owned());
        match &tag.name[..] {
            name if HIDDEN_ELEMENTS.contains(&name) && !tag.self_closing => {
                self.hidden_element = Some(name.into())
            }
            [b'h', level @ b'1'..=b'6'] => {
                self.begin_line(&format!("{} ", "#".repeat(usize::from(level - b'0'))));
            }
            b"li" => self.begin_line("- "),
            b"td" | b"th" => self.write(" | "),
            b"pre" => {
                self.begin_line("```\n");
                self.is_preformatted = true;
            }
            b"img" => self.write(&attribute(b"alt").unwrap_or_default()),
            b"a" if self.link.is_none() && !self.is_preformatted => {
                self.link = attribute(b"href").filter(|target| !target.starts_with('#'));
                if self.link.is_some() {
                    self.text.push('[');
                }
            }
            name if BLOCK_ELEMENTS.contains(&name) => self.begin_line(""),
            _ => {}
        }
    }

    fn end(&mut self, name: &[u8]) {
        if let Some(open) = &self.hidden_element {
            if open == name {
                self.hidden_element = None;
            }
            return;
        }
        match name {
            b"pre" => {
                self.begin_line("```\n");
                self.is_preformatted = false;
            }
            b"a" => {
                if let Some(target) = self.link.take() {
                    self.text += &format!("]({target})");
                }
            }
            [b'h', b'1'..=b'6'] | b"li" => self.begin_line(""),
            name if BLOCK_ELEMENTS.contains(&name) => self.begin_line(""),
            _ => {}
        }
    }

    fn begin_line(&mut self, start: &str) {
        if !self.text.ends_with('\n') && !self.text.ends_with("\n- ") {
            self.text.push('\n');
        }
        self.text += start;
    }

    fn write(&mut self, text: &str) {
        if self.hidden_element.is_some() {
            return;
        }
        for character in text.chars() {
            if self.is_preformatted || !character.is_whitespace() {
                self.text.push(character);
            } else if !self.text.ends_with(char::is_whitespace) {
                self.text.push(' ');
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_keeps_its_structure_and_loses_its_scripts() {
        let page = "<script>if (a<b) hide()</script><h2>Use &amp;\n  more</h2><ul><li><p>See \
                    <a href='/x'>this</a></ul><pre>a\n  b</pre><svg><text>no</text></svg>End";
        assert_eq!(to_text(page), "## Use & more\n- See [this](/x)\n```\na\n  b\n```\nEnd");
    }
}
