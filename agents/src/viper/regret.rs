//! The regret learner: best-first growth on the action value that the tree loses.
//!
//! A leaf takes the action with the least total regret over its samples, which need not be the
//! teacher's choice in most of them. The next split is always the one that saves the most.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rayon::prelude::*;
use soundwood_envs::Action;
use soundwood_trees::{Node, short_threshold};

use super::data::{Dataset, Entry};

/// A threshold may give up this share of its split's gain for having fewer digits.
const ROUNDING_SLACK: f64 = 1e-4;

/// A leaf with less than this share of the root's regret is not worth a reader's attention.
const NEGLIGIBLE: f64 = 1e-4;

/// Below this many samples, a second thread costs more than it brings.
const PARALLEL_SAMPLES: usize = 4000;

/// A leaf, with its best split.
struct Candidate {
    /// The leaf's samples, as a range of every column.
    span: Range<usize>,
    depth: usize,
    feature: usize,
    threshold: f64,
}

struct Grower<'a> {
    data: &'a Dataset,
    /// The dataset's columns, in which each leaf's samples are kept together and in order.
    columns: Vec<Vec<Entry>>,
    max_depth: usize,
    negligible: f64,
    nodes: Vec<Node>,
    candidates: Vec<Option<Candidate>>,
    /// Nodes by the regret that their split saves. Non-negative doubles order as their bits do.
    queue: BinaryHeap<(u64, Reverse<usize>)>,
}

pub fn fit(data: &Dataset, max_depth: usize, max_leaves: usize) -> Vec<Node> {
    let mut grower = Grower {
        data,
        columns: data.columns().to_vec(),
        max_depth,
        negligible: NEGLIGIBLE * least(&totals(data, &data.columns()[0])).1,
        nodes: Vec::new(),
        candidates: Vec::new(),
        queue: BinaryHeap::new(),
    };
    grower.add_leaf(0..data.len(), 0);
    let mut goes_le = vec![false; data.len()];
    for _ in 1..max_leaves {
        let Some((_, Reverse(node))) = grower.queue.pop() else {
            break;
        };
        grower.split(node, &mut goes_le);
    }
    grower.nodes
}

impl Grower<'_> {
    fn add_leaf(&mut self, span: Range<usize>, depth: usize) -> usize {
        let totals = totals(self.data, &self.columns[0][span.clone()]);
        let (action, regret) = least(&totals);
        let index = self.nodes.len();
        self.nodes.push(Node::Leaf(Action::at(action)));
        self.candidates.push(None);
        if depth < self.max_depth && regret > self.negligible {
            // No one cut may change any action, while two would: then separate unlike samples.
            let last = depth + 1 == self.max_depth;
            let saving = self.best_cut(&span, &totals, saved_regret);
            let cut = match saving.filter(|cut| cut.gain > self.negligible) {
                None if !last => {
                    (self.best_cut(&span, &totals, separation)).map(|cut| Cut { gain: 0.0, ..cut })
                }
                cut => cut,
            };
            if let Some(cut) = cut {
                self.queue.push((cut.gain.to_bits(), Reverse(index)));
                self.candidates[index] = Some(Candidate {
                    span,
                    depth,
                    feature: cut.feature,
                    threshold: short_threshold(cut.between.0, cut.between.1),
                });
            }
        }
        index
    }

    fn best_cut(&self, span: &Range<usize>, totals: &[f64], gain: impl Gain) -> Option<Cut> {
        let features_per_job = if span.len() < PARALLEL_SAMPLES {
            usize::MAX
        } else {
            1
        };
        (self.columns.par_iter().enumerate())
            .with_min_len(features_per_job)
            .filter_map(|(feature, column)| {
                scan(self.data, feature, &column[span.clone()], totals, gain)
            })
            .reduce_with(|first, second| {
                if second.gain > first.gain {
                    second
                } else {
                    first
                }
            })
    }

    fn split(&mut self, node: usize, goes_le: &mut [bool]) {
        let Candidate {
            span,
            depth,
            feature,
            threshold,
        } = self.candidates[node]
            .take()
            .expect("queued leaves have a split");
        let entries = &self.columns[feature][span.clone()];
        let count = entries.partition_point(|entry| f64::from(entry.value) <= threshold);
        for (at, entry) in entries.iter().enumerate() {
            goes_le[entry.sample as usize] = at < count;
        }
        // Leaves that will not be split are only summed, which reads the first column alone.
        let needed = if depth + 1 < self.max_depth {
            self.columns.len()
        } else {
            1
        };
        let mut gt = vec![Entry::default(); span.len() - count + 1];
        for column in &mut self.columns[..needed] {
            partition(&mut column[span.clone()], goes_le, &mut gt);
        }
        let middle = span.start + count;
        self.nodes[node] = Node::Split {
            feature,
            threshold,
            le: self.add_leaf(span.start..middle, depth + 1),
            gt: self.add_leaf(middle..span.end, depth + 1),
        };
    }
}

