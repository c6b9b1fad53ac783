//! A node or a card, laid out for people. Unknown properties are left out.

use gpucensus_model::{Field, Kind, Row, Severity, Value, cell_text, counted, fields::*};

use super::Found;
use crate::output::{self, Column, Format, changes, findings};

const GPU_COLUMNS: [Field; 8] = [INDEX, MODEL, CC, MEMORY, PCI, SERIAL, UUID, STATE];

pub fn print(found: &Found) -> anyhow::Result<()> {
    // The findings tell of the problems, and of much else.
    let fields: Vec<_> = found.fields().into_iter().filter(|field| *field != PROBLEMS).collect();
    if let Some(node) = found.node() {
        print_properties(fields.iter().filter(|field| !field.scope().is_of_gpu()), node.row())?;
        let gpus = node.rows().map(|row| GPU_COLUMNS.iter().map(|field| field.value(row)).collect());
        print_section(&GPU_COLUMNS, gpus.collect())?;
    } else {
        for (position, row) in found.rows().enumerate() {
            if position > 0 {
                output::print_line("")?;
            }
            print_properties(fields.iter(), row)?;
        }
    }
    print_mig_instances(found.rows())?;
    if !found.findings.is_empty() {
        output::print_line("")?;
        findings::print(&found.findings)?;
    }
    print_section(changes::table_columns(), found.history.iter().map(|it| changes::table_row(it).to_vec()).collect())
}

/// What a vendor's return form asks for, on one screen.
pub fn print_card(found: &Found) -> anyhow::Result<()> {
    const FIELDS: [Field; 12] = [MODEL, SERIAL, UUID, PART_NUMBER, VBIOS, MEMORY, STATE, NODE, PCI, DRIVER, OS, KERNEL];
    const LAST_CHANGES: usize = 5;
    for (position, row) in found.rows().enumerate() {
        if position > 0 {
            output::print_line("")?;
        }
        print_properties(FIELDS.iter().chain(&Vec::from_iter(Field::card_labels_of(row.gpu))), row)?;
    }
    print_mig_instances(found.rows())?;
    let faults: Vec<_> = found.findings.iter().filter(|finding| finding.severity < Severity::Info).collect();
    if !faults.is_empty() {
        output::print_line("")?;
        findings::print_briefly(&faults)?;
    }
    let (earlier, last) = found.history.split_at(found.history.len().saturating_sub(LAST_CHANGES));
    print_section(changes::table_columns(), last.iter().map(|it| changes::table_row(it).to_vec()).collect())?;
    let earlier =
        if earlier.is_empty() { String::new() } else { format!(", and {}", counted(earlier.len(), "earlier change")) };
    output::note(format_args!("--all adds every property and CUDA attribute{earlier}"));
    Ok(())
}

fn print_properties<'a>(fields: impl Iterator<Item = &'a Field>, row: Row<'_>) -> anyhow::Result<()> {
    let property = |field: &Field| {
        let value = Some(field.value(row)).filter(|value| !value.is_null())?;
        let unit = if field.kind() == Kind::Integer { field.unit() } else { "" };
        let text = format!("{} {unit}", cell_text(&value, field.kind()));
        Some([Value::Text(field.name()), text.trim_end().to_owned().into()])
    };
    output::print_rows(Format::Table, ["field", "value"], fields.filter_map(property))
}

fn print_mig_instances<'a>(rows: impl Iterator<Item = Row<'a>>) -> anyhow::Result<()> {
    let instances = rows.filter_map(|row| row.gpu).flat_map(|gpu| {
        let instances = gpu.mig_devices.iter();
        instances
            .map(|it| vec![gpu.index.into(), (&it.profile).into(), it.memory.into(), it.sms.into(), (&it.uuid).into()])
    });
    let columns =
        ["index".into(), "mig_profile".into(), Column::new("memory", Kind::Size), "sms".into(), "uuid".into()];
    print_section(columns, instances.collect())
}

/// A table after an empty line, if it has rows.
fn print_section(columns: impl IntoIterator<Item: Into<Column>>, rows: Vec<Vec<Value<'_>>>) -> anyhow::Result<()> {
    if !rows.is_empty() {
        output::print_line("")?;
    }
    output::print_rows(Format::Table, columns, rows)
}
