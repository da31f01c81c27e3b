//! A finer picture of a proof. A proof follows slanted and curved sets, and its picture has only the boxes around them, whose
//! corners may reach past a limit that the runs keep clear of. So the starts that come near a limit are halved, and proved again.

use std::collections::VecDeque;

use soundwood_envs::{Decimal, Horizon, Input, Probe, Property, Range};
use soundwood_trees::Tree;
use soundwood_verifier::{self as verifier, Budget, Method, Options, Picture, Reached, Verdict};

use super::SystemModel;

/// A picture is worth a third of a second, in at most this many proofs and with about this many boxes.
const WORK: u64 = 300_000;
const MAX_PROOFS: usize = 200;
const MAX_BOXES: usize = 20_000;
/// A box is near a limit if it passes it when it grows by this share of its width on each side.
const NEAR: f64 = 0.25;
/// A box is tried at this many points along each variable of a limit, which may have this many variables.
const POINTS: usize = 4;
const MAX_READ: usize = 3;

/// Boxes of starts.
type Starts = Vec<Vec<Range>>;

impl SystemModel {
    /// Refines the `picture` of a proof, if it reaches past the limits, as far as a little work allows.
    pub(crate) fn refine(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        budget: &Budget,
        picture: &mut Picture,
    ) {
        if property.horizon == Horizon::Forever
            || !self.passes_limits(property, &picture.reach, 0.0)
        {
            return;
        }
        let (mut work, mut proofs, mut boxes) = (0, 0, picture.reach.len());
        let mut pending = VecDeque::from([(
            property.initial.clone(),
            std::mem::take(&mut picture.reach),
            0,
        )]);
        while let Some((starts, reach, depth)) = pending.pop_front() {
            let is_worth = work < WORK
                && proofs < MAX_PROOFS
                && boxes < MAX_BOXES
                && self.passes_limits(property, &reach, NEAR);
            let mut prove = |initial: Starts| {
                let budget = Budget {
                    work: Some(WORK.saturating_sub(work)),
                    ..budget.clone()
                };
                let (half, options) = (
                    Property {
                        initial,
                        ..property.clone()
                    },
                    Options {
                        budget,
                        draw: true,
                        method: Some(Method::Pieces),
                        ..Options::default()
                    },
                );
                let outcome = verifier::verify(&self.system, policy, &half, &options);
                (work, proofs) = (work + outcome.work, proofs + 1);
                matches!(outcome.verdict, Verdict::Proved(_)).then_some((
                    half.initial,
                    outcome.picture.reach,
                    depth + 1,
                ))
            };
            match (halves(&starts, depth).filter(|_| is_worth))
                .and_then(|[low, high]| Some([prove(low)?, prove(high)?]))
            {
                Some(both) => {
                    boxes = boxes + both[0].1.len() + both[1].1.len() - reach.len();
                    pending.extend(both);
                }
                None => picture.reach.extend(reach),
            }
        }
    }

    fn passes_limits(&self, property: &Property, reach: &[Reached], growth: f64) -> bool {
        let Some(always) = &property.always else {
            return false;
        };
        let state = |input| match input {
            Input::State(i) => Some(i),
            _ => None,
        };
        let read: Option<Vec<usize>> = self
            .system
            .tape
            .inputs(&[always.truth])
            .into_iter()
            .map(state)
            .collect();
        let Some(read) = read.filter(|read| read.len() <= MAX_READ) else {
            return false;
        };
        let (mut probe, mut inputs) = (
            Probe::<f64>::new(&self.system, &[always.truth]),
            vec![0.0; self.system.layout().inputs()],
        );
        let is_past = |reached: &Reached| {
            (0..POINTS.pow(read.len() as u32)).any(|mut point| {
                for &i in &read {
                    let ([low, high], share) = (
                        reached.state[i],
                        (point % POINTS) as f64 / (POINTS - 1) as f64,
                    );
                    inputs[i] = low + (high - low) * (share * (1.0 + 2.0 * growth) - growth);
                    point /= POINTS;
                }
                probe.read(&inputs)[0] == 0.0
            })
        };
        reach
            .iter()
            .filter(|reached| reached.from >= property.after)
            .any(is_past)
    }
}

/// Several boxes are dealt out. One is cut, along each of its variables in turn.
fn halves(starts: &Starts, turn: usize) -> Option<[Starts; 2]> {
    let [ranges] = &starts[..] else {
        return Some(<[_; 2]>::from(starts.split_at(starts.len() / 2)).map(<[_]>::to_vec));
    };
    let wide: Vec<usize> = (0..ranges.len())
        .filter(|&i| !ranges[i].is_point())
        .collect();
    let at = wide[turn.checked_rem(wide.len())?];
    let middle = Decimal::shortest(ranges[at].at(0.5)).ok();
    let middle = middle.filter(|&middle| ranges[at].low < middle && middle < ranges[at].high)?;
    let mut both = [starts.clone(), starts.clone()];
    (both[0][0][at].high, both[1][0][at].low) = (middle, middle);
    Some(both)
}
