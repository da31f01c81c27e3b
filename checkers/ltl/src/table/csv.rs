//! A table in CSV, as spreadsheets save it. What could be read in two ways is refused, since a formula about a value
//! or an action that was misread would be proved of another policy.

use csv::{Reader, ReaderBuilder, StringRecord};
use rustc_hash::FxHashMap;
use soundwood_envs::on_line;
use unicode_normalization::UnicodeNormalization;

use super::{MAX_VARIABLES, Table, intern, is_actions, too_many};

/// The header may follow this many lines, such as a title or Excel's `sep=;`.
const MAX_PREAMBLE: usize = 20;

/// Characters with no width, which text picks up when it is pasted.
const INVISIBLE: [char; 4] = ['\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'];

impl Table {
    /// A column for each variable, and one named `actions` that lists a row's actions.
    pub fn from_csv(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        // An accent may be saved as part of its letter, or after it.
        if !text.is_ascii() {
            text = text.nfc().filter(|c| !INVISIBLE.contains(c)).collect();
        }
        let (start, delimiter, header) = header(&text)
            .ok_or("the first line must name the variables, and one column `actions`")?;
        if header.len() > MAX_VARIABLES + 1 {
            return Err(too_many(MAX_VARIABLES, "variables"));
        }
        let (above, body) = text.split_at(start);
        check_preamble(above, delimiter, &header)?;
        let (mut table, mut record) = (Self::default(), StringRecord::new());
        let (mut rows, above) = (reader(body, delimiter), above.matches('\n').count());
        rows.headers().map_err(|error| error.to_string())?;
        // For each column, its first value that looks like a number in a local format.
        let mut local = vec![None; header.len()];
        while (rows.read_record(&mut record)).map_err(|error| error.to_string())? {
            if record.as_slice().trim().is_empty() {
                continue;
            }
            // A record's position lies before the empty lines that precede it.
            let position = record.position().expect("a record was read");
            let empty = body.as_bytes()[position.byte() as usize..].iter();
            let empty = empty.take_while(|&&byte| byte == b'\n').count();
            let line = position.line() + (above + empty) as u64;
            table.lines.push(line);
            (table.add_record(&header, &record)).map_err(|cause| on_line(line as usize, cause))?;
            for (first, field) in local.iter_mut().zip(&record) {
                if first.is_none() && is_local_number(field.trim(), delimiter) {
                    *first = Some((line, field.trim().to_owned()));
                }
            }
        }
        for (name, first) in header.iter().zip(local) {
            let is_number =
                |value: &String| value.parse::<f64>().is_ok() || is_local_number(value, delimiter);
            if let (Some((line, field)), Some((values, _))) = (first, table.columns.get(name))
                && values.iter().all(is_number)
            {
                let cause = format!(
                    "`{field}` can be read in two ways: write the numbers of `{name}` with no separators or decimals"
                );
                return Err(on_line(line as usize, cause));
            }
        }
        table.check_actions()?;
        Ok(table)
    }

    fn add_record(&mut self, header: &[String], record: &StringRecord) -> Result<(), String> {
        let mut choice = Vec::new();
        for at in 0..header.len().max(record.len()) {
            let field = record.get(at).unwrap_or_default().trim();
            match header.get(at).map_or("", String::as_str) {
                "" if field.is_empty() => {}
                "" => return Err(format!("`{field}` is in a column with no name")),
                name if is_actions(name) => {
                    let names = field.split(|c: char| c.is_whitespace() || ",;|".contains(c));
                    let names = names.filter(|name| !name.is_empty());
                    choice.extend(names.map(|name| intern(&mut self.actions, name)));
                }
                name => self.add_cell(name, field)?,
            }
        }
        self.end_row(choice)
    }

    /// Refuses a name that may be several actions, or another spelling of one.
    fn check_actions(&self) -> Result<(), String> {
        let mut seen = FxHashMap::default();
        for (action, name) in self.actions.iter().enumerate() {
            // Spreadsheets capitalise a cell unasked. Single letters are left alone.
            let earlier = seen.insert(name.to_lowercase(), name);
            let cause = match earlier.filter(|_| name.chars().count() > 1) {
                Some(earlier) => format!(
                    "the action `{name}` differs from `{earlier}` only in letter case: spell them alike, or rename one"
                ),
                None if self.may_be_a_list(name) => format!(
                    "`{name}` can be read in two ways, as one action's name or as part of a list of actions: write a row's actions between spaces, with no brackets, quotes or signs, and leave the cell empty for none"
                ),
                None => continue,
            };
            let rows = self.rows.iter();
            let row = rows.take_while(|&&choice| !self.choices[choice].contains(&action));
            return Err(format!("{}: {cause}", self.place(row.count())));
        }
        Ok(())
    }

