//! Which GPU in a node's new list is which in its old one. A slot and a card are different things.

use gpucensus_model::Gpu;

/// What a GPU in the new list is, with its position in the old one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Same(usize),
    /// Another card was in its slot.
    Replaces(usize),
    New,
}

pub struct Pairing {
    /// One for each new GPU.
    pub origins: Vec<Origin>,
    /// Positions of the old GPUs that nothing continues or replaces.
    pub gone: Vec<usize>,
}

type Rule = (fn(&Gpu, &Gpu) -> bool, fn(usize) -> Origin);

/// The surest evidence first.
const RULES: [Rule; 7] = [
    (|old, new| same(old.uuid, new.uuid) && old.pci == new.pci, Origin::Same),
    (|old, new| same(old.uuid, new.uuid), Origin::Same),
    (|old, new| could_be_one_card(old, new) && same(old.pci, new.pci), Origin::Same),
    (
        |old, new| {
            could_be_one_card(old, new) && slot_unknown(old, new) && same(old.serial.as_ref(), new.serial.as_ref())
        },
        Origin::Same,
    ),
    (|old, new| could_be_one_card(old, new) && slot_unknown(old, new) && same(old.index, new.index), Origin::Same),
    (
        |old, new| could_be_one_card(old, new) && slot_unknown(old, new) && old.spec.model == new.spec.model,
        Origin::Same,
    ),
    (|old, new| same(old.pci, new.pci) || (slot_unknown(old, new) && same(old.index, new.index)), Origin::Replaces),
];

pub fn pair(old: &[Gpu], new: &[Gpu]) -> Pairing {
    let mut origins = vec![Origin::New; new.len()];
    let mut gone: Vec<usize> = (0..old.len()).collect();
    for (fits, origin_from) in RULES {
        for (gpu, origin) in new.iter().zip(&mut origins).filter(|(_, origin)| **origin == Origin::New) {
            if let Some(found) = gone.iter().position(|&position| fits(&old[position], gpu)) {
                *origin = origin_from(gone.remove(found));
            }
        }
    }
    Pairing { origins, gone }
}

fn same<T: PartialEq>(old: Option<T>, new: Option<T>) -> bool {
    old.is_some() && old == new
}

fn differ<T: PartialEq>(old: &Option<T>, new: &Option<T>) -> bool {
    old.is_some() && new.is_some() && old != new
}

fn slot_unknown(old: &Gpu, new: &Gpu) -> bool {
    old.pci.is_none() || new.pci.is_none()
}

fn could_be_one_card(old: &Gpu, new: &Gpu) -> bool {
    !(differ(&old.uuid, &new.uuid)
        || differ(&old.serial, &new.serial)
        || differ(&old.spec.pci_id, &new.spec.pci_id)
        || differ(&old.spec.cc, &new.spec.cc))
}
