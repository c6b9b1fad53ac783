//! NVIDIA's fat binary: containers back to back, each a list of entries with a header and a payload.
//!
//! NVIDIA does not document the layout. The offsets here were measured on what CUDA 11 to 13.5 write.

use std::{
    collections::BTreeMap,
    io::{Read, Seek},
    ops::Range,
};

use anyhow::{Context, ensure};
use gpucensus_model::{
    ComputeCapability, CudaVersion,
    run::{Container, Image, Library, PtxVersion, Suffix, Target, Toolkit},
};

use super::{
    cubin::{self, Cubin, Packing},
    read_at,
};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const CONTAINER_HEADER: u64 = 16;
const ENTRY_HEADER: u64 = 64;

const PTX: u64 = 1;
const CUBIN: u64 = 2;
/// What `nvcc --concat` writes: one payload, and a record for each member in the header.
const GROUP: u64 = 0x100;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCHITECTURE_SUFFIX: u64 = 0x10_0000;
const FAMILY_SUFFIX: u64 = 0x20_0000;

/// Containers and entries in one file. cuBLASLt has about ten thousand.
const MAX_HEADERS: usize = 500_000;
const MAX_IMAGES_IN_A_CONTAINER: usize = 256;
const MAX_KINDS_OF_CONTAINER: usize = 4096;
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_PADDING: u64 = 1 << 16;
/// A larger cubin is taken to hold something, without a look.
const LARGEST_EMPTY_CUBIN: u64 = 16 << 10;
/// Large cubins that are unpacked in search of the toolkit's version.
const LOOKS_FOR_THE_TOOLKIT: usize = 4;

/// What the fat binary sections of one file hold.
#[derive(Default)]
pub struct Contents {
    linked: BTreeMap<Container, usize>,
    relocatable: BTreeMap<Container, usize>,
    /// Of the first cubin that tells. Later ones may come from libraries that other toolkits built.
    toolkit: Option<CudaVersion>,
    zstd: bool,
    headers: usize,
    looks: usize,
}

/// An entry's header, or a group member's record: at least [`ENTRY_HEADER`] bytes.
struct Entry<'a>(&'a [u8]);

impl Contents {
    pub fn read(
        &mut self,
        source: &mut (impl Read + Seek),
        section: Range<u64>,
        relocatable: bool,
    ) -> anyhow::Result<()> {
        let (mut offset, mut padded_from) = (section.start, section.start);
        while offset < section.end {
            let header = read_at(source, offset, CONTAINER_HEADER.min(section.end - offset))?;
            if header.iter().take(8).all(|&byte| byte == 0) && offset - padded_from < MAX_PADDING {
                offset += 8;
                continue;
            }
            let entries = || {
                let start = offset + number(&header, 6, 2).filter(|&size| size >= CONTAINER_HEADER)?;
                let end = start.checked_add(number(&header, 8, 8)?).filter(|&end| end <= section.end)?;
                header.starts_with(&MAGIC).then_some(start..end)
            };
            let entries = entries().with_context(|| damaged(offset))?;
            offset = section.start + (entries.end - section.start).next_multiple_of(8);
            padded_from = offset;
            if let Some(container) = self.read_container(source, entries)? {
                let kinds = if relocatable { &mut self.relocatable } else { &mut self.linked };
                *kinds.entry(container).or_default() += 1;
                ensure!(
                    kinds.len() <= MAX_KINDS_OF_CONTAINER,
                    "it has more than {MAX_KINDS_OF_CONTAINER} kinds of container"
                );
            }
        }
        Ok(())
    }

    /// `None` if it has no kernel or variable.
    fn read_container(
        &mut self,
        source: &mut (impl Read + Seek),
        entries: Range<u64>,
    ) -> anyhow::Result<Option<Container>> {
        let (mut container, mut is_empty, mut offset) = (Container::default(), true, entries.start);
        self.count_header()?;
        while offset < entries.end {
            self.count_header()?;
            ensure!(entries.end - offset >= ENTRY_HEADER, damaged(offset));
            let header = read_at(source, offset, ENTRY_HEADER)?;
            let entry = Entry(&header);
            let payload = entry.payload(offset).filter(|payload| payload.end <= entries.end);
            let payload = payload.with_context(|| damaged(offset))?;
            if entry.kind() == GROUP {
                let members = group_members(&read_at(source, offset, payload.start - offset)?);
                container.0.extend(members.unwrap_or(vec![Image::Other]));
            } else {
                container.0.insert(entry.image());
            }
            ensure!(
                container.0.len() <= MAX_IMAGES_IN_A_CONTAINER,
                "a container has more than {MAX_IMAGES_IN_A_CONTAINER} targets"
            );
            self.zstd |= entry.packing() == Packing::Zstd;
            offset = payload.end;
            is_empty =
                self.look_into(source, &entry, payload, is_empty)?.is_some_and(|cubin| is_empty && cubin.is_empty);
        }
        Ok((!is_empty).then_some(container))
    }

