//! Reads a table of labels, as a spreadsheet saves it: one column names a card or a node, and each other is a label.

mod dates;

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use csv::StringRecord;
use gpucensus_model::{Labelled, Labelling, Labels, Text, limits, plain_serial};

use crate::{
    input::excerpt,
    spreadsheet::{cell, separator},
};

pub const MAX_BYTES: usize = 64 << 20;
/// Lines of titles and notes above the header.
const MAX_TITLE_LINES: usize = 50;
const MAX_COLUMNS: usize = 1000;

/// Whose labels a table holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Cards,
    Nodes,
}

/// A column that can name a row's subject, the surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Naming {
    Serial,
    Uuid,
    Node,
}

impl Naming {
    fn of(key: &str, owner: Owner) -> Option<Self> {
        let word = key.replace(['_', '.', '-'], "");
        match (word.trim_start_matches("gpu").trim_start_matches("card"), owner) {
            ("serial" | "serials" | "serialnumber" | "serialno" | "serialnr" | "sn", Owner::Cards) => {
                Some(Self::Serial)
            }
            ("uuid", Owner::Cards) => Some(Self::Uuid),
            ("node" | "nodename" | "host" | "hostname" | "server", _) => Some(Self::Node),
            _ => None,
        }
    }
}

struct Header {
    /// Each column's heading as a label's key; empty where it has none.
    keys: Vec<Text>,
    naming: Vec<(Naming, usize)>,
}

/// An empty cell leaves its label as it is.
pub fn read(text: &str, owner: Owner) -> anyhow::Result<Vec<Labelling>> {
    ensure!(text.len() <= MAX_BYTES, "it is above the limit of {} MiB: split it", MAX_BYTES >> 20);
    ensure!(!text.contains('\0'), "it is no text file: save the spreadsheet as CSV");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (lines_above, table, header) = find_header(&text, owner)?;

    let mut rows = Vec::new();
    for record in records(table).skip(1) {
        let record = record?;
        let line = lines_above + record.position().map_or(0, csv::Position::line) as usize;
        rows.extend(header.row(&record).with_context(|| format!("line {line}"))?);
        ensure!(rows.len() <= Labelling::MAX_AT_ONCE, "it has more than {} rows: split it", Labelling::MAX_AT_ONCE);
    }
    ensure!(!rows.is_empty(), "it has no rows under its header");
    dates::standardise(&mut rows)?;
    check_repeats(&rows)?;
    Ok(rows)
}

fn records(table: &str) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mark = separator(table.lines().next().unwrap_or_default());
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(mark)
        .from_reader(table.as_bytes())
        .into_records()
}

/// The number of lines above the header, the text from it on, and the header.
fn find_header(text: &str, owner: Owner) -> anyhow::Result<(usize, &str, Header)> {
    let starts = [0].into_iter().chain(text.match_indices('\n').map(|(end, _)| end + 1));
    for (lines_above, start) in starts.take(MAX_TITLE_LINES).enumerate() {
        let table = &text[start..];
        if table.starts_with('\n') {
            continue;
        }
        let Some(Ok(first)) = records(table).next() else { continue };
        if let Some(header) = Header::new(&first, owner)? {
            return Ok((lines_above, table, header));
        }
    }
    let columns = if owner == Owner::Cards { "serial, uuid or node" } else { "node" };
    bail!("it has no header with a column named {columns}: add one, with a name for each column")
}

impl Header {
    fn new(record: &StringRecord, owner: Owner) -> anyhow::Result<Option<Self>> {
        ensure!(record.len() <= MAX_COLUMNS, "it has more than {MAX_COLUMNS} columns: remove some");
        let keys: Vec<_> = (0..record.len()).map(|column| key(cell(record, column), owner)).collect();
        let mut naming: Vec<_> =
            keys.iter().enumerate().filter_map(|(column, key)| Some((Naming::of(key, owner)?, column))).collect();
        if naming.is_empty() {
            return Ok(None);
        }
        for (column, key) in keys.iter().enumerate() {
            let heading = excerpt(cell(record, column));
            ensure!(
                !key.is_empty() || heading.is_empty() || heading == "#",
                "the column {heading:?} needs a name in the letters a to z: rename it"
            );
            ensure!(key.is_empty() || !keys[..column].contains(key), "two columns are named {key}: rename one");
        }
        naming.sort_unstable();
        Ok(Some(Self { keys, naming }))
    }

