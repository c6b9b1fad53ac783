//! Reads a file that the user names, or standard input for `-`, up to a limit.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// `nvidia-smi -q` of 70,000 GPUs.
const MAX_BYTES: u64 = 1 << 30;

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call it.
pub fn name(path: &Path) -> String {
    if is_standard_input(path) { "standard input".into() } else { path.display().to_string() }
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    if is_standard_input(path) {
        return read_limited(io::stdin(), 0);
    }
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    read_limited(file, size)
}

fn read_limited(reader: impl Read, expected_size: u64) -> io::Result<Vec<u8>> {
    let check = |size| match size > MAX_BYTES {
        true => Err(io::Error::other(format!("it is above the limit of {} GiB: split it", MAX_BYTES >> 30))),
        false => Ok(()),
    };
    check(expected_size)?;
    let mut content = Vec::with_capacity(expected_size as usize);
    check(reader.take(MAX_BYTES + 1).read_to_end(&mut content)? as u64)?;
    Ok(content)
}

/// UTF-8, or the UTF-16 that PowerShell writes.
pub fn text(content: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(content).0
}

/// The start of a user's text, short enough for a message.
pub fn excerpt(text: &str) -> &str {
    let text = text.trim();
    &text[..text.floor_char_boundary(120)]
}
