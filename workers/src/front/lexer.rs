//! Splits MLIR, LLVM IR or PTX into tokens, with strings and comments where its own parser has them.
//!
//! Whatever looks at source text before that parser does goes through here. The three differ:
//!
//! | | Comments | A line comment ends at | Strings |
//! |---|---|---|---|
//! | MLIR | `//`, but not in `#dialect<...>` or `!dialect<...>` | LF or CR | `\"` is a quote; no LF |
//! | LLVM IR | `;`, `/* */` | LF or CR | To the next `"`, over any lines |
//! | PTX | `//`, `/* */`, `#line` markers | LF | To the next `"`, over any lines |

use crate::report::Place;
use memchr::{memchr, memchr2, memchr3, memmem};
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Language {
    Mlir,
    Llvm,
    Ptx,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// A keyword or a name, with its sigil: `floordiv`, `%x`, `#map`, `@"a b"`, `ld.global.u32`.
    Word,
    /// Without its sign, except in LLVM IR.
    Number,
    /// With its quotes.
    String,
    Comment,
    /// A string or a comment that is never closed.
    Unclosed,
    /// Any other byte, MLIR's `->`, or one of PTX's operators of two bytes.
    Punctuation,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'t> {
    pub kind: Kind,
    pub text: &'t [u8],
    /// Its offset in the source.
    pub start: usize,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn starts_with(&self, text: &str) -> bool {
        self.text.starts_with(text.as_bytes())
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// How many tokens there are from the first, if that is `open`, to its `close`.
pub fn bracketed(tokens: &[Token], open: &str, close: &str) -> Option<usize> {
    let mut depth = 0;
    let is_last = |token: &Token| {
        depth += i32::from(token.is(open)) - i32::from(token.is(close));
        depth == 0
    };
    tokens.first().filter(|first| first.is(open))?;
    Some(1 + tokens.iter().position(is_last)?)
}

pub const PTX_OPERATORS: [&[u8]; 8] = [b"<<", b">>", b"<=", b">=", b"==", b"!=", b"&&", b"||"];

/// Yields every token and comment. A clone is a cheap way to look ahead.
#[derive(Clone)]
pub struct Lexer<'t> {
    source: &'t [u8],
    at: usize,
    language: Language,
    /// Whether line comments end at CR.
    ends_at_return: bool,
    /// Where the last `#name` or `!name` of MLIR ended.
    symbol_end: Option<usize>,
    /// How many brackets are open in the body of an MLIR dialect's attribute or type.
    open_in_body: usize,
}

/// The tokens of `source`, without its comments.
pub fn tokens(source: &[u8], language: Language) -> impl Iterator<Item = Token<'_>> + Clone {
    Lexer::new(source, language).filter(|token| token.kind != Kind::Comment)
}

/// The line and column of the byte at `offset`.
pub fn place(source: &[u8], offset: usize) -> Place {
    let before = &source[..offset];
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
    Place::in_input(memchr::memchr_iter(b'\n', before).count() as u32 + 1, (offset - line_start) as u32 + 1)
}

