//! `nvidia-smi -q`. Pastes lose indentation, so a line is known by its key and the heading above it.

use gpucensus_model::PciAddress;

use super::{
    card::Card,
    table::{self, Property},
};
use crate::dumps::{Dump, Remark, Tool, paste::Line, sections::Sign};

pub fn sign(line: &str) -> Option<Sign> {
    if line.starts_with('=') && line.contains("NVSMI LOG") {
        return Some(Sign::Opens);
    }
    let is_key = |key| line.strip_prefix(key).is_some_and(|rest: &str| rest.trim_start().starts_with(':'));
    (is_key("Timestamp") || is_key("Driver Version") || is_key("Attached GPUs") || gpu_address(line).is_some())
        .then_some(Sign::Belongs)
}

/// From the line that opens a GPU: `GPU 00000000:3B:00.0`.
fn gpu_address(line: &str) -> Option<&str> {
    let address = line.strip_prefix("GPU")?.trim_start();
    (address.starts_with(|c: char| c.is_ascii_digit()) && address.parse::<PciAddress>().is_ok()).then_some(address)
}

/// Where the reader is in one GPU's lines.
#[derive(Default)]
struct Place<'a> {
    heading: &'a str,
    /// The counters of ECC errors over the card's life have the same headings as those since the driver loaded.
    in_aggregate: bool,
    /// An instance has "FB Memory Usage" and "ECC Errors" of its own, and its memory comes last.
    in_instance: bool,
    /// The list of processes is the last thing that matters, and the sign that nothing was cut off.
    in_processes: bool,
}

pub fn read(lines: &[Line<'_>]) -> Result<Dump, Remark> {
    let mut dump = Dump::new(Tool::SmiText, lines[0].number);
    let mut ended = false;
    for block in lines.chunk_by(|_, next| gpu_address(next.text.trim()).is_none()) {
        let (mut card, mut place) = (Card::new(), Place::default());
        let at_start = |cause| Remark::at(block[0].number, cause);
        let address = gpu_address(block[0].text.trim());
        if let Some(address) = address {
            card.set(&mut dump, Property::BusId, address, "").map_err(at_start)?;
        }
        for line in block {
            read_line(line.text, &mut place, &mut card, &mut dump).map_err(|cause| Remark::at(line.number, cause))?;
        }
        if address.is_some() {
            // With -d, nvidia-smi prints only some parts, and neither the name nor the processes.
            ended = place.in_processes || (!card.has_seen(Property::Name) && card.has_seen(Property::Memory));
            card.finish(&mut dump).map_err(at_start)?;
        }
    }
    dump.check_complete(ended);
    if dump.declared == Some(dump.report.gpus.len()) {
        dump.number_gpus();
    }
    Ok(dump)
}

fn read_line<'a>(line: &'a str, place: &mut Place<'a>, card: &mut Card, dump: &mut Dump) -> Result<(), String> {
    let (key, value) =
        line.split_once(':').map_or((line.trim(), None), |(key, value)| (key.trim(), Some(value.trim())));
    match key {
        _ if place.in_processes => return Ok(()),
        "Processes" | "Compute Processes" => place.in_processes = true,
        "Volatile" | "Aggregate" => place.in_aggregate = key == "Aggregate",
        "Accounting Mode" | "Serial Number" => card.end_instances(),
        "MIG Device" if value.is_none() => {
            place.in_instance = true;
            card.open_instance()?;
        }
        _ => {}
    }
    let Some(value) = value else {
        place.heading = key;
        return Ok(());
    };
    match table::in_text(place.heading, key) {
        Some(Property::Memory | Property::InstanceMemory) if place.in_instance => {
            place.in_instance = false;
            card.set(dump, Property::InstanceMemory, value, "")
        }
        Some(Property::EccErrors) if place.in_instance => Ok(()),
        Some(Property::EccErrors) if place.in_aggregate => card.set(dump, Property::LifetimeEccErrors, value, ""),
        Some(property) => card.set(dump, property, value, ""),
        None => {
            card.note_fault(value);
            Ok(())
        }
    }
}
