//! Numbers and lists in running text.

/// `1 period`, `2 periods`.
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "leaf") => format!("{count} leaves"),
        _ => format!("{count} {noun}s"),
    }
}

/// `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// A share, rounded down, so that only the whole is 100%.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).floor() / 10.0)
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.2} ms", seconds * 1000.0),
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        _ => format!("{seconds:.1} s"),
    }
}
