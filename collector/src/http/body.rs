//! Answers as HTTP bodies, with their notes in headers so that the JSON keeps the shape that the CLI prints.

use std::{convert::Infallible, fmt::Write};

use axum::{body::Body, response::Response};
use futures_util::{StreamExt, stream};
use gpucensus_model::sheet::Encoding;
use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::query::Notes;

pub const JSON: &str = "application/json";
pub const CSV: &str = "text/csv; charset=utf-8";
pub const TEXT: &str = "text/plain; charset=utf-8";

pub const TOTAL: HeaderName = HeaderName::from_static("gpucensus-total");
pub const NOTE: HeaderName = HeaderName::from_static("gpucensus-note");
pub const HOLDS: HeaderName = HeaderName::from_static("gpucensus-holds");
pub const CONCLUSION: HeaderName = HeaderName::from_static("gpucensus-conclusion");
pub const SIMULATED: HeaderName = HeaderName::from_static("gpucensus-simulated");
pub const STALE_SINCE: HeaderName = HeaderName::from_static("gpucensus-stale-since");

/// A header that is sent if its count is not 0: its name, its meaning, and the count.
pub type CountHeader = (&'static str, &'static str, fn(&Notes) -> usize);
pub const COUNTS: [CountHeader; 6] = [
    ("gpucensus-unjudged-gpus", "GPUs left out because the filter read an unknown value", |it| it.unjudged_gpus),
    ("gpucensus-not-ok-gpus", "Matching GPUs whose state is not ok", |it| it.not_ok_gpus),
    ("gpucensus-offline-nodes", "Nodes that count as they were last seen", |it| it.offline_nodes),
    ("gpucensus-unread-nodes", "Nodes that could not be read, and may have GPUs", |it| it.unread_nodes),
    ("gpucensus-partly-read-nodes", "Nodes that may have more GPUs than they show", |it| it.partly_read_nodes),
    ("gpucensus-mig-gpus", "GPUs in MIG mode, each counted as one whole card", |it| it.mig_gpus),
];

/// Proxies refuse answers whose headers pass a few kilobytes.
const MAX_NOTE_BYTES: usize = 300;
const MAX_NOTES: usize = 10;

pub fn media_type(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::Json => JSON,
        Encoding::Csv => CSV,
    }
}

pub fn respond(media_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// One piece goes out with a length. More are made as the client takes them, and other work gets a turn after each.
pub fn pieces(mut pieces: impl Iterator<Item = Vec<u8>> + Send + 'static) -> Body {
    let first = pieces.next().unwrap_or_default();
    if pieces.size_hint().0 == 0 {
        return first.into();
    }
    Body::from_stream(stream::iter([first].into_iter().chain(pieces)).then(async |piece| {
        tokio::task::yield_now().await;
        Ok::<_, Infallible>(piece)
    }))
}

pub fn headers_of(notes: &Notes) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.extend(notes.simulated.then(|| (SIMULATED, HeaderValue::from_static("true"))));
    headers.extend(notes.stale_since.map(|since| (STALE_SINCE, ascii(&format!("{since:.0}")))));
    for (name, _, count) in COUNTS {
        headers.extend((count(notes) > 0).then(|| (HeaderName::from_static(name), count(notes).into())));
    }
    let sentences = notes.sentences();
    for sentence in sentences.iter().take(MAX_NOTES) {
        headers.append(NOTE, ascii(sentence));
    }
    if let Some(more @ 1..) = sentences.len().checked_sub(MAX_NOTES) {
        headers.append(NOTE, ascii(&format!("and {more} more: the command line prints them all")));
    }
    headers
}

/// Notes can quote users' text.
pub fn ascii(text: &str) -> HeaderValue {
    let mut value = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ' '..='~' => value.push(character),
            _ => write!(value, "{}", character.escape_unicode()).expect("a String grows"),
        }
    }
    if value.len() > MAX_NOTE_BYTES {
        value.replace_range(MAX_NOTE_BYTES - 3.., "...");
    }
    value.try_into().expect("printable ASCII")
}
