//! The words of SMV and of LTL formulas.

use soundwood_envs::{SourceError, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A keyword or a name.
    Word,
    /// A name in double quotes, which is never a keyword.
    Quoted,
    Number,
    Sign,
    End,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub span: Span,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.class != Class::Quoted && self.text == text
    }

    pub fn ends_section(&self) -> bool {
        self.class == Class::End || (self.class == Class::Word && is_section(self.text))
    }
}

/// The words that begin a part of a module, whether we read it or not.
const SECTIONS: &str = "MODULE VAR DEFINE ASSIGN INIT TRANS INVAR FAIRNESS JUSTICE LTLSPEC INVARSPEC \
    IVAR FROZENVAR CONSTANTS COMPASSION SPEC CTLSPEC PSLSPEC COMPUTE ISA PRED MIRROR MDEFINE";
const KEYWORDS: &str =
    "G F X U V TRUE FALSE case esac next init in union mod xor xnor boolean NAME";
const LONG_SIGNS: [&str; 9] = ["<->", "->", ":=", "!=", "<=", ">=", "..", "<<", ">>"];

/// Each takes about a hundred bytes while the model is read.
const MAX_TOKENS: usize = 10_000_000;

fn is_section(word: &str) -> bool {
    SECTIONS.split(' ').any(|section| section == word)
}

pub fn is_keyword(word: &str) -> bool {
    let may_be = word.len() <= 10 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    may_be && (is_section(word) || KEYWORDS.split(' ').any(|keyword| keyword == word))
}

/// `name` as it must be written in a formula.
pub fn written(name: &str) -> String {
    match !name.is_empty() && word_length(name) == name.len() && !is_keyword(name) {
        true => name.to_owned(),
        false => format!("\"{name}\""),
    }
}

/// As in NuSMV, a dash inside a word is part of it.
fn word_length(text: &str) -> usize {
    let continues = |c: char| c.is_alphanumeric() || "_$#".contains(c);
    if !text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return 0;
    }
    let ends = |&(at, c): &(usize, char)| {
        !(continues(c) || (c == '-' && text[at + 1..].starts_with(continues)))
    };
    let end = text.char_indices().find(ends);
    end.map_or(text.len(), |(at, _)| at)
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let belongs = |at: usize| match bytes[at] {
        b'.' => bytes.get(at + 1).is_some_and(u8::is_ascii_digit),
        b'+' | b'-' => bytes[at - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    (1..bytes.len())
        .find(|&at| !belongs(at))
        .unwrap_or(bytes.len())
}

/// The last token is the end.
pub fn tokens(text: &str) -> Result<Vec<Token<'_>>, SourceError> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let at = text.len() - rest.len();
        let unclosed = |what: &str| SourceError::new(&(at..at + 1), format!("{what} never ends"));
        if rest.starts_with("--") {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
            continue;
        }
        if rest.starts_with("/--") {
            (_, rest) = (rest.split_once("--/")).ok_or_else(|| unclosed("this comment"))?;
            continue;
        }
        let (class, length) = match rest.chars().next() {
            None => (Class::End, 0),
            Some('"') => {
                let inside = rest[1..].find('"').ok_or_else(|| unclosed("this name"))?;
                (Class::Quoted, inside + 2)
            }
            Some('0'..='9') => (Class::Number, number_length(rest)),
            Some(c) if c.is_alphabetic() || c == '_' => (Class::Word, word_length(rest)),
            Some(c) => {
                let long = LONG_SIGNS.iter().find(|sign| rest.starts_with(**sign));
                (Class::Sign, long.map_or(c.len_utf8(), |sign| sign.len()))
            }
        };
        let (text, span) = (rest[..length].trim_matches('"'), at..at + length);
        tokens.push(Token { class, text, span });
        if class == Class::End {
            return Ok(tokens);
        }
        if tokens.len() > MAX_TOKENS {
            let message = format!("here the text passes the limit of {MAX_TOKENS} words and signs");
            return Err(SourceError::new(&(at..at + length), message));
        }
        rest = &rest[length..];
    }
}

/// The word of a one-word comment that stands just before `at`, as in `-- a4.3`.
pub fn label_before(text: &str, at: usize) -> Option<&str> {
    let before = text[..at].trim_end();
    let (rest, word) = before
        .rsplit_once(char::is_whitespace)
        .unwrap_or(("", before));
    let is_comment = rest.trim_end_matches([' ', '\t']).ends_with("--");
    let word = word.strip_prefix("--").or(is_comment.then_some(word))?;
    word.starts_with(char::is_alphanumeric).then_some(word)
}
