//! The options of `gpucensus serve` that are about notifications.

use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use anyhow::{Context, anyhow, bail};
use gpucensus_collector::NotifyConfig;
use gpucensus_model::Severity;

use super::{Outcome, audit::severity};
use crate::output;

const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Notifications")]
pub struct NotifyArgs {
    /// Post findings here as JSON, such as to a Slack or Mattermost webhook. Other users can read a command line
    #[arg(long, env = "GPUCENSUS_NOTIFY_URL", value_name = "URL", hide_env_values = true)]
    notify_url: Option<String>,
    /// A file that holds that URL
    #[arg(long, env = "GPUCENSUS_NOTIFY_URL_FILE", value_name = "FILE", hide_env_values = true)]
    notify_url_file: Option<PathBuf>,
    /// Announce findings this bad, or worse
    #[arg(long, env = "GPUCENSUS_NOTIFY_SEVERITY", value_name = "LEVEL", default_value = "warning")]
    #[arg(value_parser = severity(), ignore_case = true)]
    notify_severity: Severity,
    /// Post one test message and exit; a running collector is not disturbed
    #[arg(long)]
    pub notify_test: bool,
}

impl NotifyArgs {
    /// No error repeats a value, since it may be the secret URL.
    pub fn config(&self) -> anyhow::Result<Option<NotifyConfig>> {
        let (option, url) = match (self.notify_url.as_ref().filter(|url| !url.is_empty()), &self.notify_url_file) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("give only one of --notify-url and --notify-url-file"),
            (Some(url), None) => ("--notify-url", url.clone()),
            (None, Some(file)) => {
                let text = File::open(file).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES)));
                ("--notify-url-file", text.context("cannot read the file that --notify-url-file names")?)
            }
        };
        let webhook = url.trim_start_matches('\u{feff}').parse().map_err(|cause| anyhow!("{option}: {cause}"))?;
        Ok(Some(NotifyConfig { webhook, severity: self.notify_severity }))
    }
}

pub fn send_test(config: Option<NotifyConfig>) -> anyhow::Result<Outcome> {
    let config = config.context("there is nowhere to send it: give --notify-url-file or --notify-url")?;
    config.send_test().map_err(|cause| anyhow!("the test message was not delivered: {cause}"))?;
    output::say("The receiver took the test message.");
    Ok(Outcome::Fine)
}
