//! Times as people write them.

use std::time::Duration;

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};

use crate::ParseError;

const MAX_BYTES: usize = 128;

/// Reads RFC 3339; a date or a date and time in `zone`; `now`, `today` and `yesterday`; or a span before `now`, such
/// as `3d` or `90 minutes ago`. A day alone means its start.
pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, ParseError> {
    let read = |text: &str| {
        let lower = text.to_ascii_lowercase();
        let today = || zone.to_datetime(now).date();
        let start_of = |day: Date| zone.to_timestamp(day.into()).ok();
        match lower.as_str() {
            "now" => Some(now),
            "today" => start_of(today()),
            "yesterday" => start_of(today().yesterday().ok()?),
            _ => before(now, text).or_else(|| moment(&lower, zone)),
        }
    };
    (text.len() <= MAX_BYTES).then(|| read(text.trim())).flatten().ok_or_else(|| {
        ParseError::new(text, "a time such as 2027-01-02, \"2027-01-02 14:30\", 2027-01-02T14:30:00Z or 3d")
    })
}

/// Reads a length of time, such as `14d` or `90 minutes`.
pub fn parse_span(text: &str) -> Result<Duration, ParseError> {
    let span = (text.len() <= MAX_BYTES).then(|| span(text)).flatten().filter(|span| span.as_secs() > 0);
    span.ok_or_else(|| ParseError::new(text, "a length of time such as 30m, 12h, 14d or 1w"))
}

fn span(text: &str) -> Option<Duration> {
    // `M` is months to humantime, and minutes to somebody whose caps lock is on.
    if text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M") {
        return None;
    }
    humantime::parse_duration(text.to_ascii_lowercase().trim()).ok()
}

fn before(now: Timestamp, text: &str) -> Option<Timestamp> {
    let without_ago = text.to_ascii_lowercase().ends_with("ago").then(|| &text[..text.len() - "ago".len()]);
    now.checked_sub(span(without_ago.or(text.strip_prefix('-')).unwrap_or(text))?).ok()
}

fn moment(lower: &str, zone: &TimeZone) -> Option<Timestamp> {
    // Only a year that comes first leaves no doubt about day and month, so only then is a slash a dash.
    let text = if lower.find('/') == Some(4) { lower.replacen('/', "-", 2) } else { lower.to_owned() };
    let text = text.replace(" utc", "z").replace(" +", "+").replace(" -", "-");
    text.parse().ok().or_else(|| zone.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_new_york(text: &str) -> Option<String> {
        let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        parse(text, "2027-01-10T03:00:00Z".parse().unwrap(), &zone).ok().map(|time| time.to_string())
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        for (text, expected) in [
            ("2027-01-02", "2027-01-02T05:00:00Z"),
            ("2026/07/02", "2026-07-02T04:00:00Z"),
            ("2027-01-02 14:30", "2027-01-02T19:30:00Z"),
            ("2027-01-02T14:30:05.5Z", "2027-01-02T14:30:05.5Z"),
            ("2027-01-02 14:30:00 +0100", "2027-01-02T13:30:00Z"),
            ("2027-01-02 14:30 UTC", "2027-01-02T14:30:00Z"),
            ("3d", "2027-01-07T03:00:00Z"),
            ("-1H 30m", "2027-01-10T01:30:00Z"),
            (" 2 weeks ago", "2026-12-27T03:00:00Z"),
            ("Now", "2027-01-10T03:00:00Z"),
            ("yesterday", "2027-01-08T05:00:00Z"),
        ] {
            assert_eq!(in_new_york(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_doubtful_time_is_refused() {
        for text in ["", "3", "01/02/2027", "2027-02-30", "5M", "99999999999y", "soon", "2027-01-02 14:30 CET"] {
            assert_eq!(in_new_york(text), None, "{text}");
        }
    }
}
