//! Rows printed as they come, in CSV or as one JSON object, so that any number of them takes little memory.

use serde_json::{Number, Value, json};

use super::Shell;
use super::terminal::Terminal;
use crate::{FORMAT, files};

/// Rows in one write.
const BATCH: usize = 1024;

pub struct Printer<'a> {
    terminal: &'a Terminal,
    json: bool,
    /// Held until the first write, so that a fault before the first row prints nothing.
    header: Option<Vec<String>>,
    rows: Vec<Vec<String>>,
}

impl<'a> Printer<'a> {
    pub fn new(shell: &Shell<'a>, header: Vec<String>) -> Self {
        Self {
            terminal: shell.terminal,
            json: shell.common.json,
            header: Some(header),
            rows: Vec::new(),
        }
    }

    /// Returns whether anything still takes the output.
    pub fn push(&mut self, row: Vec<String>) -> bool {
        if self.rows.len() == BATCH {
            self.write();
        }
        self.rows.push(row);
        self.terminal.is_open()
    }

    pub fn finish(mut self) {
        self.write();
        if self.json {
            self.terminal.write("\n]}\n");
        }
    }

    fn write(&mut self) {
        let (header, rows) = (self.header.take(), self.rows.drain(..));
        if !self.json {
            return self
                .terminal
                .write(&files::to_csv(header.into_iter().chain(rows)));
        }
        let field = |text: String| match text.parse::<Number>() {
            Ok(number) => Value::Number(number),
            Err(_) => Some(text).filter(|text| !text.is_empty()).into(),
        };
        let line = |row: Vec<String>| Value::from_iter(row.into_iter().map(field)).to_string();
        let lead = header.map_or(",".to_owned(), |names| {
            format!(
                r#"{{"format": {FORMAT}, "columns": {}, "rows": ["#,
                json!(names)
            )
        });
        let lines: Vec<String> = rows.map(line).collect();
        self.terminal
            .write(&format!("{lead}\n{}", lines.join(",\n")));
    }
}
