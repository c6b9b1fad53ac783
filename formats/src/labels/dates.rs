//! Writes the dates in a table of labels as 2029-03-14, so that they compare as text.

use std::collections::BTreeSet;

use anyhow::bail;
use gpucensus_model::{Labelling, Text};
use jiff::civil::Date;

/// These leave no doubt. Dots between numbers put the day first wherever they are used.
const PLAIN: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"];

fn parse(text: &str, formats: &[&str]) -> Option<Date> {
    let midnight = [" 00:00:00", "T00:00:00", " 00:00", " 0:00"].into_iter().find_map(|time| text.strip_suffix(time));
    let mut dates = formats.iter().filter_map(|format| Date::strptime(format, midnight.unwrap_or(text)).ok());
    // A version such as 1.2.3 is no date.
    dates.find(|date| (1990..2100).contains(&date.year()))
}

/// Spreadsheets count days from 1900, and save that count where a cell has lost its format.
fn is_a_day_number(key: &str, value: &str) -> bool {
    const WORDS: [&str; 9] =
        ["date", "end", "ends", "until", "expiry", "expires", "purchased", "delivered", "warranty"];
    let is_of_dates =
        key.rsplit(['_', '-', '.']).next().is_some_and(|word| WORDS.contains(&word)) || key.starts_with("date");
    is_of_dates && value.parse().is_ok_and(|number: u32| (32_874..73_051).contains(&number))
}

/// One date such as 14/03/2029 settles the order of day and month for the whole table.
pub fn standardise(rows: &mut [Labelling]) -> anyhow::Result<()> {
    let values: BTreeSet<Text> = rows.iter().flat_map(|row| row.set.values().cloned()).collect();
    let (mut day_first, mut month_first, mut doubtful) = (None, None, None);
    for value in &values {
        match (parse(value, &DAY_FIRST), parse(value, &MONTH_FIRST)) {
            (Some(_), None) => day_first = Some(value),
            (None, Some(_)) => month_first = Some(value),
            (one, other) if one != other => doubtful = Some(value),
            _ => {}
        }
    }
    let order = match (day_first, month_first, doubtful) {
        (Some(one), Some(other), _) => {
            bail!("{one} has the day first and {other} the month: write dates as 2029-03-14")
        }
        (None, None, Some(date)) => bail!("{date} may begin with the day or the month: write dates as 2029-03-14"),
        (Some(_), None, _) => DAY_FIRST,
        (None, ..) => MONTH_FIRST,
    };
    for (key, value) in rows.iter_mut().flat_map(|row| row.set.iter_mut()) {
        if is_a_day_number(key, value) {
            bail!(
                "{key} is {value}, which is a spreadsheet's number for a day: format that column as dates, and save it again"
            );
        }
        if let Some(date) = parse(value, &PLAIN).or_else(|| parse(value, &order)) {
            *value = date.to_string().into();
        }
    }
    Ok(())
}
