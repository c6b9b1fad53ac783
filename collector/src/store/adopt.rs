//! Completes the rows that a collector of schema 1 wrote. It runs at every start, not only after the migration, because
//! in a rolling upgrade older collectors go on writing until the last one is replaced.

use gpucensus_model::{Gpu, GpuSpec, GpuState, faults};

use super::{Result, Session, cell::Row};

const SPECS: &str =
    "SELECT id, properties FROM gpu_specs WHERE id IN (SELECT spec_id FROM gpu_versions WHERE verdict IS NULL)";
const CARDS: &str = "INSERT INTO cards (at, uuid, node_id, serial)
    SELECT min(at), uuid, node_id, coalesce(serial, '') FROM gpu_versions WHERE verdict IS NULL AND uuid IS NOT NULL
    GROUP BY uuid, node_id, coalesce(serial, '') ON CONFLICT DO NOTHING";

impl Session {
    pub(super) async fn adopt_older_rows(&mut self) -> Result<()> {
        let first = self.fetch("SELECT at FROM gpu_versions WHERE verdict IS NULL LIMIT 1", Vec::new(), |_| Ok(()));
        if first.await?.is_empty() {
            return Ok(());
        }
        self.begin_writing().await?;
        self.execute(CARDS, Vec::new()).await?;
        // The SQL views must not call a faulty card ok.
        let verdict = |row: &Row| {
            let (id, spec): (i64, GpuSpec) = (row.get("id")?, row.json("properties")?);
            Ok((id, faults::state_by_flags(&Gpu { spec: spec.into(), ..Gpu::default() })))
        };
        let verdicts = self.fetch(SPECS, Vec::new(), verdict).await?;
        for state in [GpuState::Faulty, GpuState::Unusable] {
            let ids: Vec<_> = verdicts.iter().filter(|it| it.1 == state).map(|it| it.0).collect();
            if !ids.is_empty() {
                let of_specs = super::read::among("spec_id", ids);
                let sql =
                    format!("UPDATE gpu_versions SET verdict = $1 {of_specs} AND verdict IS NULL AND state = 'ok'");
                self.execute(&sql, vec![state.to_string().into()]).await?;
            }
        }
        self.execute("UPDATE gpu_versions SET verdict = state WHERE verdict IS NULL", Vec::new()).await?;
        self.commit().await
    }
}
