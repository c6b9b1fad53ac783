//! Takes off what mail, chat and parallel shells put around a tool's output, and sorts the lines by host.

use std::collections::HashMap;

use gpucensus_model::{Text, hostlist};

use super::Remark;

/// More than a file of the largest size has, unless its lines are too short to be a dump's.
const MAX_LINES: u32 = 40_000_000;

/// Each line costs memory of its own, so a file of more lines than this must have lines as long as a dump's.
const MAX_SHORT_LINES: usize = 500_000;
const LEAST_MEAN_LINE_BYTES: usize = 12;

/// Never blank.
#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a str,
    pub number: u32,
    /// False for a last line that has no line end, and so may have lost its own end.
    pub terminated: bool,
}

#[derive(Debug, Default)]
pub struct Host<'a> {
    /// Empty if the text names none. Several where dshbak found that they printed the same.
    pub names: Vec<Text>,
    pub lines: Vec<Line<'a>>,
}

pub fn hosts(text: &str) -> Result<Vec<Host<'_>>, Remark> {
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let mut lines = Vec::new();
    let mut bytes = 0;
    for (raw, number) in text.split_inclusive(line_end).zip(1..) {
        if number > MAX_LINES {
            return Err(Remark::at(number, format!("the limit is {MAX_LINES} lines: split the file")));
        }
        let text = without_quoting(raw.trim_end_matches(['\n', '\r']));
        if !text.trim_start().is_empty() {
            lines.push(Line { text, number, terminated: raw.ends_with(['\n', '\r']) });
            bytes += text.len();
            if lines.len() > MAX_SHORT_LINES && bytes < lines.len() * LEAST_MEAN_LINE_BYTES {
                return Err(Remark::at(
                    number,
                    "these lines are too short to be a dump's: check that it is the right file",
                ));
            }
        }
    }
    let (mut unreached, mut named) = (Vec::new(), 0);
    for (line, (names, text)) in lines.iter().filter_map(|line| Some((line, given_up(line.text)?))) {
        unreached.push(Host { names: expand(names, line, &mut named)?, lines: vec![Line { text, ..*line }] });
    }
    lines.retain(|line| given_up(line.text).is_none());
    // A few of the tools' own lines look prefixed too, as "Integrated: No" does.
    let sample = lines.iter().step_by(lines.len().div_ceil(1000).max(1)).filter(|line| !is_chatter(line.text));
    let (prefixed, all) = sample.fold((0, 0), |(n, all), line| (n + usize::from(prefix(line.text).is_some()), all + 1));
    let mut hosts = if prefixed * 3 > all * 2 { by_prefix(lines)? } else { by_heading(lines)? };
    hosts.append(&mut unreached);
    Ok(hosts)
}

/// The hosts and the reason in `pdsh@login: gpu7: command timeout` or `clush: gpu[7-9]: command timeout`.
fn given_up(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = (line.starts_with("pdsh@") || line.starts_with("clush: ")).then(|| line.split_once(": "))??;
    rest.split_once(": ").filter(|(_, reason)| super::failure::is_failure(reason))
}

/// `named` counts the hosts that the file has named so far.
fn expand(list: &str, line: &Line<'_>, named: &mut usize) -> Result<Vec<Text>, Remark> {
    let names = hostlist::expand(list).map_err(|error| Remark::at(line.number, error.0))?;
    *named += names.len();
    check_hosts(*named, line).map(|()| names)
}

pub fn check_hosts(count: usize, line: &Line<'_>) -> Result<(), Remark> {
    if count > hostlist::MAX_HOSTS {
        return Err(Remark::at(line.number, format!("the limit is {} hosts in a file", hostlist::MAX_HOSTS)));
    }
    Ok(())
}

/// Drops `> `, code fences, and the `service_1 | ` of Docker Compose. A leading tab may end an empty cell, and stays.
fn without_quoting(line: &str) -> &str {
    let line = line.trim_start_matches(['>', ' ', '\u{a0}', '\u{feff}']);
    if let Some(rest) = line.strip_prefix("```") {
        return rest.trim_start_matches('`');
    }
    let is_service = |name: &str| name.rsplit_once(['_', '-']).is_some_and(|(_, copy)| copy.parse::<u8>().is_ok());
    match line.split_once('|') {
        Some((name, rest)) if is_service(name.trim_end()) && !name.trim_end().contains(' ') && !rest.contains('|') => {
            rest.trim_start_matches(['>', ' '])
        }
        _ => line,
    }
}

