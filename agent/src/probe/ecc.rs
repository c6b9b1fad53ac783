//! Uncorrectable errors on cards without persistence mode.
//!
//! There the driver forgets its count whenever the last job ends. The count over the card's life stays, so errors show
//! as a rise in that since the agent first saw the card in this boot.

use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc};

use gpucensus_model::{GpuUuid, Report, Text};
use gpucensus_proto::private_file;
use serde::{Deserialize, Serialize};

use super::{Look, finding::ErrorCounts};

#[derive(Default)]
pub struct ErrorWatch {
    /// `None` for a single probe, which has no past.
    file: Option<PathBuf>,
    baseline: Baseline,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Baseline {
    boot_id: Option<Text>,
    /// For each card, its errors from before this boot or its last reset.
    old_errors: BTreeMap<GpuUuid, u64>,
}

impl ErrorWatch {
    /// Keeps the baseline in `file`, so that it outlasts the agent's process. A damaged file only starts it anew.
    pub fn keep_in(&mut self, file: PathBuf) {
        self.baseline = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        self.file = Some(file);
    }

    /// Sets `ecc_errors` where the driver's own count may have been forgotten.
    pub(super) fn apply(&mut self, look: &Look, report: &mut Report) {
        let before = self.baseline.clone();
        if look.host.boot_id.is_some() && self.baseline.boot_id != look.host.boot_id {
            self.baseline = Baseline { boot_id: look.host.boot_id.clone(), ..Baseline::default() };
        }
        for gpu in &mut report.gpus {
            let mut cards = look.nvml.iter().flat_map(|reading| reading.cards.values());
            let errors = cards.find(|card| card.gpu.uuid == gpu.uuid).and_then(|card| card.errors);
            let (Some(uuid), Some(ErrorCounts { since_load, ever: Some(ever) })) = (gpu.uuid, errors) else { continue };
            let before_load = ever.saturating_sub(since_load);
            let old_errors = self.baseline.old_errors.entry(uuid).or_insert(before_load);
            // With persistence mode only a reset clears the driver's count, and a reset ends the warning.
            *old_errors = if gpu.spec.persistence == Some(true) { before_load } else { before_load.min(*old_errors) };
            if gpu.spec.persistence != Some(true) && since_load == 0 && ever > 0 {
                Arc::make_mut(&mut gpu.spec).ecc_errors = self.file.is_some().then_some(ever > *old_errors);
            }
        }
        if let Some(file) = self.file.as_ref().filter(|_| self.baseline != before)
            && let Err(error) = private_file::write(file, serde_json::json!(self.baseline).to_string())
        {
            tracing::warn!("cannot write {}: {error}", file.display());
        }
    }
}
