//! Our own JSON: the report of `probe -o json`, or the array of them that `import --dry-run` prints.

use gpucensus_model::Report;
use serde::de::DeserializeOwned;

use super::{
    Dump, Found, Remark, Tool,
    paste::{self, Line},
    sections::Sign,
};

const LEAST_MEAN_OBJECT_BYTES: usize = 100;

pub fn sign(line: &str) -> Option<Sign> {
    let inside = line.strip_prefix('[').unwrap_or(line).trim_start();
    let opens_an_object =
        inside.strip_prefix('{').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('"'));
    (line == "[" || opens_an_object).then_some(Sign::Belongs)
}

/// Reads one document after another. Lines between them, such as prompts, are passed over.
pub fn read(lines: &[Line<'_>], found: &mut Found) {
    let text = paste::join(lines);
    // Each object becomes a GPU of several hundred bytes, however little it says.
    let objects = text.matches('{').count();
    if objects > 10_000 && text.len() < objects * LEAST_MEAN_OBJECT_BYTES {
        return found.errors.push(Remark::at(
            lines[0].number,
            "this JSON is not what `gpucensus probe -o json` prints: its objects are nearly empty",
        ));
    }
    let (mut rest, mut lines_before) = (text.as_str(), 0);
    while let Some((line, after)) = rest.split_once('\n') {
        let read = match sign(line.trim()) {
            None => Ok((Vec::new(), rest.len() - after.len())),
            Some(_) if line.trim_start().starts_with('[') => first_document::<Vec<Report>>(rest),
            Some(_) => first_document::<Report>(rest).map(|(report, length)| (vec![report], length)),
        };
        match read {
            Ok((reports, length)) => {
                let line = paste::number_in_file(lines, lines_before + 1);
                found.dumps.extend(reports.into_iter().map(|report| Dump { report, ..Dump::new(Tool::Probe, line) }));
                lines_before += rest[..length].matches('\n').count();
                rest = &rest[length..];
            }
            Err(error) => {
                let line = paste::number_in_file(lines, lines_before + error.line());
                return found.errors.push(Remark::at(line, explain(&error)));
            }
        }
    }
}

/// With its length in bytes.
fn first_document<T: DeserializeOwned + Default>(text: &str) -> serde_json::Result<(T, usize)> {
    let mut documents = serde_json::Deserializer::from_str(text).into_iter();
    let document = documents.next().transpose()?;
    Ok(document.map_or((T::default(), text.len()), |document| (document, documents.byte_offset())))
}

fn explain(error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "the JSON is cut off: save `gpucensus probe -o json` again".into();
    }
    // Its own line number counts neither blank lines nor other hosts'.
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
    format!("this JSON is not what `gpucensus probe -o json` prints: {}", super::excerpt(cause))
}