/// A shell's prompt, or what a parallel shell says for itself.
pub fn is_chatter(line: &str) -> bool {
    let line = line.trim_start();
    let first_word = line.split(' ').next().unwrap_or_default();
    ["PS ", "pdsh@", "clush: ", "srun: "].iter().any(|start| line.starts_with(start))
        || first_word.ends_with(['$', '#', '%', '❯'])
        || first_word.contains('@')
        || line.contains("--query-gpu")
}

/// The host and the rest of `gpu7: text`.
fn prefix(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let end = line.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !b"._-".contains(&byte))?;
    let (host, rest) = (&line[..end], line[end..].strip_prefix(':')?);
    let is_a_program =
        matches!(host, "bash" | "-bash" | "sh" | "zsh" | "ssh" | "sudo" | "clush" | "srun" | "nvidia-smi");
    let spaced = rest.is_empty() || rest.starts_with([' ', '\t']);
    (spaced && !host.is_empty() && !is_a_program).then(|| (host, rest.get(1..).unwrap_or_default()))
}

fn by_prefix(lines: Vec<Line<'_>>) -> Result<Vec<Host<'_>>, Remark> {
    let mut hosts: Vec<Host<'_>> = Vec::new();
    let mut positions = HashMap::new();
    for line in lines {
        let Some((name, text)) = prefix(line.text) else { continue };
        let position = *positions.entry(name).or_insert_with(|| {
            hosts.push(Host { names: vec![name.into()], lines: Vec::new() });
            hosts.len() - 1
        });
        check_hosts(hosts.len(), &line)?;
        if !text.trim_start().is_empty() {
            hosts[position].lines.push(Line { text: text.trim_start_matches(['>', ' ']), ..line });
        }
    }
    Ok(hosts)
}

/// Splits at the headings of `dshbak`, `clush -b` and Ansible. Text without any is one host's.
fn by_heading(lines: Vec<Line<'_>>) -> Result<Vec<Host<'_>>, Remark> {
    let is_rule = |line: &Line<'_>| matches!(line.text.trim_end(), "---------------" | "----------------");
    let mut hosts = vec![Host::default()];
    let mut named = 0;
    let mut rest = lines.as_slice();
    while let [line, after @ ..] = rest {
        let heading = match after {
            [title, rule, after @ ..] if is_rule(line) && is_rule(rule) => {
                Some((title.text.split(" (").next().unwrap_or_default().trim(), after))
            }
            _ => ansible_host(line.text).map(|name| (name, after)),
        };
        rest = heading.map_or(after, |(_, after)| after);
        if let Some((names, _)) = heading {
            hosts.push(Host { names: expand(names, line, &mut named)?, lines: Vec::new() });
        } else if let Some(host) = hosts.last_mut() {
            host.lines.push(*line);
        }
    }
    // What stands above the first heading is the command that was typed.
    if hosts.len() > 1 || hosts[0].lines.is_empty() {
        hosts.remove(0);
    }
    Ok(hosts)
}

/// From `gpu7 | CHANGED | rc=0 >>` or `gpu7 | UNREACHABLE! => {`.
fn ansible_host(line: &str) -> Option<&str> {
    let (host, status) = line.ends_with(['>', '{']).then(|| line.split_once(" | "))??;
    ["CHANGED |", "SUCCESS |", "FAILED", "UNREACHABLE!"].iter().any(|word| status.starts_with(word)).then_some(host)
}

/// The lines as one text, for parsers that take one. Its line N is `lines[N - 1]`.
pub fn join(lines: &[Line<'_>]) -> String {
    let mut text = String::with_capacity(lines.iter().map(|line| line.text.len() + 1).sum());
    text.extend(lines.iter().flat_map(|line| [line.text, "\n"]));
    text
}

/// The file's number for line `joined` of [`join`]'s text.
pub fn number_in_file(lines: &[Line<'_>], joined: usize) -> u32 {
    lines.get(joined.saturating_sub(1)).or(lines.last()).map_or(1, |line| line.number)
}
