//! `can-run`, `targets` and `plan-driver`: the model's run rules on the GPUs that a filter chooses, as tables with a
//! conclusion.

use std::sync::Arc;

use gpucensus_model::{
    DriverVersion, Filter, Text, Value, counted, hostlist,
    run::{
        FleetVerdict, Job,
        rollout::{self, Status},
        targets::{self, Coverage},
    },
    sheet::{Column, Encoding, Writer},
};
use jiff::civil::Date;

use super::{Notes, alike::alike};
use crate::{Error, snapshot::Snapshot};

/// A table with one row for each group of nodes, and its short answer.
pub struct Groups {
    /// Without the column `nodes`, which follows them.
    pub columns: &'static [&'static str],
    pub rows: Vec<(Vec<Value<'static>>, Vec<Text>)>,
    /// Yes; and no node that the filter may mean is unread.
    pub holds: bool,
    pub conclusion: String,
    /// Where the job runs on every GPU, or which nodes can take the driver and lack it.
    pub hosts: Vec<Text>,
    pub notes: Notes,
}

impl Groups {
    pub fn headings(&self) -> Vec<Column> {
        self.columns.iter().copied().chain(["nodes"]).map(Column::from).collect()
    }

    /// The nodes are an array in JSON, and a host list in CSV.
    pub fn encode(&self, encoding: Encoding) -> Vec<u8> {
        let mut out = Vec::new();
        let mut writer = Writer::begin(encoding, &self.headings(), &mut out);
        for (values, nodes) in &self.rows {
            let nodes = match encoding {
                Encoding::Json => nodes.iter().map(Text::as_str).collect(),
                Encoding::Csv => hostlist::fold(nodes).into(),
            };
            writer.row(&[values.clone(), vec![nodes]].concat(), &mut out);
        }
        writer.end(&mut out);
        out
    }
}

/// Where a job runs.
pub struct CanRun {
    pub verdict: FleetVerdict,
    pub notes: Notes,
}

pub fn can_run(snapshot: &Arc<Snapshot>, filter: &Filter, job: &Job) -> CanRun {
    let (found, mut notes) = alike(snapshot, filter, true);
    let verdict = job.judge_fleet(&found);
    notes.hints.extend(job.notes().iter().cloned().chain(other_vendors(verdict.other_vendors)));
    if verdict.unknown_cpu > 0 {
        notes
            .hints
            .push(format!("the host's CPU architecture is not known for {}", counted(verdict.unknown_cpu, "GPU")));
    }
    CanRun { verdict, notes }
}

impl From<CanRun> for Groups {
    fn from(CanRun { verdict, notes }: CanRun) -> Self {
        let conclusion = match verdict.gpus() {
            0 => "there is no GPU to run it on".to_owned(),
            gpus => {
                let (runnable, hosts) = (verdict.runnable_gpus(), counted(verdict.hosts.len(), "node"));
                format!("it runs on {runnable} of {}, and on every GPU of {hosts}", counted(gpus, "GPU"))
            }
        };
        let holds = verdict.runs_everywhere() && !notes.misses_gpus();
        let rows = verdict.groups.into_iter().map(|group| {
            let (verdict, model) = (<&str>::from(group.verdict), group.model.map(String::from));
            let values = [
                verdict.into(),
                group.reason.into(),
                model.into(),
                group.cc.into(),
                group.driver.into(),
                group.gpus.into(),
            ];
            (values.into(), group.nodes)
        });
        let columns = &["verdict", "reason", "model", "cc", "driver", "gpus"];
        Self { columns, rows: rows.collect(), holds, conclusion, hosts: verdict.hosts, notes }
    }
}

