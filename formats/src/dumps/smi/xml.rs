//! `nvidia-smi -q -x`. Reading starts at the root element, so no DTD is seen and no entity can be defined or fetched.

use quick_xml::{Reader, escape::unescape, events::Event};

use super::{
    card::Card,
    table::{self, Property},
};
use crate::dumps::{
    Dump, Remark, Tool, excerpt,
    paste::{self, Line},
    sections::Sign,
};

const ROOT: &str = "<nvidia_smi_log";
/// Five times nvidia-smi's deepest.
const MAX_DEPTH: usize = 32;

pub fn sign(line: &str) -> Option<Sign> {
    (line.starts_with('<') && line.contains(ROOT)).then_some(Sign::Opens)
}

pub fn read(lines: &[Line<'_>]) -> Result<Dump, Remark> {
    let text = paste::join(lines);
    let text = &text[text.find(ROOT).unwrap_or(0)..];
    let mut reader = Reader::from_str(text);
    // nvidia-smi does not escape the names of processes.
    reader.config_mut().allow_dangling_amp = true;
    let mut dump = Dump::new(Tool::SmiXml, lines[0].number);
    let ended = read_elements(text, &mut reader, &mut dump).map_err(|cause| {
        let before = text.bytes().take((reader.buffer_position() as usize).saturating_sub(1));
        Remark::at(paste::number_in_file(lines, before.filter(|&byte| byte == b'\n').count() + 1), cause)
    })?;
    dump.check_complete(ended);
    if dump.report.gpus.is_empty() && !dump.report.partial {
        dump.mark_incomplete("the dump lists no GPU");
    }
    if dump.declared == Some(dump.report.gpus.len()) {
        dump.number_gpus();
    }
    Ok(dump)
}

/// True if the root element was closed.
fn read_elements(text: &str, reader: &mut Reader<&[u8]>, dump: &mut Dump) -> Result<bool, String> {
    // The open elements below the root, each with a slash after it, and where each starts in that.
    let (mut path, mut starts) = (String::new(), Vec::new());
    let mut card = Card::new();
    // Where the content of the innermost element starts, until it turns out to hold other elements.
    let mut value_start = None;
    loop {
        let before = reader.buffer_position() as usize;
        match reader.read_event() {
            Ok(Event::Start(_)) if starts.len() == MAX_DEPTH => {
                return Err(format!("the limit is {MAX_DEPTH} levels of elements"));
            }
            Ok(Event::Start(element)) => {
                starts.push(path.len());
                if starts.len() > 1 {
                    path.extend([element.name().0, "/"]);
                }
                value_start = Some(reader.buffer_position() as usize);
                match path.as_str() {
                    "gpu/" => {
                        card = Card::new();
                        let id = element.try_get_attribute("id").ok().flatten();
                        id.map_or(Ok(()), |id| card.set(dump, Property::BusId, &id.value, ""))?;
                    }
                    "gpu/mig_devices/mig_device/" => card.open_instance()?,
                    _ => {}
                }
            }
            Ok(Event::End(_)) => {
                let raw = value_start.take().and_then(|start| text.get(start..before));
                match (path.trim_end_matches('/'), raw) {
                    ("", _) => return Ok(true),
                    ("gpu", _) => std::mem::take(&mut card).finish(dump)?,
                    ("gpu/mig_devices", _) => card.end_instances(),
                    (path, Some(raw)) => match table::in_xml(path) {
                        Some(property) => {
                            let entity = |_| format!("{:?} uses an XML entity, which is never expanded", excerpt(raw));
                            card.set(dump, property, &unescape(raw).map_err(entity)?, "")?;
                        }
                        None => card.note_fault(raw),
                    },
                    (_, None) => {}
                }
                path.truncate(starts.pop().unwrap_or(0));
            }
            Ok(Event::Empty(element)) if element.name().0 == "mig_devices" => card.end_instances(),
            // A syntax error is a tag that the text ends in.
            Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) => {
                if path.starts_with("gpu/") {
                    card.finish(dump)?;
                }
                return Ok(false);
            }
            Ok(_) => {}
            Err(error) => return Err(format!("the XML is damaged: {}", excerpt(&error.to_string()))),
        }
    }
}
