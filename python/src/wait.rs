//! Long work, without the GIL and under Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use soundwood::{Control, Error, on_threads};

use crate::raised;

/// The longest that Ctrl-C goes unseen.
const PATIENCE: Duration = Duration::from_millis(20);

/// How long the work has to notice an exception.
const GRACE: Duration = Duration::from_millis(300);

/// Carries the first Python exception past Rust code that cannot hold one, and stops that code.
#[derive(Default)]
pub struct Alarm {
    interrupt: Arc<AtomicBool>,
    exception: Mutex<Option<PyErr>>,
}

impl Alarm {
    /// Runs Python code from any thread. `None` if it raised, or if the work is stopping.
    pub fn call<T>(&self, code: impl FnOnce(Python) -> PyResult<T>) -> Option<T> {
        if self.interrupt.load(Ordering::Relaxed) {
            return None;
        }
        let ring = |exception| {
            (self.exception.lock().expect("no holder panics")).get_or_insert(exception);
            self.interrupt.store(true, Ordering::Relaxed);
        };
        Python::attach(code).map_err(ring).ok()
    }
}

/// Does `work` on a pool of `threads`, or of every core for 0, while this thread watches for signals.
/// Work that overstays an exception is left behind, and ends at its next look at the flag.
pub fn wait_for<T: Send + 'static>(
    py: Python,
    threads: usize,
    work: impl FnOnce(&Control, &Arc<Alarm>) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let alarm = Arc::new(Alarm::default());
    let ((sender, receiver), own) = (mpsc::channel(), alarm.clone());
    std::thread::Builder::new().spawn(move || {
        let control = Control {
            interrupt: own.interrupt.clone(),
            ..Control::default()
        };
        _ = sender.send(on_threads(threads, || work(&control, &own)));
    })?;
    let watched = alarm.clone();
    let outcome = py.detach(move || {
        while watched.call(|py| py.check_signals()).is_some() {
            match receiver.recv_timeout(PATIENCE) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                ended => return ended,
            }
        }
        receiver.recv_timeout(GRACE)
    });
    let exception = alarm.exception.lock().expect("no holder panics").take();
    match (exception, outcome) {
        (Some(exception), _) => Err(exception),
        (None, Ok(outcome)) => outcome.map_err(raised),
        (None, Err(_)) => Err(PyRuntimeError::new_err(
            "this is a bug in soundwood: please report it, with the lines on standard error",
        )),
    }
}
