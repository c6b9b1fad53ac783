//! The libraries in a Python wheel. Nothing is unpacked to disk.

use std::{fs::File, io::BufReader};

use anyhow::{Context, ensure};
use gpucensus_model::{memory::GIB, run::Library};
use zip::ZipArchive;

use super::{Format, MAX_FILES, Progress, member::Member};

const MAX_UNPACKED_BYTES: u64 = 32 * GIB;

/// Each library's name starts with `prefix`.
pub fn read(file: &File, prefix: &str, progress: &dyn Progress) -> anyhow::Result<Vec<Library>> {
    let mut archive = ZipArchive::new(BufReader::new(file)).context("the wheel is damaged: download it again")?;
    ensure!(archive.len() <= MAX_FILES, "the wheel holds more than {MAX_FILES} files");
    let sizes = (0..archive.len()).map(|index| Ok(u128::from(archive.by_index_data(index)?.size())));
    ensure!(
        sizes.sum::<anyhow::Result<u128>>()? <= MAX_UNPACKED_BYTES.into(),
        "the wheel unpacks to more than the limit of {} GiB",
        MAX_UNPACKED_BYTES / GIB
    );
    let mut libraries = Vec::new();
    for index in 0..archive.len() {
        let name = String::from_utf8_lossy(archive.by_index_data(index)?.name_raw()).into_owned();
        let mut read_member = || -> anyhow::Result<_> {
            let mut entry = archive.by_index(index)?;
            let Some(code) = Format::of(&mut entry)?.loadable() else { return Ok(None) };
            progress.begin(&name, entry.size());
            let mut member = Member::new(file, &entry, progress)?;
            let library = code.read(&mut member, &format!("{prefix}{name}"));
            // A bad checksum explains any other fault.
            member.verify().context("the wheel is damaged: download it again")?;
            library
        };
        libraries.extend(read_member().with_context(|| format!("{name:.200}"))?);
    }
    Ok(libraries)
}
