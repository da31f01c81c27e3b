//! A probabilistic answer in words.

use soundwood_verifier::Reason;

use super::{Interval, MarkovFinding, MarkovProperty, MarkovVerdict};
use crate::words::{counted, listed};

/// `value` to this many significant digits.
pub fn short(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

impl Interval {
    /// With few digits, rounded outwards, so that what is printed holds the value too.
    fn outwards(self) -> [String; 2] {
        const DIGITS: usize = 8;
        [(self.0[0], -1.0), (self.0[1], 1.0)].map(|(end, outwards): (f64, f64)| {
            let unit = 10_f64.powf(end.log10().floor() + 1.0 - DIGITS as f64);
            let is_outside = |text: &String| {
                text.parse::<f64>().is_ok_and(|shown| {
                    (shown - end) * outwards > 0.0 || (shown == end && end.fract() == 0.0)
                })
            };
            let texts = [end, end + outwards * unit].map(|value| short(value, DIGITS));
            texts
                .into_iter()
                .find(is_outside)
                .unwrap_or_else(|| short(end, 17))
        })
    }

    fn words(self) -> String {
        match self.outwards() {
            _ if self.0[0] == f64::INFINITY => "infinite".to_owned(),
            [low, high] if low == high => format!("exactly {low}"),
            [low, high] => format!("in [{low}, {high}]"),
        }
    }
}

pub fn sentence(
    property: &MarkovProperty,
    policy: Option<&str>,
    finding: &MarkovFinding,
) -> String {
    let subject = match (policy, &property.seen[..]) {
        (None, _) => "In the model itself".to_owned(),
        (Some(policy), []) => format!("Under the {policy}"),
        (Some(policy), seen) => {
            format!("Under the {policy}, which {}", listed(seen.iter().cloned()))
        }
    };
    let (pctl, value) = (&finding.pctl, finding.value.map(Interval::words));
    let claim = match (finding.verdict, value) {
        (_, None) => format!("`{pctl}` is open"),
        (MarkovVerdict::Computed, Some(value)) => format!("`{pctl}` is {value}"),
        (MarkovVerdict::Proved, Some(value)) => format!("`{pctl}` holds: the value is {value}"),
        (MarkovVerdict::Refuted, Some(value)) => format!("`{pctl}` is false: the value is {value}"),
        (MarkovVerdict::Unknown, Some(value)) => format!("`{pctl}` is open: the value is {value}"),
    };
    let mut parts = vec![format!("{subject}, {claim}")];
    if let (Some(min), Some(max)) = (finding.min, finding.max) {
        parts.push(format!(
            "Choices remain: the least value is {}, and the greatest is {}",
            min.words(),
            max.words()
        ));
    }
    if let Some(path) = &finding.counterexample {
        let steps = counted(path.path.len() as u64 - 1, "step");
        parts.push(format!(
            "The most likely path that shows it has {steps} and probability {}",
            short(path.probability, 3)
        ));
    }
    if let Some(size) = finding.size {
        let [states, transitions] = [(size.states, "state"), (size.transitions, "transition")]
            .map(|(count, noun)| counted(count as u64, noun));
        parts.push(format!("Checked on {states} and {transitions}"));
        if size.initial_states > 1 {
            parts.push(format!(
                "That covers all {} initial states",
                size.initial_states
            ));
        }
        if size.fallback_states > 0 {
            let states = counted(size.fallback_states as u64, "state");
            parts.push(format!("In {states} the policy picks a disabled action, and the first enabled one by name is taken"));
        }
    }
    parts.extend(finding.reason.map(|reason| match reason {
        Reason::TooClose if property.query.threshold.is_some() => "The threshold lies closer to the value than rounding can tell: leave a margin",
        Reason::TooClose => "Runs are so long that rounding allows no narrower interval: ask for a coarser `precision`",
        Reason::TimeLimit => "Time ran out: try a longer `--timeout`, or smaller constants",
        Reason::MemoryLimit => "Memory ran out: try a larger `verify.memory_mb`, or smaller constants",
        other => crate::model::sentence::advice(other),
    }.to_owned()));
    parts.join(". ") + "."
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_intervals_are_rounded_outwards() {
        assert_eq!(
            Interval([0.123456789, 0.123456791]).words(),
            "in [0.12345678, 0.1234568]"
        );
        assert_eq!(Interval([0.9999999999, 1.0]).words(), "in [0.99999999, 1]");
        assert_eq!(Interval([0.0; 2]).words(), "exactly 0");
        assert_eq!(Interval([2.0, f64::INFINITY]).words(), "in [2, inf]");
    }
}