/// Moves the entries that go `le` to the front, keeping both sides' order, without branching.
fn partition(entries: &mut [Entry], goes_le: &[bool], spare: &mut [Entry]) {
    let mut le = 0;
    for at in 0..entries.len() {
        let entry = entries[at];
        (entries[le], spare[at - le]) = (entry, entry);
        le += usize::from(goes_le[entry.sample as usize]);
    }
    let gt = entries.len() - le;
    entries[le..].copy_from_slice(&spare[..gt]);
}

#[derive(Clone, Copy)]
struct Cut {
    feature: usize,
    /// Any threshold between these two values is about as good as the best.
    between: (f32, f32),
    gain: f64,
}

/// Rates a cut by each action's regret on its `le` side and on both, and the `le` side's share of
/// the samples. Moving the cut to either end must rate 0.
trait Gain: Fn(&[f64], &[f64], f64) -> f64 + Copy + Sync {}

impl<F: Fn(&[f64], &[f64], f64) -> f64 + Copy + Sync> Gain for F {}

#[inline(always)]
fn saved_regret(le: &[f64], totals: &[f64], _share: f64) -> f64 {
    let min = |least: f64, value: f64| if value < least { value } else { least };
    let (mut whole, mut below, mut above) = (f64::INFINITY, f64::INFINITY, f64::INFINITY);
    for (&le, &total) in le.iter().zip(totals) {
        (whole, below, above) = (min(whole, total), min(below, le), min(above, total - le));
    }
    whole - below - above
}

/// How much of the regrets' variance a cut explains, up to a factor.
#[inline(always)]
fn separation(le: &[f64], totals: &[f64], share: f64) -> f64 {
    let square = |(le, total): (&f64, &f64)| (le - share * total).powi(2);
    le.iter().zip(totals).map(square).sum::<f64>() / (share * (1.0 - share))
}

/// The best cut of one feature's sorted `entries`, if any gains.
fn scan(
    data: &Dataset,
    feature: usize,
    entries: &[Entry],
    totals: &[f64],
    gain: impl Gain,
) -> Option<Cut> {
    // With few actions, fixed lengths keep the running sums in registers.
    let gains = match *totals {
        [a, b] => gains(data, entries, &[a, b], &mut [0.0; 2], gain),
        [a, b, c] => gains(data, entries, &[a, b, c], &mut [0.0; 3], gain),
        _ => gains(data, entries, totals, &mut vec![0.0; totals.len()], gain),
    };
    let (mut best, mut most) = (None, 0.0);
    for (at, &gain) in gains.iter().enumerate() {
        if gain > most {
            (best, most) = (Some(at), gain);
        }
    }
    let best = best?;
    // A NaN marks a place between equal values, which neither ends the plateau nor bounds it.
    let worse = |gain: &f64| *gain < most * (1.0 - ROUNDING_SLACK);
    let first = gains[..best].iter().rposition(worse).map_or(0, |at| at + 1);
    let last = gains[best..]
        .iter()
        .position(worse)
        .map_or(gains.len(), |at| best + at);
    Some(Cut {
        feature,
        between: (entries[first].value, entries[last].value),
        gain: most,
    })
}

/// The gain of a cut after each entry but the last, or NaN where no threshold fits.
#[inline(always)]
fn gains(
    data: &Dataset,
    entries: &[Entry],
    totals: &[f64],
    le: &mut [f64],
    gain: impl Gain,
) -> Vec<f64> {
    let each = (entries.len() as f64).recip();
    let mut gains = vec![0.0; entries.len().saturating_sub(1)];
    for (at, (pair, out)) in entries.windows(2).zip(&mut gains).enumerate() {
        let regrets = &data.regrets(pair[0].sample)[..le.len()];
        for (sum, &regret) in le.iter_mut().zip(regrets) {
            *sum += f64::from(regret);
        }
        let gain = gain(le, totals, (at + 1) as f64 * each);
        *out = if pair[0].value < pair[1].value {
            gain
        } else {
            f64::NAN
        };
    }
    gains
}

/// Each action's total regret over `entries`.
fn totals(data: &Dataset, entries: &[Entry]) -> Vec<f64> {
    let mut totals = vec![0.0; data.actions()];
    for entry in entries {
        for (total, &regret) in totals.iter_mut().zip(data.regrets(entry.sample)) {
            *total += f64::from(regret);
        }
    }
    totals
}

/// The first action with the least total, and that total.
fn least(totals: &[f64]) -> (usize, f64) {
    let actions = totals.iter().copied().enumerate();
    actions
        .min_by(|one, other| one.1.total_cmp(&other.1))
        .expect("there is an action")
}
