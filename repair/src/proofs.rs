//! Hands trees to the verifier, and learns from what it says.

use std::cmp::Ordering;
use std::time::Instant;

use soundwood_agents::LearnError;
use soundwood_trees::Tree;
use soundwood_verifier::{Budget, Method, Options, Outcome, Verdict, verify};

use crate::search::BRIEF_PROOF;
use crate::unavoidable::is_unavoidable;
use crate::{Repair, edit};

/// Enough runs to tell a rare failure's rate from the allowed one are this many over that rate.
const EXPECTED_FAILURES: f64 = 6.0;

/// What the verifier said of a tree's first properties, and how many seconds each took.
pub type Outcomes = Vec<(Outcome, f64)>;

/// A tree that has been to the verifier.
pub struct Tried {
    pub tree: Tree,
    pub work: u64,
    pub is_refuted: bool,
    /// Whether a full proof left it neither refuted nor proved.
    pub is_setback: bool,
}

/// A tree of which every property is proved.
#[derive(Clone)]
pub struct Proved {
    pub tree: Tree,
    pub outcomes: Outcomes,
    /// On the episodes whose return a run reports.
    pub mean_return: f64,
    /// How many times as often as allowed it fails the task whose failures are to be rare; 1 if no more often.
    pub excess: f64,
}

impl Repair<'_> {
    /// Verifies each property with at most `work`, by `method` or any; unless `is_thorough`, only up to the first that is not proved.
    pub fn prove(
        &mut self,
        tree: &Tree,
        work: u64,
        method: Option<Method>,
        is_thorough: bool,
    ) -> Result<Outcomes, LearnError> {
        let (task, mut outcomes) = (self.task, Outcomes::new());
        let (mut is_proved, mut is_refuted) = (true, false);
        for (index, property) in task.properties.iter().enumerate() {
            let start = Instant::now();
            let budget = Budget {
                work: Some(work),
                time: task
                    .deadline
                    .map(|deadline| deadline.saturating_duration_since(start)),
                ..task.options.budget.clone()
            };
            let options = Options {
                budget,
                method: task.options.method.or(method),
                // The picture has the starts on which a proof fails.
                draw: true,
                ..task.options.clone()
            };
            let outcome = verify(task.system, Some(tree), property, &options);
            self.measures.runs.spend(outcome.work);
            is_proved &= matches!(outcome.verdict, Verdict::Proved(_));
            if let Verdict::Refuted(run) = &outcome.verdict {
                let start = [&run.initial[..], &run.unknowns].concat();
                self.measures.remember(index, &start);
                if is_unavoidable(task.system, property, &start, &run.disturbances)
                    && run.parts == 1
                {
                    self.unavoidable.get_or_insert(index);
                }
                is_refuted = true;
            }
            if let Verdict::Unknown(_) = outcome.verdict {
                let open = &outcome.picture.open_starts;
                (self.measures).remember_open(index, tree, open, &mut self.random);
            }
            outcomes.push((outcome, start.elapsed().as_secs_f64()));
            if !(is_proved || is_thorough) {
                break;
            }
        }
        self.tried.push(Tried {
            tree: tree.clone(),
            work,
            is_refuted,
            is_setback: !(is_refuted || is_proved) && work > BRIEF_PROOF && method.is_none(),
        });
        self.measures.is_cautious |= self.setbacks().count() > 0;
        if is_proved {
            let proved = Proved {
                tree: tree.clone(),
                outcomes: outcomes.clone(),
                mean_return: self.test_return(tree)?,
                excess: self.excess(tree),
            };
            self.proved.push(proved);
        }
        Ok(outcomes)
    }

    /// As in [`Proved`]. A tree is sampled only once.
    pub fn excess(&mut self, tree: &Tree) -> f64 {
        if let Some(known) = self.excesses.iter().find(|known| known.0 == *tree) {
            return known.1;
        }
        let Some((_, allowed)) = self.task.rare_failures else {
            return 1.0;
        };
        let group = self.measures.runs.group_of(self.task.properties.len());
        let (runs, enough) = (
            (EXPECTED_FAILURES / allowed) as usize,
            EXPECTED_FAILURES as usize,
        );
        let rate = self
            .measures
            .failure_rate(tree, group, runs, enough, &mut self.random);
        // Twice the estimate, since a tree is taken as soon as one sample of it comes out low.
        let excess = (2.0 * rate / allowed).max(1.0);
        self.excesses.push((tree.clone(), excess));
        self.measures.is_cautious |= excess > 1.0;
        excess
    }

    /// Whether the verifier has settled a tree, or has had this much work for it.
    pub fn has_tried(&self, tree: &Tree, work: u64) -> bool {
        let is_proved = self.proved.iter().any(|proved| proved.tree == *tree);
        is_proved
            || (self.tried.iter())
                .any(|tried| tried.tree == *tree && (tried.is_refuted || tried.work >= work))
    }

    pub fn is_refuted(&self, tree: &Tree) -> bool {
        (self.tried.iter()).any(|tried| tried.is_refuted && tried.tree == *tree)
    }

    /// Of the proved trees that earn at least `floor`: the one that fails least often, and then has the fewest numbers
    /// or, with no reward, is closest to the teacher.
    pub fn best_proved(&self, floor: f64) -> Option<&Proved> {
        let useful = self
            .proved
            .iter()
            .filter(|proved| proved.mean_return >= floor);
        useful.min_by(|a, b| {
            (a.excess.total_cmp(&b.excess))
                .then(match self.task.world.has_reward() {
                    true => Ordering::Equal,
                    false => b.mean_return.total_cmp(&a.mean_return),
                })
                .then(edit::numbers(&a.tree).cmp(&edit::numbers(&b.tree)))
        })
    }
}
