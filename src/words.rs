//! Numbers, lists and tables for people.

use soundwood_verifier::Bounds;

/// Rows of text, the first of which is the header.
pub type Table = Vec<Vec<String>>;

pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Table {
    let header = header.into_iter().map(String::from).collect();
    [header].into_iter().chain(rows).collect()
}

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
    joined(items, "and")
}

/// `a, b or c`.
pub fn either(items: impl IntoIterator<Item = String>) -> String {
    joined(items, "or")
}

fn joined(items: impl IntoIterator<Item = String>, word: &str) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => {
            format!("{} {word} {last}", others.join(", "))
        }
        _ => items.concat(),
    }
}

/// A share, rounded down, so that only the whole is 100%.
pub fn percent(share: f64) -> String {
    let (value, tiny) = (share * 100.0, share > 0.0 && share < 0.001);
    // A small share keeps two digits.
    let scale = 10_f64.powf(if tiny {
        1.0 - value.log10().floor()
    } else {
        1.0
    });
    format!("{}%", short((value * scale).floor() / scale, 4))
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.2} ms", seconds * 1000.0),
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        _ => format!("{seconds:.1} s"),
    }
}

/// `value`, rounded to this many significant digits.
pub fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// `value` to this many significant digits, with an exponent if it is very small or large.
pub fn short(value: f64, digits: usize) -> String {
    match rounded(value, digits) {
        value if value == 0.0 || (1e-4..1e9).contains(&value.abs()) => value.to_string(),
        value => format!("{value:e}"),
    }
}

/// Bounds that are not negative, rounded outwards, so that what is printed holds all that they hold.
pub fn outwards([low, high]: Bounds, digits: usize) -> [String; 2] {
    [(low, -1.0), (high, 1.0)].map(|(end, away): (f64, f64)| {
        let unit = 10_f64.powf(end.log10().floor() + 1.0 - digits as f64);
        let is_outside =
            |shown: &f64| (shown - end) * away > 0.0 || (*shown == end && end.fract() == 0.0);
        let mut tries = [end, end + away * unit]
            .into_iter()
            .map(|value| rounded(value, digits));
        short(tries.find(is_outside).unwrap_or(end), 17)
    })
}

/// A mean return, with a second decimal where one would hide most of it.
pub fn earned(mean: f64) -> String {
    format!("{mean:.*}", if mean.abs() < 10.0 { 2 } else { 1 })
}
