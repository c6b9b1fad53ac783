//! The two things that only a cubin itself tells: the toolkit that built it, and whether it holds anything.

use std::io::Read;

use gpucensus_model::{CudaVersion, memory::MIB};
use object::{
    LittleEndian,
    elf::FileHeader64,
    read::elf::{FileHeader, SectionHeader},
};

/// The largest that is unpacked.
pub const MAX_BYTES: u64 = 16 * MIB;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Lz4,
    Zstd,
}

pub struct Cubin {
    pub toolkit: Option<CudaVersion>,
    /// It has no kernel and no variable. nvcc links one such into every program, and it never has PTX beside it.
    pub is_empty: bool,
}

impl Cubin {
    /// `size` is the unpacked size. `None` if `stored` is not a cubin as we know them.
    pub fn parse(stored: Vec<u8>, packing: Packing, size: u64) -> Option<Self> {
        let bytes = match packing {
            Packing::Plain => stored,
            Packing::Lz4 => lz4_flex::block::decompress(&stored, size as usize).ok()?,
            Packing::Zstd => {
                let decoder = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(&*stored, MAX_BYTES).ok()?;
                let mut bytes = Vec::new();
                decoder.take(size).read_to_end(&mut bytes).ok()?;
                bytes
            }
        };
        let (data, endian) = (bytes.as_slice(), LittleEndian);
        let header = FileHeader64::<LittleEndian>::parse(data).ok()?;
        let sections = header.sections(endian, data).ok()?;
        let holds_something = |section| {
            let kinds = [".text", ".nv.global", ".nv.constant"];
            sections
                .section_name(endian, section)
                .is_ok_and(|name| kinds.iter().any(|kind| name.starts_with(kind.as_bytes())))
        };
        let from_note = || release(sections.section_by_name(endian, b".note.nv.tkinfo")?.1.data(endian, data).ok()?);
        // Before the note, the ELF version field held it: 118 is 11.8.
        let from_header = || {
            let number = u8::try_from(header.e_version(endian)).ok().filter(|number| (30..130).contains(number))?;
            Some(CudaVersion::new(number / 10, number % 10))
        };
        Some(Self { toolkit: from_note().or_else(from_header), is_empty: !sections.iter().any(holds_something) })
    }
}

/// From `Cuda compilation tools, release 13.0, V13.0.88`.
fn release(note: &[u8]) -> Option<CudaVersion> {
    String::from_utf8_lossy(note).split_once("release ")?.1.split_once(',')?.0.parse().ok()
}
