//! Parses a command line into the simple commands that it would run.
//!
//! Only lists, pipelines and groups of simple commands count as understood. The parser is not bash
//! itself, so a line also counts as not understood wherever the two could disagree.

use tree_sitter::{Node, Parser};

use super::here_document;
use super::word::{Expansion, Word};

const UNPARSED: &str = "it can't be parsed for certain";
pub const HERE_DOCUMENT: &str = "it has a here-document";
const EXPANDS: &str = "it uses a variable, a substitution or a brace list";

/// A parsed command line.
#[derive(Default)]
pub struct Script {
    /// Every simple command that can be seen, at any depth, in order. None is empty.
    pub commands: Vec<Vec<Word>>,
    /// The files that `<` reads.
    pub inputs: Vec<Word>,
    /// The files that `>` writes.
    pub outputs: Vec<Word>,
    /// The positions of the commands that get a here-document whose text is known.
    pub with_here_document: Vec<usize>,
    /// The texts of the here-documents and here-strings that go to some command's input.
    pub input_texts: Vec<String>,
    /// The names and values of the variables that the line sets to a known text.
    pub variables: Vec<(String, String)>,
    /// Whether the first command runs in the shell itself, and ends before any other starts.
    pub first_runs_alone: bool,
    /// The first reason why `commands` doesn't describe everything that the line does.
    pub obstacle: Option<&'static str>,
    /// The ids of the nodes that are known to be plain text, so that nothing in them is a command.
    text_nodes: Vec<usize>,
}

impl Script {
    pub fn parse(line: &str) -> Self {
        let mut script = Self::default();
        let mut parser = Parser::new();
        if parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_err() {
            return Self { obstacle: Some(UNPARSED), ..script };
        }
        // The parser loses a lone `-` before `<<`. Words are read from `line`, so it can be
        // given any other character there.
        let parsed = line.replace(" - <<", " _ <<");
        let Some(tree) = parser.parse(parsed, None) else {
            return Self { obstacle: Some(UNPARSED), ..script };
        };
        let root = tree.root_node();
        let glued = line.match_indices("\\\n").any(|(at, _)| !line[..at].ends_with([' ', '\t']));
        let odd = line.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t'));
        let margins = [&line[..root.start_byte()], &line[root.end_byte()..]];
        if root.has_error() || glued || odd || !margins.into_iter().all(is_blank) {
            script.set_obstacle(UNPARSED);
        }
        // Each node comes with whether it is part of a word, which `Word` has already examined.
        let mut pending = vec![(root, false)];
        while let Some((node, in_word)) = pending.pop() {
            let children: Vec<_> = node.children(&mut node.walk()).collect();
            if script.text_nodes.contains(&node.id()) {
                continue;
            }
            let has_words = node.kind() == "command" || is_redirect(&node);
            if !in_word || has_words {
                script.visit(node, &children, line);
            }
            let of_words = in_word || has_words;
            pending.extend(children.into_iter().rev().map(|child| (child, of_words)));
        }
        script
    }

    /// Records that the line is not fully understood, unless an earlier reason is known.
    fn set_obstacle(&mut self, why: &'static str) {
        self.obstacle.get_or_insert(why);
    }

