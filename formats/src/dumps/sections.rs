//! Tells the format from the content: finds where each tool's output starts in a host's lines, and calls its reader.

use super::{
    Dump, Found, Remark, Tool, devicequery, excerpt, failure,
    paste::{Host, Line, is_chatter},
    probe, smi,
};

/// Each is copied for every host, so few bytes could ask for much memory.
const MAX_SHARED_DUMPS: usize = 8;

/// What a line says about the output that it is in.
pub enum Sign {
    /// It is the first line.
    Opens,
    /// It is one of this tool's lines. It opens an output whose top was not pasted.
    Belongs,
}

pub fn read(host: &Host<'_>) -> Found {
    let mut found = Found::default();
    let lines = host.lines.as_slice();
    let starts = starts(lines);
    for (position, &(tool, start)) in starts.iter().enumerate() {
        let end = starts.get(position + 1).map_or(lines.len(), |next| next.1);
        read_section(tool, &lines[start..end], &mut found);
        if found.refusal().is_some() {
            return found;
        }
    }
    // Failures are looked for in every line: they go to standard error, and land anywhere in the output.
    if found.dumps.iter().all(|dump| dump.tool != Tool::Probe) {
        failure::note_warnings(lines, &mut found.dumps);
        found.dumps.extend(failure::read(lines));
    }
    if let ([], [], [first, ..]) = (&*found.dumps, &*found.errors, lines) {
        found.errors.push(not_a_dump(first, lines));
    }
    name_after(host, found)
}

fn starts(lines: &[Line<'_>]) -> Vec<(Tool, usize)> {
    let mut starts: Vec<(Tool, usize)> = Vec::new();
    for (position, line) in lines.iter().enumerate() {
        let (text, current) = (line.text.trim(), starts.last().map(|start| start.0));
        let sign = (smi::xml::sign(text).map(|sign| (Tool::SmiXml, sign)))
            .or_else(|| Some((Tool::SmiText, smi::text::sign(text)?)))
            .or_else(|| Some((Tool::DeviceQuery, devicequery::sign(text)?)))
            .or_else(|| Some((Tool::Probe, probe::sign(text)?)))
            .or_else(|| Some((Tool::SmiCsv, smi::csv::sign(line.text, current.is_none())?)));
        match sign {
            Some((tool, Sign::Opens)) => starts.push((tool, position)),
            Some((tool, Sign::Belongs)) if current != Some(tool) => starts.push((tool, position)),
            _ => {}
        }
    }
    starts
}

fn read_section(tool: Tool, lines: &[Line<'_>], found: &mut Found) {
    match tool {
        Tool::Probe => probe::read(lines, found),
        Tool::SmiCsv => smi::csv::read(lines, found),
        Tool::SmiXml => found.add(smi::xml::read(lines)),
        Tool::SmiText => found.add(without_torn_line(lines, smi::text::read)),
        Tool::DeviceQuery => found.add(without_torn_line(lines, devicequery::read)),
        Tool::Failure => {}
    }
}

/// In a dump that was cut off, "81" may be all that is left of "81559".
fn without_torn_line(lines: &[Line<'_>], read: fn(&[Line<'_>]) -> Result<Dump, Remark>) -> Result<Dump, Remark> {
    match (read(lines), lines) {
        (Ok(dump), _) if !dump.report.partial => Ok(dump),
        (_, [whole @ .., last]) if !last.terminated && !whole.is_empty() => read(whole),
        (result, _) => result,
    }
}

fn not_a_dump(first: &Line<'_>, lines: &[Line<'_>]) -> Remark {
    let hint = |line: &Line<'_>| {
        let text = line.text;
        let names_a_gpu = ["GPU-", " MiB", "NVIDIA ", "Tesla "].iter().any(|word| text.contains(word));
        let cause = if text.contains('\0') {
            "this is not text: unpack an archive first, and save a workbook as CSV"
        } else if text.contains("| NVIDIA-SMI") || text.contains("(UUID: GPU-") {
            "nvidia-smi's table and its -L list lack most properties: save `nvidia-smi -q` instead"
        } else if names_a_gpu && text.contains([',', ';', '\t']) {
            "no header above this row names nvidia-smi's columns: use --format=csv without noheader, \
             or add a line such as `name, uuid, memory.total`"
        } else {
            return None;
        };
        Some(Remark::at(line.number, cause))
    };
    lines.iter().take(100).find_map(hint).unwrap_or_else(|| {
        let line = lines.iter().find(|line| !is_chatter(line.text)).unwrap_or(first);
        let tools = "deviceQuery, `nvidia-smi -q`, `nvidia-smi --query-gpu` or `gpucensus probe -o json`";
        Remark::at(line.number, format!("this is not the output of {tools}: {:?}", excerpt(line.text)))
    })
}

/// Gives the host's name to whatever has none, once for each of its names.
fn name_after(host: &Host<'_>, mut found: Found) -> Found {
    let Some((first, others)) = host.names.split_first() else { return found };
    if !others.is_empty() && found.dumps.len() > MAX_SHARED_DUMPS {
        let cause = format!("the limit is {MAX_SHARED_DUMPS} dumps under a heading that names several hosts");
        found.errors.push(Remark::at(found.dumps[MAX_SHARED_DUMPS].line, cause));
        found.dumps.clear();
    }
    let mut copies = Vec::new();
    for dump in found.dumps.iter_mut().filter(|dump| dump.report.node.is_empty()) {
        for name in others {
            dump.report.node = name.clone();
            copies.push(dump.clone());
        }
        dump.report.node = first.clone();
    }
    found.dumps.extend(copies);
    let names = gpucensus_model::hostlist::fold(&host.names);
    found.remarks().filter(|remark| remark.node.is_none()).for_each(|remark| remark.node = Some(names.as_str().into()));
    found
}
