//! nvidia-smi's values, as it prints them and as spreadsheets save them again.

use gpucensus_model::{
    Text,
    memory::{GIB, MIB},
};

/// `None` for each way in which nvidia-smi says that it has no value. Drops a note such as `[Deprecated; ...]`.
pub fn known(value: &str) -> Option<&str> {
    let value = value.trim_matches('\0');
    const NONE: [&str; 15] = [
        "N/A",
        "#N/A",
        "NA",
        "ERR!",
        "Not Supported",
        "Not Found",
        "Not Available",
        "Unknown Error",
        "Function Not Found",
        "Insufficient Permissions",
        "Invalid Argument",
        "GPU is lost",
        "GPU requires reset",
        "Corrupted infoROM",
        "Requested functionality has been deprecated",
    ];
    let value = value.split(" [Deprecated").next()?.trim();
    (!value.is_empty() && !value.starts_with('[') && !NONE.iter().any(|none| none.eq_ignore_ascii_case(value)))
        .then_some(value)
}

pub fn flag(value: &str) -> Option<bool> {
    let among = |words: [&str; 7]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
    let on = among(["enabled", "yes", "true", "on", "1", "active", "valid"]);
    (on || among(["disabled", "no", "false", "off", "0", "not active", "invalid"])).then_some(on)
}

/// `drain_and_reset` for "Drain and Reset".
pub fn word(value: &str) -> Text {
    value.chars().map(|c| if c == ' ' { '_' } else { c.to_ascii_lowercase() }).collect()
}

/// The number and its unit. nvidia-smi never prints three decimals, so a mark before three digits groups thousands.
pub fn quantity(value: &str) -> Option<(f64, &str)> {
    let is_mark = |c: char| matches!(c, '.' | ',' | '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}');
    let (number, unit) =
        value.split_at(value.find(|c: char| !c.is_ascii_digit() && !is_mark(c)).unwrap_or(value.len()));
    let mut groups = number.trim_end().split(is_mark);
    let mut amount = groups.next()?.parse::<u64>().ok()? as f64;
    while let Some(group) = groups.next() {
        let digits = group.parse::<u64>().ok()? as f64;
        amount = match (group.len(), groups.clone().next()) {
            (3, _) => amount * 1000.0 + digits,
            (length, None) => amount + digits / 10f64.powi(length as i32),
            _ => return None,
        };
    }
    Some((amount, unit.trim()))
}

/// Rounded. `None` if a unit other than `unit` follows it.
pub fn whole<T: TryFrom<u64>>(value: &str, unit: &str) -> Option<T> {
    let (amount, _) = quantity(value).filter(|(_, given)| given.is_empty() || given.eq_ignore_ascii_case(unit))?;
    T::try_from(amount.round() as u64).ok()
}

/// Bytes. `unit` holds if the value has none. Drivers before 331 wrote MB for MiB.
pub fn size(value: &str, unit: &str) -> Option<u64> {
    let (amount, own_unit) = quantity(value)?;
    let unit = match if own_unit.is_empty() { unit } else { own_unit }.to_ascii_lowercase().as_str() {
        "" | "mib" | "mb" => MIB,
        "gib" | "gb" => GIB,
        _ => return None,
    };
    Some((amount * unit as f64) as u64)
}

/// `Sat Jan  2 12:00:00 2027`, or in a CSV `2027/01/02 12:00:00.123`. A spreadsheet's own spellings can mean two days,
/// and are unknown.
pub fn date(text: &str) -> Option<jiff::civil::DateTime> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let spellings = [(text.get(4..)?, "%b %d %T %Y"), (&text, "%Y/%m/%d %T%.f"), (&text, "%F %T%.f")];
    spellings.into_iter().find_map(|(text, format)| jiff::civil::DateTime::strptime(format, text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_the_same_in_every_locale() {
        for text in ["81559 MiB", "81559", "81,559 MiB", "81.559", "81 559", "81559.0", "81.559,00", "81'559 MB"] {
            assert_eq!(size(text, "MiB"), Some(81559 * MIB), "{text}");
        }
        assert_eq!(size("79,5", "GiB"), Some(81408 * MIB));
        for text in ["8.1E+4", "81559 Mi", "1.2.3", "-5"] {
            assert_eq!(size(text, "MiB"), None, "{text}");
        }
        assert_eq!(whole("700,00 W", "W"), Some(700u32));
    }
}