    /// `None` for an empty row, a repeated header, or a total or note under the table.
    fn row(&self, record: &StringRecord) -> anyhow::Result<Option<Labelling>> {
        let filled = (0..record.len()).filter(|&column| !cell(record, column).is_empty()).count();
        // Where cards have a column of their own, an empty cell there must not stand for a whole node's cards.
        let is_usable = |naming: Naming| naming != Naming::Node || self.naming[0].0 == Naming::Node;
        let mut names = self
            .naming
            .iter()
            .filter(|it| is_usable(it.0))
            .map(|&(naming, column)| (naming, column, cell(record, column)));
        let Some((naming, column, name)) = names.find(|(.., name)| !name.is_empty()) else {
            ensure!(filled <= 1, "the column {} is empty: fill it, or remove the row", self.keys[self.naming[0].1]);
            return Ok(None);
        };
        let is_total = name.trim_end_matches(':').eq_ignore_ascii_case("total");
        if is_total || key(name, Owner::Cards) == self.keys[column] || (filled == 1 && name.contains([' ', '`'])) {
            return Ok(None);
        }
        let has_spare_cell = (self.keys.len()..record.len()).any(|column| !cell(record, column).is_empty());
        ensure!(!has_spare_cell, "it has more cells than the header: put a value that holds the separator in quotes");

        let is_label = |column: usize| !self.keys[column].is_empty() && self.naming.iter().all(|it| it.1 != column);
        let cells = (0..self.keys.len()).filter(|&column| is_label(column) && !cell(record, column).is_empty());
        let set: Labels = cells.map(|column| (self.keys[column].clone(), cell(record, column).into())).collect();
        limits::check_labels(&set)?;
        Ok(Some(Labelling { subject: subject(naming, name)?, set, remove: Vec::new() }))
    }
}

fn subject(naming: Naming, name: &str) -> anyhow::Result<Labelled> {
    limits::check_text("the name", name, limits::MAX_TEXT)?;
    match naming {
        Naming::Uuid => Ok(Labelled::Uuid(name.parse()?)),
        Naming::Node => Ok(Labelled::Node(name.into())),
        Naming::Serial => {
            let is_rounded = name.to_ascii_lowercase().contains("e+");
            ensure!(
                !is_rounded,
                "the spreadsheet has rounded the serial number to {name}: format that column as text, and save it again"
            );
            // A column of numbers can be saved with a decimal place.
            Ok(Labelled::card(name.strip_suffix(".0").unwrap_or(name)))
        }
    }
}

/// `Warranty End` is `warranty_end`. A heading of our own exports, `card.owner`, is `owner`.
fn key(heading: &str, owner: Owner) -> Text {
    let heading = heading.to_lowercase();
    let heading = heading.strip_prefix(if owner == Owner::Cards { "card." } else { "label." }).unwrap_or(&heading);
    let words =
        heading.split(|c: char| !(c.is_ascii_alphanumeric() || "-.".contains(c))).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").trim_matches(['-', '.', '_']).into()
}

fn check_repeats(rows: &[Labelling]) -> anyhow::Result<()> {
    let mut seen = HashMap::new();
    for row in rows {
        let subject = match &row.subject {
            Labelled::Serial(serial) => Labelled::Serial(plain_serial(serial)),
            other => other.clone(),
        };
        for (key, value) in &row.set {
            if let Some(other) = seen.insert((subject.clone(), key), value).filter(|other| *other != value) {
                bail!("{} is listed twice, with {key} {other:?} and {value:?}: keep one", row.subject);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "serial,warranty_end,owner\n0321,2029-03-14,Physics\n1654,2029-11-02,\"Lab, 2\"\n";

    #[test]
    fn a_table_as_people_save_it_reads_like_a_clean_one() {
        let clean = read(CLEAN, Owner::Cards).unwrap();
        assert_eq!(
            clean[1].set,
            Labels::from([("owner".into(), "Lab, 2".into()), ("warranty_end".into(), "2029-11-02".into())])
        );
        for text in [
            "Delivery 7;;\r\n;;\r\nS/N;Warranty End;OWNER\r\n=\"0321\";14.03.2029;Physics\r\n;;\r\n1654;2.11.2029;Lab, 2\r\nTotal;2;\r\n",
            "Host\tSerial Number\tWarranty end\tOwner\t\ng1\t'0321\t3/14/2029\tPhysics\ng1\t1654\t11/2/2029\tLab, 2",
            "serial|card.warranty_end|card.owner\r0321|14 Mar 2029|Physics\r1654|2029/11/02 00:00:00|Lab, 2\r",
        ] {
            assert_eq!(read(text, Owner::Cards).unwrap(), clean, "{text}");
        }
    }

    #[test]
    fn a_doubtful_table_is_refused_with_the_cause() {
        for (text, cause) in [
            ("owner\nPhysics\n", "no header"),
            ("serial,owner\n1.65E+12,a\n", "rounded"),
            ("serial,end\n1,03/04/2029\n", "day or the month"),
            ("serial,warranty end\n1,47191\n", "number for a day"),
            ("serial,owner\n1,a\n01,b\n", "listed twice"),
            ("serial,node,owner\n,g1,a\n", "serial is empty"),
            ("serial,owner\n1,Lab, 2\n", "more cells"),
        ] {
            let error = format!("{:#}", read(text, Owner::Cards).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn no_damage_makes_it_panic_or_give_an_invalid_label() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut text: Vec<_> = CLEAN.chars().collect();
            for _ in 0..3 {
                let position = random.usize(..text.len());
                text[position] = random.choice(['"', ',', ';', '\n', '\r', 'é', '/', '9', ' ']).unwrap();
            }
            for row in read(&String::from_iter(text), Owner::Cards).unwrap_or_default() {
                assert_eq!(limits::check_labels(&row.set), Ok(()));
            }
        }
    }
}