pub fn targets(snapshot: &Arc<Snapshot>, filter: &Filter, coverage: Coverage) -> Groups {
    let (found, mut notes) = alike(snapshot, filter, true);
    let plan = targets::plan(&found, coverage);
    // A target serves every instance of a card.
    notes.mig_gpus = 0;
    notes.hints.extend(other_vendors(plan.other_vendors).into_iter().chain(remarks_on(&plan)));
    let conclusion = match (plan.uncovered_gpus, plan.builds.len()) {
        (0, 0) => "there is no GPU to build for".to_owned(),
        (0, 1) => "one build serves all these GPUs".to_owned(),
        (0, builds) => format!("no one toolkit serves all these GPUs and drivers: {builds} builds are needed"),
        (gpus, _) => format!(
            "no build serves {} on {}: the compute capability is not known, or does not go with the driver",
            counted(gpus, "GPU"),
            hostlist::abridged(&plan.uncovered_nodes)
        ),
    };
    let holds = !plan.builds.is_empty() && plan.uncovered_gpus == 0 && !notes.misses_gpus();
    let rows = plan.builds.into_iter().map(|build| {
        let values = [
            build.targets.iter().map(|cc| format!("sm_{}", cc.sm())).collect(),
            build.gencode().into(),
            build.cmake().into(),
            build.torch().into(),
            build.cuda_min.into(),
            build.cuda_max.into(),
            build.gpus.into(),
        ];
        (values.into(), build.nodes)
    });
    let columns = &["targets", "gencode", "cmake", "torch", "cuda_min", "cuda_max", "gpus"];
    Groups { columns, rows: rows.collect(), holds, conclusion, hosts: Vec::new(), notes }
}

fn remarks_on(plan: &targets::Plan) -> Vec<String> {
    let mut remarks = Vec::new();
    for build in &plan.builds {
        if let Some(level) = build.lowest_level.filter(|&level| level < build.cuda_max) {
            remarks
                .push(format!("for {}, a toolkit above {level} relies on minor-version compatibility", build.cmake()));
        }
    }
    if plan.cpu_archs.len() > 1 {
        let archs = Vec::from_iter(plan.cpu_archs.iter().map(Text::as_str)).join(", ");
        remarks.push(format!("the hosts' CPUs differ ({archs}): build for each, with a filter on cpu_arch"));
    }
    if plan.unknown_drivers > 0 {
        let gpus = counted(plan.unknown_drivers, "GPU");
        remarks.push(format!("the driver of {gpus} is not known, and may be too old for these toolkits"));
    }
    remarks
}

/// `day` decides whether `wanted` is still supported.
pub fn plan_driver(
    snapshot: &Arc<Snapshot>,
    filter: &Filter,
    wanted: DriverVersion,
    day: Date,
) -> Result<Groups, Error> {
    let (found, mut notes) = alike(snapshot, filter, false);
    let groups = rollout::plan(&found, wanted)?;
    notes.mig_gpus = 0;
    if wanted.facts().is_some_and(|branch| !branch.is_supported_on(day)) {
        notes.hints.push(format!("NVIDIA no longer supports branch {}", wanted.branch()));
    }
    let holds = !groups.iter().any(|group| group.step.status.is_obstacle()) && !notes.misses_gpus();
    let pending = groups.iter().filter(|group| group.step.status == Status::Pending);
    let (hosts, conclusion) = (pending.flat_map(|group| group.nodes.clone()).collect(), progress(&groups, wanted));
    let rows = groups.into_iter().map(|rollout::Group { step, gpus, nodes }| {
        let (status, module) = (<&str>::from(step.status), step.module.map(<&str>::from));
        (vec![status.into(), module.into(), step.reason.into(), gpus.into()], nodes)
    });
    Ok(Groups {
        columns: &["status", "module", "reason", "gpus"],
        rows: rows.collect(),
        holds,
        conclusion,
        hosts,
        notes,
    })
}

fn progress(groups: &[rollout::Group], wanted: DriverVersion) -> String {
    let count = |status| {
        groups.iter().filter(|group| group.step.status == status).map(|group| group.nodes.len()).sum::<usize>()
    };
    let there = count(Status::Done) + count(Status::Newer);
    let able = there + count(Status::Pending);
    let mut line = match (100 * there).checked_div(able) {
        Some(share) => {
            format!("on {wanted} or later: {there} of {} that can take it ({share}%)", counted(able, "node"))
        }
        None => format!("no node is known to take {wanted}"),
    };
    for status in [Status::Stranded, Status::Conflict, Status::Unknown].into_iter().filter(|&status| count(status) > 0)
    {
        line += &format!("; {}: {}", <&str>::from(status), count(status));
    }
    line
}

fn other_vendors(gpus: usize) -> Option<String> {
    (gpus > 0).then(|| format!("left out {} of other vendors, which CUDA does not use", counted(gpus, "GPU")))
}