    /// Unpacks a cubin if it may tell the toolkit, or may be empty while `is_empty` holds of those before it.
    fn look_into(
        &mut self,
        source: &mut (impl Read + Seek),
        entry: &Entry<'_>,
        payload: Range<u64>,
        is_empty: bool,
    ) -> anyhow::Result<Option<Cubin>> {
        let padded = payload.end - payload.start;
        let (stored, size) = match entry.packing() {
            Packing::Plain => (padded, padded),
            _ => (entry.field(16, 4).min(padded), entry.field(56, 8)),
        };
        let may_be_empty = is_empty && stored.max(size) <= LARGEST_EMPTY_CUBIN;
        let may_tell =
            self.toolkit.is_none() && self.looks < LOOKS_FOR_THE_TOOLKIT && stored.max(size) <= cubin::MAX_BYTES;
        if entry.kind() != CUBIN || !(may_be_empty || may_tell) {
            return Ok(None);
        }
        self.looks += usize::from(!may_be_empty);
        let cubin = Cubin::parse(read_at(source, payload.start, stored)?, entry.packing(), size);
        self.toolkit = self.toolkit.or(cubin.as_ref().and_then(|cubin| cubin.toolkit));
        Ok(cubin)
    }

    fn count_header(&mut self) -> anyhow::Result<()> {
        self.headers += 1;
        ensure!(self.headers <= MAX_HEADERS, "it has more than {MAX_HEADERS} fat binary entries");
        Ok(())
    }

    pub fn into_library(self) -> Library {
        let mut library = Library { containers: self.linked, zstd: self.zstd, ..Library::default() };
        let is_linkable =
            self.relocatable.keys().flat_map(|objects| &objects.0).any(|image| !matches!(image, Image::Ptx(..)));
        if is_linkable && !library.containers.is_empty() {
            library.relocatable = self.relocatable;
        } else {
            // Nothing was linked from these objects, so the driver loads them as they are.
            self.relocatable
                .into_iter()
                .for_each(|(kind, count)| *library.containers.entry(kind).or_default() += count);
        }
        let of_ptx = |image| if let Image::Ptx(_, version) = image { Some(version.first_cuda()) } else { None };
        let toolkit = self.toolkit.or(library.images().into_iter().filter_map(of_ptx).max());
        Library { toolkit: toolkit.map_or(Toolkit::Unread, Toolkit::Known), ..library }
    }
}

impl Entry<'_> {
    fn field(&self, offset: usize, bytes: usize) -> u64 {
        number(self.0, offset, bytes).expect("an entry has its whole header")
    }

    fn kind(&self) -> u64 {
        self.field(0, 2)
    }

    fn has(&self, flag: u64) -> bool {
        self.field(40, 8) & flag != 0
    }

    /// Where the payload lies, for an entry at `offset`.
    fn payload(&self, offset: u64) -> Option<Range<u64>> {
        let header_size = Some(self.field(4, 4)).filter(|size| (ENTRY_HEADER..=MAX_HEADER_BYTES).contains(size))?;
        Some(offset + header_size..(offset + header_size).checked_add(self.field(8, 8))?)
    }

    fn packing(&self) -> Packing {
        match (self.has(ZSTD), self.has(LZ4)) {
            (true, _) => Packing::Zstd,
            (_, true) => Packing::Lz4,
            _ => Packing::Plain,
        }
    }

    fn image(&self) -> Image {
        let suffix = match (self.has(ARCHITECTURE_SUFFIX), self.has(FAMILY_SUFFIX)) {
            (true, _) => Suffix::Architecture,
            (_, true) => Suffix::Family,
            _ => Suffix::None,
        };
        let target = ComputeCapability::from_sm(self.field(28, 4) as u32).map(|cc| Target { cc, suffix });
        match (self.kind(), target, self.field(26, 2).try_into(), self.field(24, 2).try_into()) {
            (CUBIN, Some(target), ..) => Image::Cubin(target),
            (PTX, Some(target), Ok(major), Ok(minor)) => Image::Ptx(target, PtxVersion { major, minor }),
            _ => Image::Other,
        }
    }
}

/// `None` unless the records end just where the header does, since their layout is known from one sample.
fn group_members(header: &[u8]) -> Option<Vec<Image>> {
    let mut records = header.get(72..)?;
    let member = |_| {
        let record = Entry(records.get(..ENTRY_HEADER as usize)?);
        let size = match record.field(20, 4) as usize {
            0 => ENTRY_HEADER,
            extra => (number(records, extra, 4)? + number(records, extra + 4, 4)? + 1).next_multiple_of(8),
        };
        records = records.get(size.max(ENTRY_HEADER) as usize..)?;
        Some(record.image())
    };
    let members: Vec<_> = (0..number(header, 64, 4)?).map(member).collect::<Option<_>>()?;
    (records.is_empty() && !members.is_empty()).then_some(members)
}

/// A little-endian number of `bytes` bytes.
fn number(data: &[u8], offset: usize, bytes: usize) -> Option<u64> {
    Some(data.get(offset..offset + bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn damaged(offset: u64) -> String {
    format!("its CUDA code is damaged or cut short at byte {offset}: copy or build it again")
}
