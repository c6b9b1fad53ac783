//! `nvidia-smi --query-gpu=... --format=csv`, for one node or, with a column that names them, for many.

use std::collections::HashMap;

use csv::StringRecord;
use gpucensus_model::Text;

use super::{
    card::Card,
    table::{self, Property, plain},
    value,
};
use crate::dumps::{
    Dump, Found, Remark, Tool, excerpt, failure,
    paste::{self, Line, is_chatter},
    sections::Sign,
};
use crate::spreadsheet::{cell, separator};

/// The first of these that a row fills names its node. nvidia-smi has a `hostname` of its own, mostly `[N/A]`.
const NODE_COLUMNS: [&str; 6] = ["node", "nodename", "host", "server", "machine", "hostname"];
/// Twice the number of nvidia-smi's fields.
const MAX_COLUMNS: usize = 600;

/// Eight GPUs in each node of the largest inventory.
const MAX_ROWS: usize = 2_000_000;

struct Header {
    separator: u8,
    width: usize,
    node_columns: Vec<usize>,
    /// With the unit that the header gives.
    properties: Vec<(usize, Property, String)>,
    /// It has times, and nothing that tells one GPU's next sample from another GPU.
    may_repeat: bool,
    /// Why this is some other table, whose rows are not a node's GPUs.
    foreign: Option<&'static str>,
    ignored: Vec<String>,
}

/// A lone word, such as `name`, is a header only above everything else.
pub fn sign(line: &str, is_first: bool) -> Option<Sign> {
    // Headers have no colon or tag, and rows nearly always a number.
    let may_be_header = !line.contains([':', '<']) && (is_first || line.contains([',', ';', '\t', '|']));
    let has_number =
        || line.split([',', ';', '\t', '|']).any(|cell| cell.trim_matches([' ', '"']).starts_with(char::is_numeric));
    (may_be_header && !has_number() && !is_chatter(line)).then(|| Header::parse(line))?.map(|_| Sign::Opens)
}

impl Header {
    fn parse(line: &str) -> Option<Self> {
        let separator = separator(line);
        let cells: Vec<_> = line.split(char::from(separator)).take(MAX_COLUMNS + 1).map(name_and_unit).collect();
        let column = |name: &str| cells.iter().position(|cell| cell.0 == name);
        let properties = cells.iter().enumerate();
        let properties: Vec<_> = properties
            .filter_map(|(column, (name, unit))| Some((column, table::in_csv(name)?, unit.clone())))
            .collect();
        let node_columns: Vec<_> = NODE_COLUMNS.into_iter().filter_map(column).collect();
        let is_read = |column: usize| node_columns.contains(&column) || properties.iter().any(|it| it.0 == column);
        let names = line.split(char::from(separator)).take(MAX_COLUMNS).map(|name| excerpt(name).trim_matches('"'));
        let ignored = names.enumerate().filter(|(column, name)| !is_read(*column) && !name.is_empty());
        let ignored: Vec<_> = ignored.map(|(_, name)| name.to_owned()).collect();
        let foreign = if cells.len() > MAX_COLUMNS {
            Some("it has more columns than the limit of 600")
        } else if column("pid").is_some() {
            Some("it lists processes: use --query-gpu")
        } else if column("model").is_some() && !properties.iter().any(|column| column.1 == Property::Name) {
            Some("it has a `model` column, where nvidia-smi has `name`; for gpucensus's own data, use `probe -o json`")
        } else if !describes_gpus(&properties, &ignored) {
            Some("it describes no GPU; to keep a card's purchase, warranty or owner, use `gpucensus card label --file`")
        } else {
            None
        };
        let tells_apart =
            |column: &(_, Property, _)| matches!(column.1, Property::Uuid | Property::Index | Property::BusId);
        let may_repeat = column("timestamp").is_some() && !properties.iter().any(tells_apart);
        // Words such as "name" and "count" also head tables of other things, and stand in titles.
        let is_field = |cell: &str| !cell.split('[').next().unwrap_or_default().trim().contains(' ');
        let sure = properties.iter().filter(|it| it.1 != Property::Taken).count() > 1
            || line.split(char::from(separator)).all(is_field);
        let header = Self { separator, width: cells.len(), node_columns, properties, may_repeat, foreign, ignored };
        (header.properties.iter().any(|it| it.1 != Property::Taken) && (sure || !header.node_columns.is_empty()))
            .then_some(header)
    }

    /// Empty if the row names none.
    fn node<'a>(&self, row: &'a StringRecord) -> &'a str {
        self.node_columns.iter().find_map(|&column| value::known(cell(row, column))).unwrap_or_default()
    }
}

/// A table of assets only names its cards. So may nvidia-smi, but its own columns are spelt as `temperature.gpu` is.
fn describes_gpus(properties: &[(usize, Property, String)], ignored: &[String]) -> bool {
    use Property::*;
    let has = |test: fn(Property) -> bool| properties.iter().any(|column| test(column.1));
    has(|it| !matches!(it, Serial | Uuid | Index | BusId | PartNumber | GpuCount | Taken))
        || (has(|it| matches!(it, Uuid | Index | BusId)) && ignored.iter().all(|name| name.contains('.')))
}

fn name_and_unit(cell: &str) -> (String, String) {
    let (name, unit) = cell.split_once(['[', '(']).unwrap_or((cell, ""));
    (plain(name), plain(unit))
}

