//! The regret learner: best-first growth on the action value that the tree loses.
//!
//! A leaf takes the action with the least total regret over its samples, which need not be the
//! teacher's choice in most of them. The next split is always the one that saves the most.
//!
//! The least total is blind to a cut that pays only after further cuts. So a side that may be split
//! again is rated by a soft minimum of its totals, which for two actions is the Gini index.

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
    soft: bool,
    negligible: f64,
    nodes: Vec<Node>,
    candidates: Vec<Option<Candidate>>,
    /// Nodes by the regret that their split saves. Non-negative doubles order as their bits do.
    queue: BinaryHeap<(u64, Reverse<usize>)>,
}

/// With `soft`, even the cuts at the depth limit are rated by the soft minimum.
pub fn fit(data: &Dataset, max_depth: usize, max_leaves: usize, soft: bool) -> Vec<Node> {
    let mut grower = Grower {
        data,
        columns: data.columns().to_vec(),
        max_depth,
        soft,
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
            let cut = match depth + 1 == self.max_depth && !self.soft {
                true => self.best_cut(&span, &totals, Hard),
                false => self.best_cut(&span, &totals, Soft),
            };
            if let Some(cut) = cut.filter(|cut| cut.gain > self.negligible) {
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

    fn best_cut(&self, span: &Range<usize>, totals: &[f64], cost: impl Cost) -> Option<Cut> {
        let features_per_job = if span.len() < PARALLEL_SAMPLES {
            usize::MAX
        } else {
            1
        };
        (self.columns.par_iter().enumerate())
            .with_min_len(features_per_job)
            .filter_map(|(feature, column)| {
                scan(self.data, feature, &column[span.clone()], totals, cost)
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

/// What a set of samples costs, from each action's total regret on it.
trait Cost: Copy + Sync {
    fn of(self, totals: impl Iterator<Item = f64>) -> f64;
}

/// The regret of the best action.
#[derive(Clone, Copy)]
struct Hard;

impl Cost for Hard {
    #[inline(always)]
    fn of(self, totals: impl Iterator<Item = f64>) -> f64 {
        totals.fold(
            f64::INFINITY,
            |least, total| if total < least { total } else { least },
        )
    }
}

/// `1 / Σ (1 / total)`: at most the least total, zero with it, and lowered by any cut that parts
/// unlike samples.
#[derive(Clone, Copy)]
struct Soft;

impl Cost for Soft {
    #[inline(always)]
    fn of(self, totals: impl Iterator<Item = f64>) -> f64 {
        // Rounding can leave a total that should be zero just below it.
        totals.map(|total| total.abs().recip()).sum::<f64>().recip()
    }
}

/// The best cut of one feature's sorted `entries`, if any gains.
fn scan(
    data: &Dataset,
    feature: usize,
    entries: &[Entry],
    totals: &[f64],
    cost: impl Cost,
) -> Option<Cut> {
    // With few actions, fixed lengths keep the running sums in registers.
    let gains = match *totals {
        [a, b] => gains(data, entries, &[a, b], &mut [0.0; 2], cost),
        [a, b, c] => gains(data, entries, &[a, b, c], &mut [0.0; 3], cost),
        _ => gains(data, entries, totals, &mut vec![0.0; totals.len()], cost),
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
    cost: impl Cost,
) -> Vec<f64> {
    let whole = cost.of(totals.iter().copied());
    let mut gains = vec![0.0; entries.len().saturating_sub(1)];
    for (pair, out) in entries.windows(2).zip(&mut gains) {
        let regrets = &data.regrets(pair[0].sample)[..le.len()];
        for (sum, &regret) in le.iter_mut().zip(regrets) {
            *sum += f64::from(regret);
        }
        let gt = totals.iter().zip(&*le).map(|(total, le)| total - le);
        let gain = whole - cost.of(le.iter().copied()) - cost.of(gt);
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
    // With few actions, fixed lengths keep the running sums in registers.
    match data.actions() {
        2 => summed(data, entries, [0.0; 2]).into(),
        3 => summed(data, entries, [0.0; 3]).into(),
        actions => summed(data, entries, vec![0.0; actions]),
    }
}

fn summed<T: AsMut<[f64]>>(data: &Dataset, entries: &[Entry], mut totals: T) -> T {
    let sums = totals.as_mut();
    for entry in entries {
        let regrets = &data.regrets(entry.sample)[..sums.len()];
        for (sum, &regret) in sums.iter_mut().zip(regrets) {
            *sum += f64::from(regret);
        }
    }
    totals
}

/// The first action with the least total, and that total.
pub fn least(totals: &[f64]) -> (usize, f64) {
    let actions = totals.iter().copied().enumerate();
    actions
        .min_by(|one, other| one.1.total_cmp(&other.1))
        .expect("there is an action")
}
