//! A document as TOML. Numbers keep their digits, which a double would not.

use super::value::{Entry, Table, Value};

impl Table {
    /// This table as a whole file: its plain keys, then a section for each table and for each table in a list.
    pub fn to_toml(&self) -> String {
        let (mut plain, mut sections) = (String::new(), String::new());
        for (name, entry) in &self.entries {
            let name = key(&name.value);
            match &entry.value {
                Value::Table(table) => sections += &format!("\n[{name}]\n{}", table.lines()),
                Value::List(items) => {
                    for table in items.iter().flat_map(Entry::table) {
                        sections += &format!("\n[[{name}]]\n{}", table.lines());
                    }
                }
                _ => plain += &format!("{name} = {}\n", entry.inline()),
            }
        }
        plain + &sections
    }

    fn lines(&self) -> String {
        self.assignments().map(|line| line + "\n").collect()
    }

    fn assignments(&self) -> impl Iterator<Item = String> {
        let entries = self.entries.iter();
        entries.map(|(name, entry)| format!("{} = {}", key(&name.value), entry.inline()))
    }
}

impl Entry {
    pub fn inline(&self) -> String {
        match &self.value {
            Value::Text(text) => toml::Value::from(text.as_str()).to_string(),
            Value::Number(digits) => digits.clone(),
            Value::Flag(flag) => flag.to_string(),
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(Self::inline).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Table(table) => {
                format!(
                    "{{ {} }}",
                    table.assignments().collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

fn key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match !name.is_empty() && name.chars().all(is_bare) {
        true => name.to_owned(),
        false => toml::Value::from(name).to_string(),
    }
}
