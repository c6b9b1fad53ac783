use std::{
    io::{Cursor, Write},
    path::PathBuf,
};

use gpucensus_model::{
    CudaVersion,
    run::{Image, Toolkit},
};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::*;

struct Silent;

impl Progress for Silent {
    fn begin(&self, _name: &str, _size: u64) {}
    fn advance(&self, _bytes: u64) {}
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "../tests/fixtures/binaries", name])).unwrap()
}

fn read_bytes(bytes: &[u8]) -> anyhow::Result<Vec<Library>> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    read(file.path(), &Silent)
}

fn images(library: &Library) -> String {
    library.images().iter().map(Image::to_string).collect::<Vec<_>>().join(" ")
}

fn wheel_of(members: &[(&str, &[u8])], method: CompressionMethod) -> Vec<u8> {
    let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        wheel.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        wheel.write_all(bytes).unwrap();
    }
    wheel.finish().unwrap().into_inner()
}

/// An entry's header, for a payload of `payload` bytes.
fn entry(kind: u16, sm: u32, header: u32, payload: u64) -> Vec<u8> {
    let mut bytes = vec![0; 64];
    bytes[..2].copy_from_slice(&kind.to_le_bytes());
    bytes[4..8].copy_from_slice(&header.to_le_bytes());
    bytes[8..16].copy_from_slice(&payload.to_le_bytes());
    bytes[28..32].copy_from_slice(&sm.to_le_bytes());
    bytes
}

fn container(entries: &[u8]) -> Vec<u8> {
    [&fatbin::MAGIC[..], &[1, 0, 16, 0], &(entries.len() as u64).to_le_bytes(), entries].concat()
}

#[test]
fn real_programs_show_their_targets_and_leave_out_the_linkers_empty_container() {
    for (name, containers, expected) in [
        ("all-major", 1, "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120"),
        ("partial", 2, "sm_80 sm_90"),
        ("ptx90a", 1, "compute_90a"),
        ("rdc-sm80-ptx80", 1, "sm_80 compute_80"),
        ("sm100a-sm120f", 1, "sm_100a sm_120f"),
        ("sm90-lz4", 1, "sm_80 sm_90"),
    ] {
        let library = &read_bytes(&fixture(name)).unwrap()[0];
        assert_eq!((library.count(), images(library).as_str()), (containers, expected), "{name}");
        assert_eq!((library.cpu_arch.as_deref(), library.shared), (Some("x86_64"), false));
    }
}

#[test]
fn the_toolkit_is_found_without_the_runtimes_name() {
    for name in ["sm90", "sm90-lz4", "ptx80", "rdc-sm80-ptx80"] {
        let mut bytes = fixture(name);
        let runtime = bytes.windows(12).position(|window| window == b"libcudart.so").unwrap();
        bytes[runtime] = b'x';
        assert_eq!(read_bytes(&bytes).unwrap()[0].toolkit, Toolkit::Known(CudaVersion::new(13, 0)), "{name}");
    }
}

#[test]
fn bare_fat_binaries_may_have_padding_groups_and_unknown_entries() {
    let group = |members: u8| {
        [entry(0x100, 0, 200, 0), vec![members, 0, 0, 0, 128, 0, 0, 0], entry(2, 80, 0, 0), entry(2, 90, 0, 0)]
    };
    for (bytes, expected) in [
        ([container(&entry(2, 86, 64, 0)), vec![0; 24], container(&entry(8, 90, 64, 0))].concat(), "sm_86 other"),
        (container(&group(2).concat()), "sm_80 sm_90"),
        (container(&group(1).concat()), "other"),
    ] {
        let library = &read_bytes(&bytes).unwrap()[0];
        assert_eq!((images(library).as_str(), library.toolkit), (expected, Toolkit::Unread));
    }
}

#[test]
fn objects_are_alternatives_to_the_linked_code_unless_they_are_ptx_alone() {
    let (linked, ptx) = (container(&entry(2, 80, 64, 0)), entry(1, 80, 64, 0));
    for (objects, expected) in
        [(container(&[entry(8, 80, 64, 0), ptx.clone()].concat()), (1, 1)), (container(&ptx), (2, 0))]
    {
        let mut contents = fatbin::Contents::default();
        for (bytes, relocatable) in [(&linked, false), (&objects, true)] {
            contents.read(&mut Cursor::new(bytes), 0..bytes.len() as u64, relocatable).unwrap();
        }
        let library = contents.into_library();
        assert_eq!((library.count(), library.relocatable.len()), expected);
    }
}

