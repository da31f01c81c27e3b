//! A probabilistic answer in words.

use soundwood_verifier::Verdict;

use super::MarkovProperty;
use crate::model::attempt::Named;
use crate::results::{Counterexample, Interval, MarkovFinding};
use crate::words::{counted, listed, outwards, short};

/// Enough to show the default precision.
const DIGITS: usize = 8;

impl Interval {
    fn words(self) -> String {
        match outwards(self.0, DIGITS) {
            _ if self.0[0] == f64::INFINITY => "infinite".to_owned(),
            [low, high] if low == high => format!("exactly {low}"),
            [low, high] => format!("in [{low}, {high}]"),
        }
    }
}

pub(super) fn sentence(
    property: &MarkovProperty,
    policy: Option<&str>,
    verdict: &Named,
    finding: &MarkovFinding,
    rewards: Option<String>,
) -> String {
    let subject = match (policy, &property.seen[..]) {
        (None, _) => "In the model itself".to_owned(),
        (Some(policy), []) => format!("Under the {policy}"),
        (Some(policy), seen) => {
            format!("Under the {policy}, which {}", listed(seen.iter().cloned()))
        }
    };
    let (pctl, value) = (&finding.pctl, finding.value.map(Interval::words));
    let claim = match (verdict, value) {
        (_, None) => format!("`{pctl}` is open"),
        (Verdict::Proved(()), Some(value)) => match property.query.threshold {
            None => format!("`{pctl}` is {value}"),
            Some(_) => format!("`{pctl}` holds: the value is {value}"),
        },
        (Verdict::Refuted(_), Some(value)) => format!("`{pctl}` is false: the value is {value}"),
        (Verdict::Unknown(_), Some(value)) => format!("`{pctl}` is open: the value is {value}"),
    };
    let mut parts = vec![format!("{subject}, {claim}")];
    if let (Some(min), Some(max)) = (finding.min, finding.max) {
        parts.push(format!(
            "Choices remain: the least value is {}, and the greatest is {}",
            min.words(),
            max.words()
        ));
    }
    if let Verdict::Refuted(Some(Counterexample::Path(path))) = verdict {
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
        if size.initial_states > 1 && property.query.filter.is_none() {
            parts.push(format!(
                "That covers all {} initial states",
                size.initial_states
            ));
        }
        if size.fallback_states > 0 {
            let states = counted(size.fallback_states as u64, "state");
            parts.push(format!("In {states} the policy picks a disabled action, and the first enabled one by name is taken"));
        }
        if size.probability_gap > 0.0 {
            parts.push(format!(
                "Some command's probabilities sum to as much as {} from 1, and are scaled to 1",
                short(size.probability_gap, 1)
            ));
        }
    }
    parts.extend(rewards.map(|name| format!("Of the model's rewards, this counts {name}")));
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
