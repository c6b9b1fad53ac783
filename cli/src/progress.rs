//! Shows on standard error that a long read is getting on.

use std::io::{self, IsTerminal};

use gpucensus_formats::binary::Progress;
use gpucensus_model::{memory, printable};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output;

/// A log gets a line for each file of this size, in place of the spinner.
const WORTH_A_LINE: u64 = 256 * memory::MIB;

pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {binary_bytes} read  {wide_msg}").expect("a valid template");
        Self(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear))
    }
}

impl Progress for Spinner {
    fn begin(&self, name: &str, size: u64) {
        if io::stderr().is_terminal() {
            self.0.set_message(printable(name).into_owned());
        } else if size >= WORTH_A_LINE {
            output::say(format_args!("reading {} ({})", printable(name), memory::human(size)));
        }
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}
