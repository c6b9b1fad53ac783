//! Random fleets, and random filters that come with a naive evaluator of their own: it reads the structs, and shares
//! nothing with the parser, the catalogue or the engine.

use std::{cmp::Ordering, sync::Arc};

use fastrand::Rng;
use gpucensus_model::{
    Gpu, GpuSpec, GpuState, GpuUuid, Labels, Node, NodeStatus, PciAddress, Problem, ProblemCode, Row, System,
    memory::MIB,
};

const MODELS: [&str; 4] = ["NVIDIA H100", "NVIDIA A100", "Tesla T4", "=GeForce, \"RTX\""];
const CAPABILITIES: [(&str, u32); 4] = [("7.5", 75), ("8.0", 80), ("9.0", 90), ("10.0", 100)];
/// MiB, and the size on the box.
const SIZES: [(u64, u64); 4] = [(15360, 16), (40960, 40), (81559, 80), (81920, 80)];
const DRIVERS: [(&str, [u16; 2]); 3] = [("550.127.05", [550, 127]), ("570.26", [570, 26]), ("570.124.06", [570, 124])];
const STATES: [GpuState; 5] = [GpuState::Ok, GpuState::Unusable, GpuState::Lost, GpuState::Missing, GpuState::Unknown];
const STATUSES: [NodeStatus; 4] = [NodeStatus::Online, NodeStatus::Offline, NodeStatus::Imported, NodeStatus::Retired];

pub fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

fn maybe<T: Clone>(rng: &mut Rng, items: &[T]) -> Option<T> {
    (rng.u8(..6) > 0).then(|| pick(rng, items))
}

/// Mostly the same allocation, and sometimes an equal one.
fn shared<T: Clone>(rng: &mut Rng, items: &[Arc<T>]) -> Arc<T> {
    let item = pick(rng, items);
    if rng.u8(..8) == 0 { Arc::new(T::clone(&item)) } else { item }
}

/// Node N is named `nN`.
pub fn fleet(rng: &mut Rng) -> Vec<Arc<Node>> {
    let specs = [(); 6].map(|()| {
        Arc::new(GpuSpec {
            model: maybe(rng, &MODELS).map(Into::into),
            cc: maybe(rng, &CAPABILITIES).and_then(|(text, _)| text.parse().ok()),
            memory_total: maybe(rng, &SIZES).map(|(mib, _)| mib * MIB),
            ecc: maybe(rng, &[true, false]),
            integrated: maybe(rng, &[true, false, false]),
            ..GpuSpec::default()
        })
    });
    let driver = |rng: &mut Rng| maybe(rng, &DRIVERS).and_then(|(text, _)| text.parse().ok());
    let systems = [(); 4].map(|()| Arc::new(System { driver: driver(rng), ..System::default() }));
    let rack = |rng: &mut Rng| maybe(rng, &[2, 9, 10]).map(|rack| ("rack".into(), format!("r{rack}").into()));
    let labels = [(); 4].map(|()| Arc::new(Labels::from_iter(rack(rng))));
    let count = pick(rng, &[0, 1, 10, 40, 100]);
    let node = |number| {
        let mut spec = shared(rng, &specs);
        let count = pick(rng, &[0, 1, 2, 4, 8, 11]);
        let gpu = |index| {
            spec = if rng.u8(..10) == 0 { shared(rng, &specs) } else { spec.clone() };
            if rng.u8(..4) == 0 {
                Arc::make_mut(&mut spec).power_limit = maybe(rng, &[3, 7]);
            }
            Gpu {
                serial: maybe(rng, &["S1", "s2", "S3"]).map(Into::into),
                index: maybe(rng, &[index]),
                uuid: GpuUuid::from_bytes(rng.u128(..).to_le_bytes()),
                pci: Some(PciAddress { domain: 0, bus: index, device: 0, function: 0 }),
                state: if rng.u8(..10) == 0 { pick(rng, &STATES) } else { GpuState::Ok },
                duplicate: rng.u8(..30) == 0,
                spec: spec.clone(),
                ..Gpu::default()
            }
        };
        Arc::new(Node {
            name: format!("n{number}").into(),
            gpus: (0..count).map(gpu).collect(),
            status: if rng.bool() { pick(rng, &STATUSES) } else { NodeStatus::Online },
            system: shared(rng, &systems),
            labels: shared(rng, &labels),
            problems: Vec::from_iter((rng.u8(..4) == 0).then(|| Problem::new(ProblemCode::NoDriver, "none"))),
            last_seen: None.into(),
        })
    };
    (0..count).map(node).collect()
}

