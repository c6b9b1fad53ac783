//! Finds the CUDA code in an executable, a library, a fat binary, a wheel or a folder. It reads headers, and executes
//! nothing; what the code means for a GPU is for `gpucensus_model::run` to say.

mod cubin;
mod elf;
mod fatbin;
mod member;
#[cfg(test)]
mod tests;
mod wheel;

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Context, bail, ensure};
use gpucensus_model::{printable, run::Library};
use walkdir::WalkDir;

/// In one folder, or one wheel.
const MAX_FILES: usize = 2_000_000;

/// Is told how a long read gets on.
pub trait Progress {
    fn begin(&self, name: &str, size: u64);
    fn advance(&self, bytes: u64);
}

/// Every library in `path` that holds a kernel.
pub fn read(path: &Path, progress: &dyn Progress) -> anyhow::Result<Vec<Library>> {
    let read_any = || {
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return read_folder(path, progress);
        }
        ensure!(metadata.is_file(), "it is not a regular file: save it to one");
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut file = File::open(path)?;
        match Format::of(&mut file)? {
            Format::Wheel => wheel::read(&file, "", progress),
            Format::Code(code) => Ok(Vec::from_iter(code.read(&mut file, &name)?)),
            Format::Other(advice) => bail!("{advice}"),
        }
    };
    read_any().with_context(|| format!("cannot read {}", path.display()))
}

enum Format {
    Code(Code),
    Wheel,
    /// With what to tell someone who asks about it.
    Other(&'static str),
}

#[derive(Clone, Copy)]
enum Code {
    Linked,
    Object,
    Fatbin,
}

impl Format {
    fn of(source: &mut impl Read) -> io::Result<Self> {
        let mut head = Vec::new();
        source.take(20).read_to_end(&mut head)?;
        // Bytes 16 to 19 of an ELF file are its type and its machine.
        Ok(match head[..] {
            [0x7f, b'E', b'L', b'F', .., 190, 0] => Self::Other("it is a bare cubin: give its target with --arch"),
            [0x7f, b'E', b'L', b'F', .., 1, 0, _, _] => Self::Code(Code::Object),
            [0x7f, b'E', b'L', b'F', ..] => Self::Code(Code::Linked),
            _ if head.starts_with(&fatbin::MAGIC) => Self::Code(Code::Fatbin),
            [b'P', b'K', 3 | 5, 4 | 6, ..] => Self::Wheel,
            [] => Self::Other("it is empty"),
            [b'#', b'!', ..] => Self::Other("it is a script: name the program or the virtual environment that it runs"),
            [b'!', b'<', b'a', b'r', ..] => {
                Self::Other("it is a static library: name a program that is linked with it")
            }
            _ => Self::Other(
                "it is not a Linux executable or library, a fat binary or a wheel; unpack any other archive first",
            ),
        })
    }

    /// In a wheel or folder, object files are what a build left behind, and nothing loads them.
    fn loadable(&self) -> Option<Code> {
        match self {
            Self::Code(code @ (Code::Linked | Code::Fatbin)) => Some(*code),
            _ => None,
        }
    }
}

impl Code {
    /// `None` if it holds no kernel.
    fn read(self, source: &mut (impl Read + Seek), name: &str) -> anyhow::Result<Option<Library>> {
        let library = match self {
            Self::Linked | Self::Object => elf::read(source)?,
            Self::Fatbin => {
                let (mut contents, end) = (fatbin::Contents::default(), source.seek(SeekFrom::End(0))?);
                contents.read(source, 0..end, false)?;
                contents.into_library()
            }
        };
        Ok((!library.containers.is_empty()).then(|| Library { name: printable(name).as_ref().into(), ..library }))
    }
}

/// Follows links, of which some package managers build whole environments, and reads each file once.
fn read_folder(root: &Path, progress: &dyn Progress) -> anyhow::Result<Vec<Library>> {
    let (mut libraries, mut seen) = (Vec::new(), HashSet::new());
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let leads_nowhere = |error: &walkdir::Error| {
            error.loop_ancestor().is_some() || error.path().is_some_and(|path| path.is_symlink() && !path.exists())
        };
        let entry = match entry {
            Err(error) if leads_nowhere(&error) => continue,
            entry => entry?,
        };
        let metadata = entry.metadata()?;
        if !seen.insert((metadata.dev(), metadata.ino())) {
            if metadata.is_dir() {
                walk.skip_current_dir();
            }
            continue;
        }
        ensure!(seen.len() <= MAX_FILES, "it holds more than {MAX_FILES} files: name a smaller folder");
        if metadata.is_file() {
            let name = entry.path().strip_prefix(root)?.to_string_lossy();
            libraries.extend(read_in_folder(entry.path(), &name, progress).with_context(|| name.into_owned())?);
        }
    }
    Ok(libraries)
}

fn read_in_folder(path: &Path, name: &str, progress: &dyn Progress) -> anyhow::Result<Vec<Library>> {
    let mut file = File::open(path)?;
    let format = Format::of(&mut file)?;
    if matches!(format, Format::Wheel) && name.ends_with(".whl") {
        return wheel::read(&file, &format!("{name}/"), progress);
    }
    let Some(code) = format.loadable() else { return Ok(Vec::new()) };
    let size = file.metadata()?.len();
    progress.begin(name, size);
    let library = code.read(&mut file, name)?;
    progress.advance(size);
    Ok(Vec::from_iter(library))
}

fn read_at(source: &mut (impl Read + Seek), offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    source.seek(SeekFrom::Start(offset))?;
    source.read_exact(&mut bytes)?;
    Ok(bytes)
}
