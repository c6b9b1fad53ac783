//! Finds and reads the files, on every core, and names the nodes that their content does not.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use gpucensus_model::Text;
use walkdir::WalkDir;

use super::{Found, Naming, Reading, Remark, merge, paste, sections};
use crate::input;

const MAX_THREADS: usize = 8;

/// Reads files, folders with all that is in them, and `-` for standard input. `progress` is told how many
/// files are read, of how many.
pub fn read_paths(paths: &[PathBuf], naming: Naming<'_>, progress: impl Fn(usize, usize) + Sync) -> Reading {
    let mut found = Found::default();
    let mut files: Vec<_> = paths.iter().flat_map(|path| list(path, &mut found.errors)).collect();
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(file.clone()));

    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let read = positions.map_while(|position| Some((position, read_file(files.get(position)?, naming))));
        read.inspect(|_| progress(done.fetch_add(1, Ordering::Relaxed) + 1, files.len())).collect::<Vec<_>>()
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(files.len());
    let mut read: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("readers do not panic")).collect()
    });
    read.sort_by_key(|&(position, _)| position);
    read.into_iter().for_each(|(_, of_file)| found.append(of_file));
    merge::into_reports(found)
}

fn of_whole_file(file: Arc<str>, message: impl Into<String>) -> Remark {
    Remark { file, line: None, node: None, message: message.into() }
}

/// The path itself, or the files under it that are not hidden.
fn list(path: &Path, errors: &mut Vec<Remark>) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    let shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(shown) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => errors.push(of_whole_file(path.to_string_lossy().into(), error.to_string())),
        }
    }
    if files.is_empty() {
        errors.push(of_whole_file(path.to_string_lossy().into(), "the folder holds no files"));
    }
    files
}

fn read_file(path: &Path, naming: Naming<'_>) -> Found {
    let file: Arc<str> = input::name(path).into();
    // The name of a pipe, such as /dev/fd/63, is no node's.
    let name = node_name(path).filter(|_| !input::is_standard_input(path) && path.is_file() && path != "/dev/stdin");
    match input::read(path) {
        Ok(content) => read_content(file, name, &content, naming),
        Err(error) => Found { errors: vec![of_whole_file(file, error.to_string())], ..Found::default() },
    }
}

/// `name` is what the file's path suggests.
pub(super) fn read_content(file: Arc<str>, name: Option<Text>, content: &[u8], naming: Naming<'_>) -> Found {
    // Colour codes around a value, as a terminal's log has them, must not make it unknown.
    let mut text = input::text(content);
    if text.contains("\x1b[") {
        text = anstream::adapter::strip_str(&text).to_string().into();
    }
    let mut found = Found::default();
    match paste::hosts(&text) {
        Ok(hosts) => {
            for host in &hosts {
                found.append(sections::read(host));
                if let Some(refusal) = found.refusal() {
                    found = Found { errors: vec![refusal], ..Found::default() };
                    break;
                }
            }
        }
        Err(error) => found.errors.push(error),
    }
    if found.dumps.is_empty() && found.errors.is_empty() {
        found.errors.push(of_whole_file(file.clone(), "it is empty"));
    }
    if let Err(error) = name_nodes(&mut found, name.as_deref(), naming) {
        found.dumps.clear();
        found.errors.push(error);
    }
    found.dumps.iter_mut().for_each(|dump| dump.file = file.clone());
    found.remarks().for_each(|remark| remark.file = file.clone());
    found
}

fn name_nodes(found: &mut Found, of_file: Option<&str>, naming: Naming<'_>) -> Result<(), Remark> {
    if naming.forced.is_some()
        && let Some(other) = found.dumps.iter().find(|dump| dump.report.node != found.dumps[0].report.node)
    {
        return Err(Remark::at(other.line, "--node names one node, but a second one starts here: leave --node out"));
    }
    for dump in &mut found.dumps {
        let own = Some(dump.report.node.as_str()).filter(|name| !name.is_empty());
        let name = naming.forced.or(own).or(of_file).or(naming.last_resort);
        dump.report.node = name.ok_or_else(|| Remark::at(dump.line, "nothing names the node: add --node NAME"))?.into();
    }
    Ok(())
}

/// `gpu7` for `gpu7.txt`, `gpu7-nvidia-smi.xml` and `gpu7/deviceQuery.txt`. Only extensions that we know are dropped,
/// because a dot may be part of the name.
pub(super) fn node_name(path: &Path) -> Option<Text> {
    const EXTENSIONS: [&str; 8] = [".txt", ".xml", ".csv", ".tsv", ".json", ".log", ".out", ".md"];
    const TOOLS: [&str; 7] =
        ["devicequerydrv", "devicequery", "nvidia-smi-q", "nvidia-smi", "nvidia_smi", "smi", "probe"];
    fn without<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
        let (start, end) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        end.eq_ignore_ascii_case(ending).then_some(start)
    }
    let file_name = path.file_name()?.to_string_lossy();
    let stem = EXTENSIONS.iter().find_map(|extension| without(&file_name, extension)).unwrap_or(&file_name);
    let folder = path.parent().and_then(Path::file_name).map(|folder| folder.to_string_lossy());
    let name = match TOOLS.iter().find_map(|tool| without(stem, tool)) {
        Some("") => folder.as_deref().unwrap_or(stem),
        Some(start) => start.strip_suffix(['.', '-', '_']).unwrap_or(stem),
        None => stem,
    };
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    Some(name.trim_start_matches(['.', '_', '-']).into()).filter(|name: &Text| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_its_node() {
        for (path, node) in [
            ("dumps/gpu7.TXT", "gpu7"),
            ("gpu7.example.org", "gpu7.example.org"),
            ("gpu7-nvidia-smi.xml", "gpu7"),
            ("gpu7.deviceQuery.txt", "gpu7"),
            ("dumps/gpu7/nvidia-smi.txt", "gpu7"),
            ("deviceQuery.txt", "deviceQuery"),
            ("kosmi.txt", "kosmi"),
            ("my gpu (1).csv", "my-gpu-1"),
        ] {
            assert_eq!(node_name(path.as_ref()).unwrap(), node);
        }
    }
}
