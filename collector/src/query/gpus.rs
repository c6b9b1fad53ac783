//! The listing with one row for each GPU.

use gpucensus_model::{Field, sheet::Column};

use super::{
    Answer, Query,
    answer::Rows,
    columns,
    order::Ranks,
    selection::{Selection, Unit},
};
use crate::Error;

pub struct GpuRows {
    pub fields: Vec<Field>,
    /// Each is one row.
    pub gpus: Vec<Unit>,
}

pub fn answer(selection: Selection, query: &Query) -> Result<Answer, Error> {
    let snapshot = &selection.snapshot;
    let mut fields = columns::choose(columns::names(&query.columns), |name| columns::fields(snapshot, name))?;
    if fields.is_empty() {
        fields.extend(Field::all().filter(Field::is_core));
    }
    let keys = columns::sort_keys(&query.sort, columns::field)?;
    let mut gpus = Vec::with_capacity(selection.gpus.min(query.limit.unwrap_or(usize::MAX)));
    if keys.is_empty() {
        gpus.extend(query.page(selection.units().flat_map(Unit::each_row)));
    } else {
        let units = selection.units_alike_in(keys.iter().map(|key| &key.by));
        let mut ranks = Ranks::new(units.len());
        keys.iter().for_each(|key| ranks.then_by_field(snapshot, &units, &key.by, key.descending));
        gpus.extend(query.page(ranks.sorted(units).into_iter().flat_map(Unit::each_row)));
    }
    let Selection { snapshot, gpus: total, notes, .. } = selection;
    let columns = fields.iter().map(Column::from).collect();
    Ok(Answer {
        columns,
        total,
        notes,
        snapshot,
        rows: Rows::Gpus(GpuRows { fields, gpus }),
        total_row: None,
        turn: None,
    })
}
