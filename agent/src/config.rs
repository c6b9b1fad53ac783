//! A TOML file of options, for any command that has a `--config FILE`. Its keys are the long options' names.
//!
//! The file's values become the options' defaults, so flags come first, then `GPUCENSUS_*` variables, then the file.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::{Arg, ArgMatches, Command, parser::ValueSource};
use toml::Value;

const OPTION: &str = "config";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Parses the program's arguments, and exits as clap does on a mistake in them. The file configures `subcommand`, or
/// the program itself; without `--config` it is `default_file`, if that exists.
pub fn parse<Cli: clap::Parser>(subcommand: Option<&str>, default_file: &Path) -> anyhow::Result<Cli> {
    refuse_misplaced_token()?;
    let mut program = Cli::command();
    let mut matches = program.clone().get_matches();
    let given = subcommand.map_or(Some(&matches), |name| matches.subcommand_matches(name));
    let file = given.and_then(|given| match given.get_one::<PathBuf>(OPTION) {
        Some(file) => Some((given, file.as_path())),
        None => default_file.exists().then_some((given, default_file)),
    });
    if let Some((given, file)) = file {
        let place = format!("in {}", file.display());
        let command = match subcommand {
            Some(name) => program.find_subcommand_mut(name).expect("it was matched"),
            None => &mut program,
        };
        *command = read(file).and_then(|table| apply(command.clone(), given, table)).context(place.clone())?;
        let first_line =
            |error: clap::Error| error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
        matches = program.try_get_matches().map_err(|error| anyhow::anyhow!(first_line(error))).context(place)?;
    }
    Ok(Cli::from_arg_matches(&matches)?)
}

/// Any message about such an argument would repeat it, and messages end up in logs and tickets.
fn refuse_misplaced_token() -> anyhow::Result<()> {
    const TAKES_A_TOKEN: &str = "--join";
    let arguments: Vec<_> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    for (pair, number) in arguments.windows(2).zip(1..) {
        let is_in_place =
            pair[0] == TAKES_A_TOKEN || pair[1].split_once('=').is_some_and(|(option, _)| option == TAKES_A_TOKEN);
        ensure!(
            is_in_place || !pair[1].split('=').any(gpucensus_proto::token::holds_secret),
            "argument {number} is a token, which does not belong there: --token-file and --join-file take a file that \
             holds it, `login` reads it from standard input, and `token revoke` takes its name from `token list`"
        );
    }
    Ok(())
}

fn read(file: &Path) -> anyhow::Result<toml::Table> {
    let text =
        io::read_to_string(File::open(file)?.take(MAX_FILE_BYTES + 1)).context("cannot read it as UTF-8 text")?;
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is above the limit of {} MiB", MAX_FILE_BYTES >> 20);
    // The parser's own display quotes the line, which may hold a password.
    text.parse().map_err(|error: toml::de::Error| {
        let line =
            text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count() + 1;
        anyhow::anyhow!("line {line}: {}", error.message())
    })
}

fn apply(mut command: Command, given: &ArgMatches, table: toml::Table) -> anyhow::Result<Command> {
    let options: Vec<Arg> =
        command.get_arguments().filter(|it| it.get_long().is_some_and(|long| long != OPTION)).cloned().collect();
    let is_given =
        |option: &Arg| given.value_source(option.get_id().as_str()).is_some_and(|it| it != ValueSource::DefaultValue);
    for (key, value) in table {
        let name = key.to_lowercase().replace('_', "-");
        // A list reads better under its plural.
        let is_named = |option: &&Arg| [Some(&*name), name.strip_suffix('s')].contains(&option.get_long());
        let Some(option) = options.iter().find(is_named) else {
            let keys: Vec<_> = options.iter().filter(|it| !it.is_hide_set()).filter_map(Arg::get_long).collect();
            bail!("there is no option {key:?}; the keys are {}", keys.join(", "));
        };
        let values = texts(value).with_context(|| format!("the value of {key} is nested too deep"))?;
        let takes_many = matches!(option.get_action(), clap::ArgAction::Append);
        ensure!(takes_many || values.len() == 1, "{key} takes one value");
        if !command.get_arg_conflicts_with(option).into_iter().any(is_given) {
            command = command.mut_arg(option.get_id(), |option| option.default_values(values));
        }
    }
    Ok(command)
}

/// As the values would be typed: a list is the option repeated, and a table gives `KEY=VALUE`.
fn texts(value: Value) -> Option<Vec<String>> {
    let text = |value| match value {
        Value::String(text) => Some(text),
        Value::Array(_) | Value::Table(_) => None,
        other => Some(other.to_string()),
    };
    match value {
        Value::Array(items) => items.into_iter().map(text).collect(),
        Value::Table(pairs) => pairs.into_iter().map(|(key, value)| Some(format!("{key}={}", text(value)?))).collect(),
        single => Some(vec![text(single)?]),
    }
}
