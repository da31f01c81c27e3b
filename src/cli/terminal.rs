//! What people see: results on standard output, and progress on standard error if that is a terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use soundwood_trees::Tree;

use crate::error::Fault;
use crate::results::PropertyResult;
use crate::words::{counted, duration};
use crate::{Error, Event, files};

/// A larger tree is left to its file and to `export`.
const PRINTED_LEAVES: usize = 64;

/// A longer counterexample is left to the JSON result.
const PRINTED_ROWS: usize = 50;

/// Sentences are broken into lines of this many characters.
const WIDTH: usize = 100;

pub struct Terminal {
    json: bool,
    /// Hidden where standard error is not a terminal.
    bar: Mutex<ProgressBar>,
    /// The folder that the command writes into, once it has one.
    pub folder: OnceLock<PathBuf>,
    /// The first failure to write to standard output.
    failure: OnceLock<io::Error>,
}

impl Terminal {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            bar: Mutex::new(ProgressBar::hidden()),
            folder: OnceLock::new(),
            failure: OnceLock::new(),
        }
    }

    fn bar(&self) -> ProgressBar {
        self.bar.lock().expect("no holder panics").clone()
    }

    /// Writes to standard output. A reader that has gone is no failure: the files and the exit status still count.
    pub fn write(&self, text: &str) {
        let mut out = io::stdout().lock();
        let write = || out.write_all(text.as_bytes()).and_then(|()| out.flush());
        if let Err(error) = self.bar().suspend(write) {
            _ = self.failure.set(error);
        }
    }

    /// Whether standard output has taken everything so far.
    pub fn is_open(&self) -> bool {
        self.failure.get().is_none()
    }

    /// A line for people, which `--json` leaves out.
    pub fn say(&self, line: impl Display) {
        if !self.json {
            self.write(&format!("{line}\n"));
        }
    }

    /// The result for programs, which only `--json` prints.
    pub fn json(&self, result: &impl Serialize) {
        if self.json {
            self.write(&files::to_json(result));
        }
    }

    /// Rows with their columns lined up, numbers to the right.
    pub fn table(&self, rows: &[Vec<String>]) {
        let is_number = |text: &str| {
            text.trim_start_matches('-')
                .starts_with(|c: char| c.is_ascii_digit())
        };
        let column = |at: usize| {
            let width = rows
                .iter()
                .filter_map(|row| Some(row.get(at)?.chars().count()))
                .max()
                .unwrap_or(0);
            (
                width,
                rows[1..]
                    .iter()
                    .filter_map(|row| row.get(at))
                    .all(|text| text.is_empty() || is_number(text)),
            )
        };
        let columns: Vec<_> = (0..rows[0].len()).map(column).collect();
        for row in rows {
            let fields = row
                .iter()
                .zip(&columns)
                .map(|(text, &(width, numeric))| match numeric {
                    true => format!("{text:>width$}  "),
                    false => format!("{text:width$}  "),
                });
            self.say(fields.collect::<String>().trim_end());
        }
    }

    /// Clears the progress bar, and reports output that was lost.
    pub fn finish(&self) -> Result<(), Error> {
        self.bar().finish_and_clear();
        let lost = |error: &io::Error| {
            Error::from(Fault::OutputLost(io::Error::new(
                error.kind(),
                error.to_string(),
            )))
        };
        let failure = (self.failure.get()).filter(|error| error.kind() != ErrorKind::BrokenPipe);
        failure.map(lost).map_or(Ok(()), Err)
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Folder(path) => _ = self.folder.set(path.to_owned()),
            Event::Began { task, total } => self.begin(task, total),
            Event::Reached(count) => self.bar().set_position(count),
            Event::Improved(best) => self.bar().set_message(format!(
                "repairing: {}, return {}, margin {:.2}",
                counted(best.tree.leaves() as u64, "leaf"),
                crate::words::earned(best.mean_return),
                best.margin
            )),
            Event::Checkpoint(checkpoint) => {
                let verdicts = checkpoint
                    .properties
                    .iter()
                    .map(|p| format!(", {} {}", p.name, p.word()));
                self.say(format!(
                    "checkpoint at step {}: {}, return {:.1}{}",
                    checkpoint.step,
                    counted(checkpoint.distill.leaves as u64, "leaf"),
                    checkpoint.distill.mean_return,
                    verdicts.collect::<String>()
                ));
            }
            Event::Trained(result) => self.say(result.summary()),
            Event::Tree(tree, Some(result)) => {
                self.say(result.summary());
                self.tree(tree);
            }
            Event::Tree(_, None) => {}
            Event::Verified(result) => self.verdict(result),
        }
    }

    fn begin(&self, task: &str, total: Option<u64>) {
        let (bar, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                "{msg} [{bar:30}] {pos}/{len} {elapsed}",
            ),
            None => (ProgressBar::new_spinner(), "{msg} {spinner} {elapsed}"),
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = bar
            .with_style(style.progress_chars("=> "))
            .with_message(task.to_owned());
        std::mem::replace(
            &mut *self.bar.lock().expect("no holder panics"),
            bar.clone(),
        )
        .finish_and_clear();
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
    }

    pub fn tree(&self, tree: &Tree) {
        if tree.leaves() <= PRINTED_LEAVES {
            self.say(format!(
                "\n    {}\n",
                tree.to_string().replace('\n', "\n    ")
            ));
        }
    }

    /// Each line of `text`, indented and broken to the width.
    pub fn paragraphs(&self, text: &str) {
        for paragraph in text.lines() {
            let mut line = String::new();
            for word in paragraph.split(' ') {
                if line.len() + word.len() > WIDTH {
                    self.say(format!("   {}", std::mem::take(&mut line)));
                }
                line += " ";
                line += word;
            }
            self.say(format!("   {line}"));
        }
    }

    pub fn verdict(&self, result: &PropertyResult) {
        self.say(format!(
            "{}: {} ({})",
            result.name,
            result.word(),
            duration(result.seconds)
        ));
        self.paragraphs(&result.sentence);
        let counterexample = result.counterexample.as_ref();
        if let Some((mut rows, note)) = counterexample.and_then(|run| run.shown(PRINTED_ROWS)) {
            rows.iter_mut()
                .for_each(|row| row.insert(0, "  ".to_owned()));
            self.say("");
            self.table(&rows);
            self.say(note.map_or(String::new(), |note| format!("    {note}\n")));
        }
    }
}
