//! Ctrl-C. The work is asked to stop, and the process is ended if it does not.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::terminal::Terminal;
use super::{INTERRUPTED, quoted};
use crate::files;

/// How long the work has to notice. Every file is renamed into place, so ending it at any moment loses nothing.
const GRACE: Duration = Duration::from_millis(500);

pub struct Interrupt {
    terminal: Arc<Terminal>,
    /// The command that resumes the work.
    resume: &'static str,
    has_ended: Mutex<bool>,
}

impl Interrupt {
    /// From now on, Ctrl-C sets `flag`.
    pub fn watch(
        flag: Arc<AtomicBool>,
        terminal: Arc<Terminal>,
        resume: &'static str,
    ) -> Arc<Self> {
        let this = Arc::new(Self {
            terminal,
            resume,
            has_ended: Mutex::new(false),
        });
        let watched = this.clone();
        _ = ctrlc::set_handler(move || {
            flag.store(true, Ordering::Relaxed);
            std::thread::sleep(GRACE);
            let has_ended = watched.has_ended.lock().expect("no holder panics");
            if !*has_ended {
                _ = writeln!(std::io::stderr(), "\n{}", watched.parting());
                files::exit(INTERRUPTED);
            }
        });
        this
    }

    /// Notes that the work has ended, and returns what to say if that was by Ctrl-C.
    pub fn end(&self) -> String {
        *self.has_ended.lock().expect("no holder panics") = true;
        self.parting()
    }

    fn parting(&self) -> String {
        match self.terminal.folder.get() {
            Some(folder) => format!(
                "interrupted; `soundwood {} --resume {}` goes on",
                self.resume,
                quoted(folder)
            ),
            None => "interrupted".to_owned(),
        }
    }
}
