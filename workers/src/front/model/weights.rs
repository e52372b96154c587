//! Takes a model's weights out of its text, with its locations and [shardings](shardy).
//!
//! ```mlir
//! dense<"0x3F80..."> : tensor<64xf32> loc(#loc3)   =>   dense_resource<kiln_weight_0_> : tensor<64xf32>
//! ```
//!
//! Every line stays where it is, so the tool's locations are places in the user's own file.

use super::shardy;
use crate::{
    front::lexer::{self, Kind, Language, Token},
    ir::mlir::Attr,
};
use bytes::{Buf, Bytes};
use std::{
    collections::{HashMap, hash_map::Entry},
    ops::Range,
};

const PREFIX: &str = "kiln_weight_";

/// The tool must see shapes, paddings and scales. None has this many bytes.
const MIN_FLOAT_BYTES: usize = 64;
const MIN_INTEGER_BYTES: usize = 1024;

/// A resource's bytes follow its alignment.
const ALIGNMENT_DIGITS: usize = 8;

/// The text without them, and for each its length in 8 bytes and then itself.
pub fn take(mut text: Vec<u8>) -> (Vec<u8>, Vec<Bytes>) {
    let (skeleton, all) = find(&text);
    all.iter().for_each(|digits| decode_in_place(&mut text[digits.clone()]));
    let text = Bytes::from(text);
    let with_length = |digits: Range<usize>| {
        let bytes = text.slice(digits.start..digits.start + digits.len() / 2);
        [(bytes.len() as u64).to_le_bytes().to_vec().into(), bytes]
    };
    (skeleton, all.into_iter().flat_map(with_length).collect())
}

/// Into the first half, since new memory would cost more than the decoding does.
fn decode_in_place(digits: &mut [u8]) {
    let (mut piece, length) = ([0; 1 << 14], digits.len() / 2);
    for start in (0..length).step_by(piece.len()) {
        let piece = &mut piece[..(length - start).min(1 << 14)];
        faster_hex::hex_decode(&digits[2 * start..][..2 * piece.len()], piece).expect("they are digits");
        digits[start..][..piece.len()].copy_from_slice(piece);
    }
}

/// The text without them, and where the digits of each are.
fn find(text: &[u8]) -> (Vec<u8>, Vec<Range<usize>>) {
    let tokens = Vec::from_iter(lexer::tokens(text, Language::Mlir));
    if tokens.iter().any(|token| token.starts_with(PREFIX)) {
        return (text.into(), Vec::new());
    }
    let section = tokens.iter().position(|token| token.is("dialect_resources")).unwrap_or(tokens.len());
    let is_blob = |three: &&[Token]| three[1].is(":") && three[2].starts_with("\"0x");
    let blobs: HashMap<&[u8], Token> =
        tokens[section..].windows(3).filter(is_blob).map(|three| (three[0].text, three[2])).collect();
    let (mut edits, mut weights, mut numbers): (Vec<(Range<usize>, String)>, _, _) =
        (Vec::new(), Vec::new(), HashMap::new());
    let (mut at, mut kept) = (0, Vec::new());
    while at < section {
        let rest = &tokens[at..section];
        let edit = location(rest).map(|length| (length, String::new())).or_else(|| shardy::edit(rest, text));
        if let Some((length, new)) = edit {
            let range = rest[0].start..rest[length - 1].range().end;
            edits.push((range.clone(), new + &"\n".repeat(memchr::memchr_iter(b'\n', &text[range]).count())));
            at += length;
            continue;
        }
        if let [kind, open, value, close, colon, ty @ ..] = rest
            && (kind.is("dense") || kind.is("dense_resource"))
            && open.is("<")
            && close.is(">")
            && colon.is(":")
        {
            let (blob, skipped) =
                if kind.is("dense") { (Some(value), 0) } else { (blobs.get(value.text), ALIGNMENT_DIGITS) };
            let digits =
                blob.and_then(|blob| blob.text.strip_prefix(b"\"0x")?.strip_suffix(b"\"")?.get(skipped..));
            let is_taken = digits.filter(|digits| is_weight(ty, text, digits.len() / 2)).and_then(|digits| {
                let start = blob?.start;
                if let Entry::Vacant(number) = numbers.entry(start) {
                    (digits.len() % 2 == 0 && faster_hex::hex_check(digits)).then_some(())?;
                    number.insert(weights.len());
                    let end = blob?.range().end - 1;
                    weights.push(end - digits.len()..end);
                }
                edits.push((kind.start..close.start, format!("dense_resource<{PREFIX}{}_", numbers[&start])));
                Some(())
            });
            kept.extend(blob.filter(|_| is_taken.is_none()).map(|blob| blob.start));
        }
        at += 1;
    }
    let unused = tokens[section..]
        .iter()
        .filter(|blob| numbers.contains_key(&blob.start) && !kept.contains(&blob.start));
    edits.extend(unused.map(|blob| (blob.range(), "\"0x0100000000\"".into())));

    let (mut skeleton, mut copied) = (Vec::new(), 0);
    for (range, new) in edits {
        skeleton.extend([&text[copied..range.start], new.as_bytes()].concat());
        copied = range.end;
    }
    skeleton.extend(&text[copied..]);
    (skeleton, weights)
}

/// How many of the tokens are a `loc(...)`, or the definition of an alias for one.
fn location(tokens: &[Token]) -> Option<usize> {
    let start = if tokens[0].starts_with("#") && tokens.get(1)?.is("=") { 2 } else { 0 };
    tokens.get(start).filter(|keyword| keyword.is("loc"))?;
    Some(start + 1 + lexer::bracketed(&tokens[start + 1..], "(", ")")?)
}

/// Whether `tokens` start with the type of a tensor of plain numbers that has this many bytes, and enough.
fn is_weight(tokens: &[Token], text: &[u8], bytes: usize) -> bool {
    let sizes = || {
        let [keyword, open, rest @ ..] = tokens else { return None };
        let close = rest.iter().find(|token| !matches!(token.kind, Kind::Word | Kind::Number))?;
        let inside = str::from_utf8(&text[open.range().end..close.start])
            .ok()
            .filter(|_| keyword.is("tensor") && close.is(">"))?;
        let (shape, element) = inside.rsplit_once('x')?;
        let width = element
            .trim_start_matches(char::is_alphabetic)
            .parse::<usize>()
            .ok()
            .filter(|bits| [8, 16, 32, 64].contains(bits))?
            / 8;
        let size = shape.split('x').try_fold(width, |size, axis| size.checked_mul(axis.parse().ok()?))?;
        Some((size, if element.contains('f') { MIN_FLOAT_BYTES } else { MIN_INTEGER_BYTES }))
    };
    sizes().is_some_and(|(size, least)| size == bytes && size >= least)
}

/// Which weight an attribute stands for. MLIR adds to a resource's name if it has seen that before.
pub fn number(value: Attr) -> Option<usize> {
    let text = value.is_resource().then(|| value.to_string())?;
    text.split_once(PREFIX)?.1.split('_').next()?.parse().ok()
}

/// Each of the weights that [`take`] has given.
pub fn split(mut rest: Bytes) -> Vec<Bytes> {
    let next = || {
        let length = rest.try_get_u64_le().ok()?;
        Some(rest.split_to(length as usize))
    };
    std::iter::from_fn(next).collect()
}
