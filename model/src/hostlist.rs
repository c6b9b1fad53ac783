//! Host lists as Slurm and pdsh write them: `gpu[001-064,070],login1`.

use std::{collections::BTreeMap, fmt::Write};

use crate::{Text, limits::Refused, natural};

/// The most names that one list may stand for.
pub const MAX_HOSTS: usize = 250_000;
/// The most bytes that those names may take.
const MAX_BYTES: usize = 16 << 20;

/// Every name in `list`, in the order written. Commas or white space separate entries.
pub fn expand(list: &str) -> Result<Vec<Text>, Refused> {
    let mut in_brackets = false;
    let entries = list.split(|c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    let (mut names, mut bytes) = (Vec::new(), 0);
    for entry in entries.filter(|entry| !entry.is_empty()) {
        let room = (MAX_HOSTS - names.len()).min(MAX_BYTES.saturating_sub(bytes) / entry.len().min(256));
        let more = expand_entry(entry, room).map_err(|why| Refused(format!("in the host list: {why}")))?;
        bytes += more.iter().map(Text::len).sum::<usize>();
        names.extend(more);
    }
    Ok(names)
}

/// Every name in `list` once, in natural order.
pub fn expand_distinct(list: &str) -> Result<Vec<Text>, Refused> {
    let mut names = expand(list)?;
    names.sort_by(|a, b| natural::compare(a, b));
    names.dedup();
    Ok(names)
}

fn expand_entry(entry: &str, room: usize) -> Result<Vec<Text>, String> {
    let too_many = || format!("it stands for more than {MAX_HOSTS} names: use a narrower range, or a label");
    let mut names = vec![Text::default()];
    let mut rest = entry;
    while !rest.is_empty() {
        let (literal, bracketed) = rest.split_once('[').map_or((rest, None), |(before, after)| (before, Some(after)));
        if literal.contains(']') {
            return Err("a ] has no [ before it".into());
        }
        if names[0].len() + literal.len() > crate::limits::MAX_TEXT {
            return Err(format!("a name is longer than {} bytes", crate::limits::MAX_TEXT));
        }
        names.iter_mut().for_each(|name| name.push_str(literal));
        let Some(bracketed) = bracketed else { break };
        let (ranges, after) = bracketed.split_once(']').ok_or("a [ is not closed: add ]")?;
        let mut numbers = Vec::new();
        for range in ranges.split(',').map(str::trim) {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = parse_number(low)
                .zip(parse_number(high))
                .filter(|(first, last)| first <= last)
                .ok_or_else(|| format!("{range:.40} is not a number or a rising range such as 001-064"))?;
            if (last - first + 1 + numbers.len() as u64).saturating_mul(names.len() as u64) > room as u64 {
                return Err(too_many());
            }
            numbers.extend((first..=last).map(|number| (number, low.len())));
        }
        let numbered = |name| numbers.iter().map(move |(n, width)| compact_str::format_compact!("{name}{n:0width$}"));
        names = names.iter().flat_map(numbered).collect();
        rest = after;
    }
    if names.len() > room { Err(too_many()) } else { Ok(names) }
}

/// At most 18 digits, which Slurm and pdsh hold in 64 bits.
fn parse_number(digits: &str) -> Option<u64> {
    (digits.len() <= 18 && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().ok())?
}

/// The shortest usual spelling of `names`, without repeats. Only a trailing number is folded, since that is what
/// every version of Slurm and pdsh reads.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    // Per prefix, each name's digit count and number; (0, 0) is a name with no number.
    let mut groups: BTreeMap<Text, Vec<(usize, u64)>> = BTreeMap::new();
    for name in names {
        let name = name.as_ref();
        let (prefix, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (prefix, entry) = parse_number(digits).map_or((name, (0, 0)), |number| (prefix, (digits.len(), number)));
        groups.entry(prefix.into()).or_default().push(entry);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by(|a, b| natural::compare(&a.0, &b.0));
    let mut entries = Vec::new();
    for (prefix, mut numbers) in groups {
        numbers.sort_unstable();
        numbers.dedup();
        let (bare, numbers) = numbers.split_at(usize::from(numbers[0].0 == 0));
        entries.extend(bare.iter().map(|_| prefix.to_string()));
        match numbers {
            [] => {}
            [(width, number)] => entries.push(format!("{prefix}{number:0width$}")),
            _ => entries.push(format!("{prefix}[{}]", ranges(numbers))),
        }
    }
    entries.join(",")
}

fn ranges(numbers: &[(usize, u64)]) -> String {
    // A number gains a digit without breaking the range only at 9 to 10, 99 to 100 and so on.
    let follows = |&(width, a): &(usize, u64), &(next_width, b): &(usize, u64)| {
        a + 1 == b && (width == next_width || (b == 10u64.pow(width as u32) && next_width == width + 1))
    };
    let mut text = String::new();
    for run in numbers.chunk_by(follows) {
        let ((width, first), (_, last)) = (run[0], run[run.len() - 1]);
        let _ = write!(text, "{}{first:0width$}", if text.is_empty() { "" } else { "," });
        if last > first {
            let _ = write!(text, "-{last:0width$}");
        }
    }
    text
}

/// The folded names, or their start and their number.
pub fn abridged(nodes: &[Text]) -> String {
    abridge(&fold(nodes))
}

/// A list that [`fold`] wrote, or its start and its number of names.
pub fn abridge(folded: &str) -> String {
    const MAX_SHOWN_BYTES: usize = 48;
    let Some((start, _)) = folded.get(..MAX_SHOWN_BYTES).and_then(|start| start.rsplit_once(',')) else {
        return folded.into();
    };
    // Every comma, in brackets or not, ends one name or one range.
    let (mut names, mut in_brackets) = (0, false);
    for entry in folded.split(',') {
        let opened = entry.split_once('[');
        in_brackets |= opened.is_some();
        let range =
            opened.map_or(entry, |(_, range)| range).trim_end_matches(']').split_once('-').filter(|_| in_brackets);
        names += range.and_then(|(low, high)| parse_number(high)?.checked_sub(parse_number(low)?)).unwrap_or(0) + 1;
        in_brackets &= !entry.ends_with(']');
    }
    format!("{start},... ({})", crate::counted(names as usize, "node"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn lists_fold_as_slurm_writes_them() {
        assert_eq!(
            fold(["gpu003", "gpu001", "gpu002", "gpu070", "login", "n9", "n10"]),
            "gpu[001-003,070],login,n[9-10]"
        );
        assert_eq!(expand("r[1-2]n[08-09]-ib, x").unwrap(), ["r1n08-ib", "r1n09-ib", "r2n08-ib", "r2n09-ib", "x"]);
    }

    #[test]
    fn bad_and_huge_lists_are_refused() {
        for list in ["a[1-", "a]", "a[2-1]", "a[x]", "a[]", "a[1-250001]", "a[1-999]b[1-999]", "a[1-250000],b"] {
            assert!(expand(list).is_err(), "{list}");
        }
        assert_eq!(expand("a[1-250000]").unwrap().len(), MAX_HOSTS);
    }

    #[test]
    fn expanding_a_folded_list_gives_the_names_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut name = || {
                let (prefix, width) = (rng.choice(["gpu", "n", "r1n", "a-"]).unwrap(), rng.usize(..4));
                Text::from(format!(
                    "{prefix}{:0width$}{}",
                    rng.u32(..12) + 94 * rng.u32(..2),
                    ["", "", "x"][rng.usize(..3)]
                ))
            };
            let names: BTreeSet<Text> = (0..60).map(|_| name()).collect();
            let mut expanded = expand(&fold(&names)).unwrap();
            expanded.sort();
            assert!(abridge(&fold(&names)).ends_with(&format!("({} nodes)", names.len())));
            assert_eq!(expanded, Vec::from_iter(names));
        }
    }
}