    fn visit(&mut self, node: Node<'_>, children: &[Node<'_>], line: &str) {
        match node.kind() {
            "command" => self.command(node, children, line),
            "file_redirect" => self.redirect(children, line),
            "program"
            | "list"
            | "pipeline"
            | "subshell"
            | "negated_command"
            | "redirected_statement" => {}
            "compound_statement" if children.first().is_some_and(|open| open.kind() == "{") => {}
            "&" => self.first_runs_alone = false,
            "&&" | "||" | "|" | "|&" | ";" | "\n" | "(" | ")" | "{" | "}" | "!" => {}
            "comment"
                if node.start_byte() == 0
                    || line[..node.start_byte()].ends_with([' ', '\t', '\n']) => {}
            "heredoc_redirect" => return self.here_document(node, children, line),
            "herestring_redirect" => match children {
                [_, text] => {
                    let text = self.word(text, line).text;
                    self.input_texts.push(text);
                    self.note_here_document();
                }
                _ => self.set_obstacle(HERE_DOCUMENT),
            },
            "variable_assignment" => {
                let word = Word::new(&line[node.byte_range()]);
                if word.expansion != Expansion::Unknown
                    && let Some((name, value)) = word.text.split_once('=')
                {
                    self.variables.push((name.into(), value.into()));
                }
                self.set_obstacle("it sets a variable");
            }
            "variable_assignments" | "declaration_command" | "unset_command" => {
                self.set_obstacle("it sets a variable");
            }
            _ => self.set_obstacle("it is more than a list of simple commands"),
        }
        if !gaps(children, line).all(is_blank) {
            self.set_obstacle(UNPARSED);
        }
    }

    fn command(&mut self, node: Node<'_>, children: &[Node<'_>], line: &str) {
        // In bash, a line break ends the command, and parts with no space between them are one
        // word.
        if gaps(children, line).any(|gap| gap.is_empty() || gap.replace("\\\n", "").contains('\n'))
        {
            self.set_obstacle(UNPARSED);
        }
        if self.commands.is_empty() {
            let rest = line[node.end_byte()..].trim_start_matches(' ');
            self.first_runs_alone = is_blank(&line[..node.start_byte()])
                && ["&&", ";", "\n"].into_iter().any(|separator| rest.starts_with(separator));
        }
        let mut words: Vec<Word> = Vec::new();
        for part in children.iter().filter(|child| !is_redirect(child)) {
            let follows_option = words.last().is_some_and(|word| word.text.starts_with('-'));
            let source = &line[part.byte_range()];
            let word = match here_document::quoted_text(source, &line[part.end_byte()..]) {
                Some(text) if follows_option => {
                    self.text_nodes.push(part.id());
                    self.with_here_document.push(self.commands.len());
                    Word { text: text.into(), expansion: Expansion::Literal }
                }
                _ => self.word(part, line),
            };
            // In quotes, `A=b` is the name of a program.
            if part.kind() == "command_name" && word.is_assignment() {
                self.set_obstacle(UNPARSED);
            }
            words.push(word);
        }
        // A pattern in a program's name would let files choose the program.
        if words
            .iter()
            .find(|word| !word.is_assignment())
            .is_none_or(|name| name.expansion == Expansion::Glob)
        {
            self.set_obstacle(UNPARSED);
        }
        if !words.is_empty() {
            self.commands.push(words);
        }
    }

    fn here_document(&mut self, node: Node<'_>, children: &[Node<'_>], line: &str) {
        let body = children.iter().find(|child| child.kind() == "heredoc_body");
        self.input_texts.extend(body.map(|body| line[body.byte_range()].to_owned()));
        if here_document::is_literal(&line[node.byte_range()], &line[node.end_byte()..]) {
            self.text_nodes.extend(children.iter().map(Node::id));
            self.note_here_document();
        } else {
            self.set_obstacle(HERE_DOCUMENT);
        }
    }

    /// Notes that the latest command gets a here-document or a here-string.
    fn note_here_document(&mut self) {
        match self.commands.len().checked_sub(1) {
            Some(latest) => self.with_here_document.push(latest),
            None => self.set_obstacle(HERE_DOCUMENT),
        }
    }

    fn redirect(&mut self, children: &[Node<'_>], line: &str) {
        if gaps(children, line).any(|gap| gap.contains('\n')) {
            self.set_obstacle(UNPARSED);
        }
        // `{PATH}>file` stores the number of the new descriptor in that variable.
        if children.first().is_some_and(|first| line[..first.start_byte()].ends_with('}')) {
            self.set_obstacle("it sets a variable");
        }
        let mut parts = children.iter().skip_while(|child| child.kind() == "file_descriptor");
        let operator = parts.next().map_or("", Node::kind);
        let mut words: Vec<_> = parts.map(|part| self.word(part, line)).collect();
        let target = (!words.is_empty() && !operator.ends_with('-')).then(|| words.remove(0));
        // The parser takes arguments that follow a redirect for more of its targets.
        if !words.is_empty() {
            self.set_obstacle("it has arguments after a redirect");
            if let Some(command) = self.commands.last_mut() {
                command.append(&mut words);
            }
        }
        let Some(target) = target.filter(|target| target.text != "/dev/null") else { return };
        match operator {
            ">&" if matches!(target.text.as_str(), "1" | "2") => {}
            "<" => self.inputs.push(target),
            _ => {
                self.set_obstacle("it redirects into a file");
                self.outputs.push(target);
            }
        }
    }

    fn word(&mut self, node: &Node<'_>, line: &str) -> Word {
        let word = Word::new(&line[node.byte_range()]);
        if word.expansion == Expansion::Unknown {
            self.set_obstacle(EXPANDS);
        }
        word
    }
}

/// Whether a node is a redirect that consists of words.
fn is_redirect(node: &Node<'_>) -> bool {
    matches!(node.kind(), "file_redirect" | "herestring_redirect")
}

/// The text between neighbouring nodes.
fn gaps<'a>(nodes: &'a [Node<'_>], line: &'a str) -> impl Iterator<Item = &'a str> {
    nodes
        .windows(2)
        .map(|pair| line.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or_default())
}

fn is_blank(text: &str) -> bool {
    text.replace("\\\n", "").trim_matches([' ', '\t', '\n']).is_empty()
}