/// Overwrites `ranges` with spaces, but for line ends, so that all else keeps its line and column.
pub fn blank(source: &mut [u8], ranges: Vec<Range<usize>>) {
    for range in ranges {
        source[range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
}

/// Where the run of bytes that starts at `from` ends.
fn run(text: &[u8], from: usize, belongs: impl Fn(u8) -> bool) -> usize {
    text[from..].iter().position(|&byte| !belongs(byte)).map_or(text.len(), |length| from + length)
}

fn name(text: &[u8], from: usize, others: &[u8]) -> usize {
    run(text, from, |byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

/// Takes in the sign and digits of an exponent, if `text[..end]` stops short of them.
fn with_exponent(text: &[u8], end: usize) -> usize {
    let is_decimal = text[..end - 1].iter().all(|byte| byte.is_ascii_digit() || b".-".contains(byte));
    match text[end - 1..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] if is_decimal => name(text, end + 1, b""),
        _ => end,
    }
}

/// The length of a preprocessor's `#line 7 "a.cu"` or `# 7 "a.cu" 1`, which has its line to the end.
fn line_marker(text: &[u8]) -> Option<usize> {
    let numbers = |from| run(text, from, |byte| byte.is_ascii_digit() || b" \t\r".contains(&byte));
    let word = run(text, 1, |byte| b" \t".contains(&byte));
    let quote = numbers(if text[word..].starts_with(b"line") { word + 4 } else { word });
    let name = text[quote..].strip_prefix(b"\"")?;
    let length = memchr2(b'"', b'\n', name).filter(|&at| name[at] == b'"')?;
    Some(numbers(quote + length + 2)).filter(|&end| text.get(end).is_none_or(|&byte| byte == b'\n'))
}

impl<'t> Lexer<'t> {
    pub fn new(source: &'t [u8], language: Language) -> Lexer<'t> {
        // To ptxas, a file whose lines end in CR alone would be one long comment.
        let ends_at_return = language != Language::Ptx || memchr(b'\n', source).is_none();
        Lexer { source, at: 0, language, ends_at_return, symbol_end: None, open_in_body: 0 }
    }

    fn line_comment(&self, rest: &[u8]) -> (Kind, usize) {
        let end = if self.ends_at_return { memchr2(b'\n', b'\r', rest) } else { memchr(b'\n', rest) };
        (Kind::Comment, end.unwrap_or(rest.len()))
    }

    /// A token of `kind` that runs to the first `end` after `from`.
    fn closed_by(rest: &[u8], from: usize, end: &[u8], kind: Kind) -> (Kind, usize) {
        let found = memmem::find(&rest[from..], end);
        found.map_or((Kind::Unclosed, rest.len()), |at| (kind, from + at + end.len()))
    }

    /// A token of `kind` that ends with the MLIR string whose content starts at `at`.
    fn escaped(rest: &[u8], mut at: usize, kind: Kind) -> (Kind, usize) {
        while let Some(found) = rest.get(at..).and_then(|inside| memchr3(b'"', b'\\', b'\n', inside)) {
            match rest[at + found] {
                b'"' => return (kind, at + found + 1),
                b'\n' => return (Kind::Unclosed, at + found),
                _ => at += found + 2,
            }
        }
        (Kind::Unclosed, rest.len())
    }

    fn mlir(&mut self, rest: &[u8]) -> (Kind, usize) {
        let digits = |from| run(rest, from, |byte| byte.is_ascii_digit());
        match rest {
            [b'/', b'/', ..] if self.open_in_body == 0 => self.line_comment(rest),
            [b'"', ..] => Lexer::escaped(rest, 1, Kind::String),
            [b'@', b'"', ..] => Lexer::escaped(rest, 2, Kind::Word),
            [b'-', b'>', ..] => (Kind::Punctuation, 2),
            [sigil @ (b'#' | b'!' | b'%' | b'^'), ..] => {
                let length = name(rest, 1, b"$._-");
                if b"#!".contains(sigil) {
                    self.symbol_end = Some(self.at + length);
                }
                (Kind::Word, length)
            }
            [b'@' | b'_' | b'a'..=b'z' | b'A'..=b'Z', ..] => (Kind::Word, name(rest, 1, b"$._")),
            [b'0', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                (Kind::Number, run(rest, 2, |byte| byte.is_ascii_hexdigit()))
            }
            [b'0'..=b'9', ..] => match digits(1) {
                end if rest.get(end) == Some(&b'.') => {
                    (Kind::Number, with_exponent(rest, name(rest, end + 1, b"")))
                }
                end => (Kind::Number, end),
            },
            _ => {
                let in_body = self.open_in_body > 0;
                match rest[0] {
                    b'<' if self.symbol_end == Some(self.at) => self.open_in_body += 1,
                    b'<' | b'(' | b'[' | b'{' if in_body => self.open_in_body += 1,
                    b'>' | b')' | b']' | b'}' if in_body => self.open_in_body -= 1,
                    _ => {}
                }
                (Kind::Punctuation, 1)
            }
        }
    }

    fn llvm(&self, rest: &[u8]) -> (Kind, usize) {
        match rest {
            [b';', ..] => self.line_comment(rest),
            [b'/', b'*', ..] => Lexer::closed_by(rest, 2, b"*/", Kind::Comment),
            [b'"', ..] => Lexer::closed_by(rest, 1, b"\"", Kind::String),
            [b'@' | b'%' | b'$', b'"', ..] => Lexer::closed_by(rest, 2, b"\"", Kind::Word),
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] | [b'u' | b's', b'0', b'x', ..] => {
                (Kind::Number, with_exponent(rest, name(rest, 1, b".")))
            }
            [b'@' | b'%' | b'$' | b'!' | b'#' | b'_' | b'a'..=b'z' | b'A'..=b'Z', ..] => {
                (Kind::Word, name(rest, 1, b"$._-"))
            }
            _ => (Kind::Punctuation, 1),
        }
    }

    fn ptx(&self, rest: &[u8]) -> (Kind, usize) {
        let word = |from| name(rest, from, b"$._%");
        match rest {
            [b'/', b'/', ..] => self.line_comment(rest),
            [b'/', b'*', ..] => Lexer::closed_by(rest, 2, b"*/", Kind::Comment),
            [b'"', ..] => Lexer::closed_by(rest, 1, b"\"", Kind::String),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, with_exponent(rest, word(1))),
            [b'#', ..] if let Some(length) = line_marker(rest) => (Kind::Comment, length),
            _ if word(0) > 0 => {
                let mut end = word(0);
                while rest[end..].starts_with(b"::") {
                    end = word(end + 2);
                }
                (Kind::Word, end)
            }
            _ if PTX_OPERATORS.iter().any(|operator| rest.starts_with(operator)) => (Kind::Punctuation, 2),
            _ => (Kind::Punctuation, 1),
        }
    }
}

impl<'t> Iterator for Lexer<'t> {
    type Item = Token<'t>;

    fn next(&mut self) -> Option<Token<'t>> {
        // ptxas skips the mark with which DOS ends a file, and the others skip NUL.
        let also_space = if self.language == Language::Ptx { 0x1a } else { 0 };
        self.at = run(self.source, self.at, |byte| byte.is_ascii_whitespace() || byte == also_space);
        let (start, rest) = (self.at, &self.source[self.at..]);
        let (kind, length) = match self.language {
            _ if rest.is_empty() => return None,
            Language::Mlir => self.mlir(rest),
            Language::Llvm => self.llvm(rest),
            Language::Ptx => self.ptx(rest),
        };
        self.at += length;
        Some(Token { kind, text: &rest[..length], start })
    }
}

#[cfg(test)]
mod tests {
    use super::{Language::*, *};
    use proptest::prelude::*;

    fn split(source: &str, language: Language) -> String {
        let texts: Vec<_> = tokens(source.as_bytes(), language).map(|token| token.text).collect();
        String::from_utf8(texts.join(&b'|')).unwrap()
    }

    #[test]
    fn strings_and_comments_end_where_each_parser_ends_them() {
        assert_eq!(split(r#"a "b\" // c" d // e"#, Mlir), r#"a|"b\" // c"|d"#);
        assert_eq!(split("a // \"b\rc \"d\ne", Mlir), "a|c|\"d|e");
        assert_eq!(split("#a.b<(c) // d> e // f", Mlir), "#a.b|<|(|c|)|/|/|d|>|e");
        assert_eq!(split("a \"b\\\" c \"d\n;\" ; e\rf /*/ \" **/ g", Llvm), "a|\"b\\\"|c|\"d\n;\"|f|g");
        assert_eq!(split("a \"b\\\" // c\rd\ne/**/f \"\n//\"", Ptx), "a|\"b\\\"|e|f|\"\n//\"");
        assert_eq!(split("a // b\rc", Ptx), "a|c");
    }

    #[test]
    fn signs_and_angles_belong_to_the_tokens_that_have_them() {
        assert_eq!(split("%a-b ->@\"c d\"-1.5e-3 4x?xf32", Mlir), "%a-b|->|@\"c d\"|-|1.5e-3|4|x|?|xf32");
        assert_eq!(split("<{%\"a>\" -1.0e+3}>", Llvm), "<|{|%\"a>\"|-1.0e+3|}|>");
        assert_eq!(split("ld.L1::a %r<5>,1<<2e-1 0f1E-1", Ptx), "ld.L1::a|%r|<|5|>|,|1|<<|2e-1|0f1E|-|1");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn only_white_space_is_in_no_token(source in r#"[ \n\r"\\/*;:<>#!@%.e0x1+-]{0,24}"#) {
            for language in [Mlir, Llvm, Ptx] {
                let mut rest = source.clone().into_bytes();
                blank(&mut rest, Lexer::new(source.as_bytes(), language).map(|token| token.range()).collect());
                prop_assert_eq!(rest.trim_ascii(), b"");
            }
        }
    }
}
