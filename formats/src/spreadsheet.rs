//! What all readers of CSV files share.

use csv::StringRecord;

/// The one of the usual separators that a header has most of.
pub fn separator(header: &str) -> u8 {
    let marks = [b'|', b'\t', b';', b','].into_iter();
    marks.max_by_key(|&mark| header.matches(char::from(mark)).count()).unwrap_or(b',')
}

/// Quotes that follow nvidia-smi's ", " are not the CSV reader's to take off, and `="007"` keeps a spreadsheet's zeros.
pub fn cell(row: &StringRecord, column: usize) -> &str {
    row.get(column).unwrap_or_default().trim().trim_start_matches(['=', '\'']).trim_matches('"').trim()
}