/// `lines` start with a header.
pub fn read(lines: &[Line<'_>], found: &mut Found) {
    let Some(header) = Header::parse(lines[0].text) else { return };
    if let Some(cause) = header.foreign {
        return found
            .errors
            .push(Remark::at(lines[0].number, format!("this is not nvidia-smi's table of GPUs: {cause}")));
    }
    found.ignored_columns.extend(header.ignored.iter().cloned());
    let text = paste::join(lines);
    let mut reader = csv::ReaderBuilder::new().delimiter(header.separator).flexible(true).from_reader(text.as_bytes());
    let mut nodes = Nodes::default();
    let (mut row, mut last_row) = (StringRecord::new(), lines[0].number);
    // The text is UTF-8, and rows may have any length, so the reader has nothing to fail on.
    while let Ok(true) = reader.read_record(&mut row) {
        let position = row.position().map_or(1, |position| position.line() as usize).clamp(1, lines.len());
        let line = lines[position - 1];
        // A line with no separator is a remark, or all that is left of the next row.
        let is_torn = !line.terminated && last_row + 1 == line.number;
        let is_row = row.len() > 1 || header.width == 1 || is_torn;
        if is_row && !is_chatter(cell(&row, 0)) && !failure::is_failure(line.text) {
            last_row = line.number;
            nodes.read_row(&header, &row, line, position == lines.len(), found);
            let too_many_gpus =
                || Remark::at(line.number, format!("the limit is {MAX_ROWS} rows in a table: split it"));
            let past_limit = paste::check_hosts(nodes.dumps.len(), &line)
                .err()
                .or_else(|| (position > MAX_ROWS).then(too_many_gpus));
            if past_limit.is_some() || found.refusal().is_some() {
                return found.errors.extend(past_limit);
            }
        }
    }
    if nodes.dumps.is_empty() {
        let mut dump = Dump::new(Tool::SmiCsv, lines[0].number);
        dump.mark_incomplete("the dump is cut off after its header");
        let nameless = || Remark::at(lines[0].number, "there is no row under this header");
        return found.add(header.node_columns.is_empty().then_some(dump).ok_or_else(nameless));
    }
    nodes.dumps.into_iter().for_each(|dump| found.add(dump.map(finish)));
}

/// A node with a row that cannot be read is left out whole: it would seem to have lost a GPU.
#[derive(Default)]
struct Nodes {
    dumps: Vec<Result<Dump, Remark>>,
    positions: HashMap<Text, usize, foldhash::fast::RandomState>,
}

impl Nodes {
    fn read_row(&mut self, header: &Header, row: &StringRecord, line: Line<'_>, is_last: bool, found: &mut Found) {
        let is_blank = |column: usize| cell(row, column).is_empty();
        if (0..row.len()).all(is_blank) {
            return;
        }
        let cut_off = is_last && row.len() < header.width;
        let identities = header
            .properties
            .iter()
            .filter(|column| matches!(column.1, Property::Name | Property::Uuid | Property::Index | Property::BusId));
        let mut identities = identities.map(|column| column.0).peekable();
        let nameless = identities.peek().is_some() && identities.all(is_blank);
        // As in the row of totals that people add.
        let is_a_number = |column: usize| cell(row, column).parse::<u64>().is_ok();
        let nameless = nameless || header.properties.iter().any(|it| it.1 == Property::Name && is_a_number(it.0));
        if !cut_off && (nameless || header.properties.iter().all(|column| is_blank(column.0))) {
            return found.warnings.push(Remark::at(line.number, "the row is passed over, because it names no GPU"));
        }
        let name = header.node(row);
        if cut_off
            && !header.node_columns.is_empty()
            && header.node_columns.iter().any(|&column| column + 1 >= row.len())
        {
            // The row's node is unknown, and most likely that of the row above.
            if let Some(Ok(dump)) = self.dumps.last_mut() {
                return dump.check_complete(false);
            }
        }
        let position = *self.positions.entry(name.into()).or_insert_with(|| {
            let mut dump = Dump::new(Tool::SmiCsv, line.number);
            dump.report.node = name.into();
            self.dumps.push(Ok(dump));
            self.dumps.len() - 1
        });
        let Ok(dump) = &mut self.dumps[position] else { return };
        let read = if cut_off {
            dump.check_complete(false);
            Ok(())
        } else if row.len() < header.width || !(header.width..row.len()).all(is_blank) {
            Err(format!("the row has {} cells, and its header {}: {:?}", row.len(), header.width, excerpt(line.text)))
        } else if name.is_empty() && header.node_columns.iter().any(|&column| is_blank(column)) {
            Err("the row names no node: fill in its node column".into())
        } else if header.may_repeat && !dump.report.gpus.is_empty() {
            Err("this row may be another GPU or the same one later: add index or uuid to --query-gpu".into())
        } else {
            read_card(header, row, dump)
        };
        if let Err(cause) = read {
            self.dumps[position] = Err(Remark { line: Some(line.number), ..dump.remark(cause) });
        }
    }
}

fn read_card(header: &Header, row: &StringRecord, dump: &mut Dump) -> Result<(), String> {
    let mut card = Card::new();
    for (column, property, unit) in &header.properties {
        card.set(dump, *property, cell(row, *column), unit)?;
    }
    row.iter().for_each(|cell| card.note_fault(cell));
    card.finish(dump)?;
    // Most of a card's size is its spec, which is usually that of the card before.
    if let [.., before, last] = &mut dump.report.gpus[..]
        && before.spec == last.spec
    {
        last.spec = before.spec.clone();
    }
    Ok(())
}

fn finish(mut dump: Dump) -> Dump {
    let highest_index = dump.report.gpus.iter().filter_map(|gpu| gpu.index).max();
    dump.declared = dump.declared.max(highest_index.map(|index| usize::from(index) + 1));
    if !dump.report.partial {
        dump.check_complete(true);
    }
    if highest_index.is_none() && !dump.report.partial {
        dump.number_gpus();
    }
    dump
}