#[test]
fn a_wheel_gives_what_its_members_give_however_far_back_it_must_go() {
    // The section table goes to the end of a file that is longer than what a member keeps.
    let mut long = fixture("partial");
    let table = long[u64::from_le_bytes(long[40..48].try_into().unwrap()) as usize..].to_vec();
    long.resize(9 << 20, 0);
    long[40..48].copy_from_slice(&(9u64 << 20).to_le_bytes());
    long.extend(table);
    let expected = Library { name: "a/long".into(), ..read_bytes(&fixture("partial")).unwrap().remove(0) };
    for method in [CompressionMethod::Deflated, CompressionMethod::Stored] {
        let wheel = wheel_of(&[("a/__init__.py", b""), ("a/long", &long)], method);
        assert_eq!(read_bytes(&wheel).unwrap(), std::slice::from_ref(&expected));
    }
}

#[test]
fn a_folder_is_read_through_its_links_and_each_file_once() {
    let (folder, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(store.path().join("sm90"), fixture("sm90")).unwrap();
    fs::write(folder.path().join("x.whl"), wheel_of(&[("a\x1b", &fixture("sm80"))], CompressionMethod::Stored))
        .unwrap();
    for (link, to) in
        [("lib", store.path()), ("lib64", "lib".as_ref()), ("loop", ".".as_ref()), ("gone", "no".as_ref())]
    {
        std::os::unix::fs::symlink(to, folder.path().join(link)).unwrap();
    }
    let names: Vec<_> = read(folder.path(), &Silent).unwrap().into_iter().map(|library| library.name).collect();
    assert_eq!(names, ["lib/sm90", "x.whl/a\\u001b"]);
}

#[test]
fn damage_and_excess_are_named() {
    let program = fixture("sm90");
    let wheel = wheel_of(&[("lib.so", &program)], CompressionMethod::Stored);
    let mut flipped = wheel.clone();
    flipped[2000] ^= 1;
    let mut bomb = wheel_of(
        &Vec::from_iter(["a", "b", "c", "d", "e", "f", "g", "h", "i"].map(|name| (name, &b""[..]))),
        CompressionMethod::Deflated,
    );
    for at in 0..bomb.len() - 28 {
        if bomb[at..].starts_with(b"PK\x01\x02") {
            bomb[at + 24..at + 28].copy_from_slice(&0xFFFF_FFF0_u32.to_le_bytes());
        }
    }
    for (bytes, words) in [
        (&program[..10_000], "cut short"),
        (&program[..4], "cut short"),
        (&container(&entry(2, 80, 0, 0)), "damaged or cut short at byte 16"),
        (&container(&entry(2, 80, 64, u64::MAX)), "damaged"),
        (&container(&[]).repeat(500_001), "more than 500000"),
        (&wheel[..5000], "the wheel is damaged"),
        (&flipped, "checksum"),
        (&bomb, "limit of 32 GiB"),
        (b"#!/bin/sh\n", "script"),
        (b"", "empty"),
    ] {
        let error = format!("{:#}", read_bytes(bytes).unwrap_err());
        assert!(error.contains(words), "no {words:?} in {error}");
    }
}

#[test]
fn no_change_to_a_file_causes_a_panic() {
    let mut rng = fastrand::Rng::with_seed(9);
    let programs = ["sm90-lz4", "rdc-sm80-ptx80", "ptx80"].map(fixture);
    let wheel = wheel_of(&[("lib.so", &programs[0])], CompressionMethod::Deflated);
    let mut refused = 0;
    for _ in 0..2000 {
        let mut bytes = rng.choice([&programs[0], &programs[1], &programs[2], &wheel]).unwrap().clone();
        for _ in 0..rng.usize(1..60) {
            let at = rng.usize(4..bytes.len());
            bytes[at] = rng.choice([0, 1, 0x7f, 0xff, bytes[at] ^ 0x10]).unwrap();
        }
        refused += usize::from(read_bytes(&bytes).is_err());
    }
    assert!((200..1900).contains(&refused), "{refused}");
}
