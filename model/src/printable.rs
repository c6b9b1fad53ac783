//! Users' text, made harmless to a terminal.

use std::borrow::Cow;

/// `text` with each control character written as in JSON: `\u001b`.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_control)
}

/// As [`printable`], but line feeds and tabs stay.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_control(c) && !matches!(c, '\n' | '\t'))
}

/// With the characters that reorder the text around them.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    // Nearly all text is plain ASCII, and bytes are much quicker to look through than characters.
    let may_be_unsafe = |byte: u8| !(b' '..=b'~').contains(&byte) && (!byte.is_ascii() || is_unsafe(byte.into()));
    if !text.bytes().any(may_be_unsafe) || !text.contains(&is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}