    /// Whether `name` is like `a+b`, `['a'` or `or`; or is other actions' names with signs around them, like `a-b`.
    fn may_be_a_list(&self, name: &str) -> bool {
        let words = |joiners: &str| -> Vec<&str> {
            let is_gap = |c: char| !(c.is_alphanumeric() || c == '_' || joiners.contains(c));
            name.split(is_gap).filter(|word| !word.is_empty()).collect()
        };
        let count = |signs: &str| name.matches(|c| signs.contains(c)).count();
        let has_letter = |word: &&&str| word.contains(char::is_alphabetic);
        let parts = words("");
        let is_made_of_others = match parts[..] {
            [] => false,
            // `x+` and `x-` may stand beside `x`.
            [part] if part == name || count("+-") > 0 => false,
            _ => parts.iter().all(|part| self.actions.contains(*part)),
        };
        name.starts_with(['[', '(', '{'])
            || count("([{") != count(")]}")
            || count("'‘’“”`") > 0
            || ["or", "not"].contains(&name.to_lowercase().as_str())
            || words("-.=()[]").iter().filter(has_letter).count() > 1
            || is_made_of_others
    }
}

/// Sorting a sheet may move rows above its header. What is left can be a whole table, but of another policy.
fn check_preamble(above: &str, delimiter: u8, header: &[String]) -> Result<(), String> {
    let is_row = |line: &str| {
        let fields = reader(line, delimiter)
            .headers()
            .cloned()
            .unwrap_or_default();
        let mut variables =
            (header.iter().enumerate()).filter(|(_, name)| !name.is_empty() && !is_actions(name));
        !line.starts_with("sep=")
            && variables.all(|(at, _)| fields.get(at).is_some_and(|field| !field.trim().is_empty()))
    };
    match above.lines().position(is_row) {
        Some(at) => Err(on_line(
            at + 1,
            "this looks like a row, but stands above the header: move it below, or remove it",
        )),
        None => Ok(()),
    }
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    (builder.delimiter(delimiter).flexible(true)).from_reader(text.as_bytes())
}

/// The first line that names variables and one column of actions: where it starts, its delimiter and its names.
fn header(text: &str) -> Option<(usize, u8, Vec<String>)> {
    let starts = text.match_indices('\n').map(|(at, _)| at + 1);
    let starts = [0].into_iter().chain(starts);
    let starts = starts.filter(|&start| !text[start..].starts_with('\n'));
    let mut choices = (starts.take(MAX_PREAMBLE + 1))
        .flat_map(|start| [b',', b';', b'\t'].map(|delimiter| (start, delimiter)));
    choices.find_map(|(start, delimiter)| {
        let mut rows = reader(&text[start..], delimiter);
        let fields = rows.headers().ok()?;
        let is_header = fields.iter().filter(|name| is_actions(name.trim())).count() == 1;
        let last = (0..fields.len()).rfind(|&at| !fields[at].trim().is_empty())?;
        // One name past the limit shows that it is passed.
        let names = fields.iter().take((last + 1).min(MAX_VARIABLES + 2));
        let names: Vec<String> = names.map(|name| name.trim().to_owned()).collect();
        let has_variable = (names.iter()).any(|name| !name.is_empty() && !is_actions(name));
        (is_header && has_variable).then_some((start, delimiter, names))
    })
}

/// Whether `field` is like `1,200`, `1 200` or `2,00`; or like `1.200` among semicolons, where a point groups digits.
fn is_local_number(field: &str, delimiter: u8) -> bool {
    let is_mark =
        |c: char| c.is_whitespace() || ",'’".contains(c) || (c == '.' && delimiter == b';');
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((first, rest)) = field.trim_start_matches('-').split_once(is_mark) else {
        return false;
    };
    let is_grouped = || {
        (rest.split(is_mark)).all(|group| group.len() == 3 && is_digits(group))
            && !first.starts_with('0')
    };
    let has_zero_decimals =
        || field.contains(',') && is_digits(rest) && rest.bytes().all(|byte| byte == b'0');
    is_digits(first) && (is_grouped() || has_zero_decimals())
}
