//! The parts of a Linux executable or library that say what CUDA code it holds, and what it needs of the host.

use std::{
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Context, ensure};
use gpucensus_model::{
    CudaVersion,
    memory::MIB,
    run::{Library, Toolkit},
};
use object::{
    Endianness, ReadCache, ReadRef, StringTable, elf,
    read::elf::{FileHeader, SectionHeader},
};

use super::{fatbin::Contents, read_at};

const MAX_SECTIONS: u32 = 250_000;
/// Of section names, and of the dynamic strings that are searched for the runtime's name.
const MAX_STRING_BYTES: u64 = 32 * MIB;
const DAMAGED: &str = "the ELF file is damaged or cut short: copy it again";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Fatbin,
    RelocatableFatbin,
    DynamicStrings,
}

struct Layout {
    cpu_arch: &'static str,
    shared: bool,
    sections: Vec<(Section, Range<u64>)>,
}

pub fn read(source: &mut (impl Read + Seek)) -> anyhow::Result<Library> {
    let length = source.seek(SeekFrom::End(0))?;
    let is_64_bit = read_at(source, 4, 1).context(DAMAGED)? == [2];
    let cache = ReadCache::new(&mut *source);
    let Layout { cpu_arch, shared, mut sections } = match is_64_bit {
        true => layout::<elf::FileHeader64<Endianness>>(&cache)?,
        false => layout::<elf::FileHeader32<Endianness>>(&cache)?,
    };
    drop(cache);
    if sections.iter().all(|(section, _)| *section == Section::DynamicStrings) {
        return Ok(Library::default());
    }
    // In the file's order, since a wheel's member is slow to go back in.
    sections.sort_by_key(|(_, range)| range.start);
    let (mut contents, mut runtime, mut reached) = (Contents::default(), None, 0);
    for (section, range) in sections {
        ensure!(reached <= range.start && range.end <= length, DAMAGED);
        reached = range.end;
        match section {
            Section::DynamicStrings => {
                let strings = read_at(source, range.start, MAX_STRING_BYTES.min(range.end - range.start))?;
                runtime = strings.split(|&byte| byte == 0).filter_map(runtime_version).max();
            }
            _ => contents.read(source, range, section == Section::RelocatableFatbin)?,
        }
    }
    let library = contents.into_library();
    // The runtime's name gives just the major, which is what decides the driver.
    let toolkit = match (library.toolkit, runtime) {
        (Toolkit::Known(built), Some(runtime)) if built.major >= runtime.major => Toolkit::Known(built.max(runtime)),
        (toolkit, runtime) => runtime.map_or(toolkit, Toolkit::Known),
    };
    Ok(Library { cpu_arch: Some(cpu_arch.into()), shared, toolkit, ..library })
}

fn layout<'d, Elf: FileHeader<Endian = Endianness>>(data: impl ReadRef<'d>) -> anyhow::Result<Layout> {
    let header = Elf::parse(data).context(DAMAGED)?;
    let endian = header.endian().context(DAMAGED)?;
    ensure!(header.shnum(endian, data).context(DAMAGED)? <= MAX_SECTIONS, "it has more than {MAX_SECTIONS} sections");
    let headers = header.section_headers(endian, data).context(DAMAGED)?;
    let mut layout = Layout {
        cpu_arch: match (header.e_machine(endian), header.is_little_endian()) {
            (elf::EM_X86_64, _) => "x86_64",
            (elf::EM_AARCH64, _) => "aarch64",
            (elf::EM_PPC64, true) => "ppc64le",
            (elf::EM_RISCV, _) => "riscv64",
            (elf::EM_ARM, _) => "armv7l",
            (elf::EM_386, _) => "i686",
            _ => "other",
        },
        shared: header.e_type(endian) == elf::ET_DYN,
        sections: Vec::new(),
    };
    if headers.is_empty() {
        return Ok(layout);
    }
    let names = headers.get(header.shstrndx(endian, data).context(DAMAGED)? as usize).context(DAMAGED)?;
    ensure!(names.sh_size(endian).into() <= MAX_STRING_BYTES, DAMAGED);
    let names = names.data(endian, data).context(DAMAGED)?;
    let names: StringTable<'_> = StringTable::new(names);
    for header in headers {
        let section = match header.name(endian, names).context(DAMAGED)? {
            b".nv_fatbin" => Section::Fatbin,
            b"__nv_relfatbin" => Section::RelocatableFatbin,
            b".dynstr" => Section::DynamicStrings,
            // Position-independent executables have the type of a library, and name a loader.
            b".interp" => {
                layout.shared = false;
                continue;
            }
            _ => continue,
        };
        // A file of debug information lists the sections without their bytes.
        if let Some((offset, size)) = header.file_range(endian).filter(|&(_, size)| size > 0) {
            layout.sections.push((section, offset..offset.checked_add(size).context(DAMAGED)?));
        }
    }
    Ok(layout)
}

/// From `libcudart.so.12`, or `libcudart-9335f6a2.so.12.8.90` as a wheel bundles it.
fn runtime_version(name: &[u8]) -> Option<CudaVersion> {
    str::from_utf8(name.strip_prefix(b"libcudart")?).ok()?.split_once(".so.")?.1.parse().ok()
}