type Judge = Box<dyn Fn(Row<'_>) -> Option<bool>>;

pub struct NaiveFilter {
    pub text: String,
    pub judge: Judge,
}

fn naive(text: String, judge: impl Fn(Row<'_>) -> Option<bool> + 'static) -> NaiveFilter {
    NaiveFilter { text, judge: Box::new(judge) }
}

pub fn filter(rng: &mut Rng, depth: u8) -> NaiveFilter {
    let shape = if depth == 0 { 0 } else { rng.u8(..6) };
    if shape < 2 {
        return comparison(rng);
    }
    let (a, b) = (filter(rng, depth - 1), filter(rng, depth - 1));
    match shape {
        2 => naive(format!("not {}", a.text), move |row| (a.judge)(row).map(|holds| !holds)),
        3 => naive(format!("({} or {})", a.text, b.text), move |row| match ((a.judge)(row), (b.judge)(row)) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (a, b) => a.and(b),
        }),
        _ => naive(format!("({} and {})", a.text, b.text), move |row| match ((a.judge)(row), (b.judge)(row)) {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (a, b) => a.and(b),
        }),
    }
}

fn comparison(rng: &mut Rng) -> NaiveFilter {
    let signs = ["=", "!=", "<", "<=", ">", ">="];
    let tests: [fn(Ordering) -> bool; 6] =
        [Ordering::is_eq, Ordering::is_ne, Ordering::is_lt, Ordering::is_le, Ordering::is_gt, Ordering::is_ge];
    let choice = rng.usize(..6);
    let (sign, holds) = (signs[choice], tests[choice]);
    let number_in = |text: &str| text[1..].parse::<u8>().unwrap();
    let ((cc, sm), (_, gb), (_, driver)) = (pick(rng, &CAPABILITIES), pick(rng, &SIZES), pick(rng, &DRIVERS));
    let (state, status, number) = (pick(rng, &STATES), pick(rng, &STATUSES), rng.u8(..12));
    match rng.u8(..17) {
        14 => naive(format!("power_limit {sign} {number}"), move |row| {
            Some(holds(row.gpu?.spec.power_limit?.cmp(&number.into())))
        }),
        15 => naive("serial in (s1, S2)".into(), |row| Some(row.gpu?.serial.as_ref()? != "S3")),
        16 => naive(format!("power_limit {sign} index"), move |row| {
            Some(holds(row.gpu?.spec.power_limit?.cmp(&row.gpu?.index?.into())))
        }),
        0 => naive(format!("cc {sign} {cc}"), move |row| Some(holds(row.gpu?.spec.cc?.sm().cmp(&sm)))),
        1 => naive(format!("memory {sign} {gb}GB"), move |row| {
            let bytes = row.gpu?.spec.memory_total?;
            Some(holds(SIZES.iter().find(|(mib, _)| mib * MIB == bytes)?.1.cmp(&gb)))
        }),
        2 => naive(format!("memory {sign} {gb}GiB"), move |row| {
            Some(holds(row.gpu?.spec.memory_total?.cmp(&(gb << 30))))
        }),
        3 => naive(format!("driver {sign} {}", driver[0]), move |row| {
            Some(holds(row.node.system.driver?.branch().cmp(&driver[0])))
        }),
        4 => naive(format!("driver {sign} {}.{}", driver[0], driver[1]), move |row| {
            Some(holds(row.node.system.driver?.numbers()[..2].cmp(&driver)))
        }),
        5 => naive("model ~ nvidia".into(), |row| Some(row.gpu?.spec.model.as_ref()?.starts_with("NVIDIA"))),
        6 => naive("ecc".into(), |row| row.gpu?.spec.ecc),
        7 => naive("cc is null".into(), |row| Some(row.gpu.is_none_or(|gpu| gpu.spec.cc.is_none()))),
        8 => naive(format!("index {sign} {number}"), move |row| Some(holds(row.gpu?.index?.cmp(&number)))),
        9 => naive(format!("state = {state}"), move |row| Some(row.gpu?.state == state)),
        10 => naive(format!("node_status != {status}"), move |row| Some(row.node.status != status)),
        11 => naive(format!("label.rack {sign} r9"), move |row| {
            Some(holds(number_in(row.node.labels.get("rack")?).cmp(&9)))
        }),
        12 => naive(format!("node {sign} n{number}"), move |row| Some(holds(number_in(&row.node.name).cmp(&number)))),
        _ => naive(format!("node in n[1,{number},200]"), move |row| {
            Some([1, number].contains(&number_in(&row.node.name)))
        }),
    }
}
