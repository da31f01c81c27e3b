//! A finer picture of a proof. A proof follows slanted and curved sets, and its picture has only the boxes around them, whose
//! corners may reach past a limit that the runs keep clear of. So the starts that come near a limit are halved, and proved again.

use std::cell::Cell;
use std::collections::VecDeque;

use soundwood_envs::{Decimal, Horizon, Input, Probe, Property, Range, Time};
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
    /// Refines the `picture` of a proof, if it comes near the limits, as far as a little work allows.
    pub(crate) fn refine(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        budget: &Budget,
        picture: &mut Picture,
    ) {
        if property.horizon == Horizon::Forever {
            return;
        }
        let (work, proofs) = (Cell::new(0), Cell::new(0));
        let prove = |initial: Starts, most: u64| {
            let options = Options {
                budget: Budget {
                    work: Some(most.saturating_sub(work.get())),
                    ..budget.clone()
                },
                draw: true,
                draw_finely: true,
                method: Some(Method::Pieces),
                ..Options::default()
            };
            let part = Property {
                initial,
                ..property.clone()
            };
            let outcome = verifier::verify(&self.system, policy, &part, &options);
            work.set(work.get() + outcome.work);
            proofs.set(proofs.get() + 1);
            matches!(outcome.verdict, Verdict::Proved(_))
                .then_some((part.initial, outcome.picture.reach))
        };
        // A proof may take an affine flow through a whole period in one box.
        if property.time == Time::Continuous
            && self.passes_limits(property, &picture.reach, NEAR)
            && let Some((_, reach)) = prove(property.initial.clone(), WORK / 3)
        {
            picture.reach = reach;
        }
        if !self.passes_limits(property, &picture.reach, 0.0) {
            return;
        }
        let (mut boxes, reach) = (picture.reach.len(), std::mem::take(&mut picture.reach));
        let mut pending = VecDeque::from([((property.initial.clone(), reach), 0)]);
        while let Some(((starts, reach), depth)) = pending.pop_front() {
            let is_worth = work.get() < WORK
                && proofs.get() < MAX_PROOFS
                && boxes < MAX_BOXES
                && self.passes_limits(property, &reach, NEAR);
            match (halves(&starts, depth).filter(|_| is_worth))
                .and_then(|[low, high]| Some([prove(low, WORK)?, prove(high, WORK)?]))
            {
                Some(both) => {
                    boxes = boxes + both[0].1.len() + both[1].1.len() - reach.len();
                    pending.extend(both.map(|half| (half, depth + 1)));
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
