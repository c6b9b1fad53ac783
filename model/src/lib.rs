//! What a GPU fleet is: reports, nodes, the field catalogue, host lists and CUDA facts. No I/O and no async.

pub mod attributes;
mod audit;
pub mod bulletins;
pub mod capability;
mod card_labels;
pub mod catalogue;
mod cell;
mod change;
mod counted;
pub mod drivers;
pub mod faults;
pub mod filter;
mod gpu;
pub mod hostlist;
mod identity;
pub mod limits;
pub mod memory;
pub mod natural;
mod node;
mod open_enum;
pub mod pci;
mod printable;
mod problem;
mod report;
pub mod run;
pub mod sheet;
pub mod shell;
mod text_form;
pub mod time;
mod value;
mod version;

pub use attributes::{Attributes, CardAttributes};
pub use audit::{Audit, CardKey, Finding, Severity, Silenced, Unchecked, Waived};
pub use card_labels::{CardLabels, Labelled, Labelling, plain_serial};
pub use catalogue::{Field, Row, fields};
pub use cell::{cell_text, push_cell};
pub use change::{Change, ChangeKind};
pub use counted::counted;
pub use filter::{Filter, FilterError};
pub use gpu::{Gpu, GpuSpec, GpuState, MigInstance, PeerSet, RECOVERY_ACTIONS};
pub use identity::{GpuUuid, PciAddress};
pub use node::{Labels, LastSeen, Node, NodeStatus, System};
pub use open_enum::ForeignName;
pub use printable::{printable, printable_lines};
pub use problem::{Problem, ProblemCode};
pub use report::Report;
pub use text_form::ParseError;
pub use value::{Kind, Value};
pub use version::{ComputeCapability, CudaVersion, DriverVersion};

/// A string that needs no allocation up to 24 bytes, which covers names, serials and most models.
pub type Text = compact_str::CompactString;
