//! What can happen in one state. The simulator draws from it, and the checker lists it.

use std::ops::Range;
use std::sync::Arc;

use dashu_ratio::RBig;

use super::expr::{Expr, Kind};
use super::program::{Command, Program, Rewards};
use soundwood_envs::{Action, EnvError, Random};

/// No positive probability or reward is smaller, so that a product of two does not underflow.
pub const LEAST_PROBABILITY: f64 = 1e-150;

/// The successors and the choices of one label in one state are listed up to this many.
const MAX_OUTCOMES: usize = 1 << 24;

/// PRISM's own default for how far a command's probabilities may sum from 1.
const TOLERANCE: f64 = 1e-5;
/// Irrational probabilities that sum to 1 may seem to miss it by this much.
const UNSEEN_GAP: f64 = 1e-23;

#[derive(Debug)]
pub(super) struct Distribution {
    /// Each probability over their exact sum, rounded to nearest.
    rounded: Vec<f64>,
    /// How far that sum is from 1.
    gap: f64,
    /// Whether they are rational. If not, each counts as rounded once more.
    is_exact: bool,
}

pub(super) fn distribution(probabilities: &[Expr], state: &[i32]) -> Result<Distribution, String> {
    let exact = probabilities.iter().map(|written| written.nearly(state));
    let (exact, is_exact): (Vec<RBig>, Vec<bool>) =
        (exact.collect::<Result<_, _>>()).map_err(|cause| cause.to_string())?;
    let is_exact = is_exact.iter().all(|&is_exact| is_exact);
    let sum = exact.iter().fold(RBig::ZERO, |sum, part| sum + part);
    let gap = match sum.is_one() {
        true => 0.0,
        false => ((&sum - RBig::ONE).to_f64().value().abs()).max(f64::MIN_POSITIVE),
    };
    let gap = if is_exact || gap > UNSEEN_GAP {
        gap
    } else {
        0.0
    };
    if gap > TOLERANCE {
        return Err(format!(
            "the probabilities sum to {}, which is more than {TOLERANCE:e} from 1 (write a third as `1/3`)",
            sum.to_f64().value()
        ));
    }
    let round = |part: RBig| {
        let part = if sum.is_one() { part } else { part / &sum };
        match part.to_f64().value() {
            nearest if !part.is_zero() && nearest < LEAST_PROBABILITY => Err(format!(
                "the probability {nearest:?} is negative or below {LEAST_PROBABILITY:e}"
            )),
            nearest => Ok(nearest),
        }
    };
    let rounded = exact.into_iter().map(round).collect::<Result<_, _>>()?;
    Ok(Distribution {
        rounded,
        gap,
        is_exact,
    })
}

/// Stands in one state at a time.
#[derive(Clone, Debug)]
pub struct Stepper {
    program: Arc<Program>,
    words: usize,
    code: Vec<u64>,
    state: Vec<i32>,
    /// The prepared label's enabled commands: for each module, a range of `commands`.
    modules: Vec<Range<usize>>,
    /// For each command, a range of outcomes, which differ and have positive probabilities.
    commands: Vec<Range<usize>>,
    /// For each outcome, what it adds to the code.
    shifts: Vec<u64>,
    probabilities: Vec<f64>,
    /// Scratch: the enabled commands, by module.
    enabled: Vec<(usize, usize)>,
    choices: usize,
    roundings: usize,
    gap: f64,
}

impl Stepper {
    pub fn new(program: &Arc<Program>) -> Self {
        Self {
            program: program.clone(),
            words: program.words(),
            code: vec![0; program.words()],
            state: program
                .variables
                .iter()
                .map(|variable| variable.low)
                .collect(),
            modules: Vec::new(),
            commands: Vec::new(),
            shifts: Vec::new(),
            probabilities: Vec::new(),
            enabled: Vec::new(),
            choices: 0,
            roundings: 0,
            gap: 0.0,
        }
    }

    pub fn enter(&mut self, code: &[u64]) {
        self.code.copy_from_slice(code);
        self.program.decode(code, &mut self.state);
    }

    pub fn state(&self) -> &[i32] {
        &self.state
    }

    /// No probability so far is further from the truth than this many roundings to nearest.
    pub fn roundings(&self) -> usize {
        self.roundings
    }

    /// The furthest from 1 that a command's probabilities have summed so far. They were scaled to 1.
    pub fn gap(&self) -> f64 {
        self.gap
    }

    /// Whether a condition of a property, or of an episode's end, holds here.
    pub fn satisfies(&self, condition: &Expr) -> Result<bool, EnvError> {
        Ok(self.program.value(condition, &self.state)? != 0)
    }

    /// The number of choices with `label`: one for each way to take an enabled command from each of its modules.
    pub fn count(&mut self, label: Action) -> Result<usize, EnvError> {
        self.enabled.clear();
        let mut choices = 1_usize;
        for (module, commands) in self.program.groups[label.index()]
            .modules
            .iter()
            .enumerate()
        {
            let before = self.enabled.len();
            for (at, Command { guard, line, .. }) in commands.iter().enumerate() {
                if guard
                    .holds(&self.state)
                    .map_err(|cause| self.program.fault(*line, cause, &self.state))?
                {
                    self.enabled.push((module, at));
                }
            }
            choices = choices.saturating_mul(self.enabled.len() - before);
            if choices == 0 {
                break;
            }
        }
        Ok(choices)
    }

    /// COOL-MC's rule: `wanted` if it is enabled, and otherwise the first enabled action by name.
    pub fn resolve(&mut self, wanted: Action) -> Result<Option<Action>, EnvError> {
        for action in [wanted]
            .into_iter()
            .chain((0..self.program.labels.len()).map(Action::at))
        {
            if self.count(action)? > 0 {
                return Ok(Some(action));
            }
        }
        Ok(None)
    }

    /// [`Self::count`], and works out the outcomes of those choices' commands for the methods below.
    pub fn prepare(&mut self, label: Action) -> Result<usize, EnvError> {
        let choices = self.count(label)?;
        self.choices = choices;
        self.modules.clear();
        self.commands.clear();
        self.shifts.clear();
        self.probabilities.clear();
        if choices == 0 {
            return Ok(0);
        }
        let (program, state, words) = (&*self.program, &self.state[..], self.words);
        // A probability is a product over modules of sums over branches: at most two roundings for each branch.
        let mut roundings = 0;
        for &(module, at) in &self.enabled {
            let command = &program.groups[label.index()].modules[module][at];
            let fault = |cause: &dyn std::fmt::Display| program.fault(command.line, cause, state);
            let computed;
            let Distribution {
                rounded: probabilities,
                gap,
                is_exact,
            } = match &command.rounded {
                Some(rounded) => rounded,
                None => {
                    computed = distribution(&command.probabilities, state)
                        .map_err(|cause| fault(&cause))?;
                    &computed
                }
            };
            self.gap = self.gap.max(*gap);
            let first = self.probabilities.len();
            for (updates, &probability) in command
                .updates
                .iter()
                .zip(probabilities)
                .filter(|(_, p)| **p > 0.0)
            {
                let end = self.probabilities.len();
                self.shifts.extend(std::iter::repeat_n(0, words));
                let (earlier, shift) =
                    self.shifts[first * words..].split_at_mut((end - first) * words);
                for (at, value) in updates {
                    let (variable, value) = (
                        &program.variables[*at],
                        value.int(state).map_err(|cause| fault(&cause))?,
                    );
                    let (name, low, high) = (&variable.name, variable.low, variable.high);
                    if value < low.into() || value > high.into() {
                        return Err(fault(&format!(
                            "the update {name}'={value} leaves the range [{low}..{high}]"
                        )));
                    }
                    let change =
                        ((value - i64::from(state[*at])) as u64).wrapping_mul(variable.stride);
                    shift[variable.word] = shift[variable.word].wrapping_add(change);
                }
                match (0..end - first).find(|&other| {
                    (0..words).all(|word| earlier[other * words + word] == shift[word])
                }) {
                    Some(same) => {
                        self.probabilities[first + same] += probability;
                        self.shifts.truncate(end * words);
                    }
                    None => self.probabilities.push(probability),
                }
            }
            roundings += (2 + usize::from(!is_exact)) * probabilities.len();
            if module == self.modules.len() {
                self.modules.push(self.commands.len()..self.commands.len());
            }
            self.modules[module].end += 1;
            self.commands.push(first..self.probabilities.len());
        }
        self.roundings = self.roundings.max(roundings);
        Ok(choices)
    }

    /// Appends the successors of one prepared choice, and their probabilities. They differ, since the modules set
    /// different variables.
    pub fn successors(
        &self,
        mut choice: usize,
        codes: &mut Vec<u64>,
        probabilities: &mut Vec<f64>,
    ) -> Result<(), EnvError> {
        let (start, first, words) = (codes.len(), probabilities.len(), self.words);
        codes.extend_from_slice(&self.code);
        probabilities.push(1.0);
        for module in &self.modules {
            let mut command = module.start;
            if module.len() > 1 {
                (command, choice) = (command + choice % module.len(), choice / module.len());
            }
            let (outcomes, count) = (self.commands[command].clone(), probabilities.len() - first);
            if self.choices.max(count * outcomes.len()) > MAX_OUTCOMES {
                let (name, state) = (&self.program.name, self.program.describe(&self.state));
                return Err(EnvError(format!(
                    "{name}: the state ({state}) has more than {MAX_OUTCOMES} successors or choices"
                )));
            }
            for _ in 1..outcomes.len() {
                codes.extend_from_within(start..start + count * words);
                probabilities.extend_from_within(first..first + count);
            }
            for (copy, outcome) in outcomes.enumerate() {
                let factor = self.probabilities[outcome];
                probabilities[first + copy * count..][..count]
                    .iter_mut()
                    .for_each(|p| *p *= factor);
                let codes = &mut codes[start + copy * count * words..][..count * words];
                match self.shifts[outcome * words..][..words] {
                    [shift] => codes
                        .iter_mut()
                        .for_each(|code| *code = code.wrapping_add(shift)),
                    ref shift => codes
                        .chunks_exact_mut(words)
                        .for_each(|code| add(code, shift)),
                }
            }
        }
        if probabilities[first..]
            .iter()
            .fold(false, |small, &p| small | (p < LEAST_PROBABILITY))
        {
            let (name, state) = (&self.program.name, self.program.describe(&self.state));
            return Err(EnvError(format!(
                "{name}: a step from ({state}) is less likely than {LEAST_PROBABILITY:e}"
            )));
        }
        Ok(())
    }

    /// Whether no prepared choice can leave the state.
    pub fn stays(&self) -> bool {
        self.shifts.iter().all(|&shift| shift == 0)
    }

    /// Takes one of the prepared choices, each as likely as another, and draws its outcome.
    pub fn draw(&mut self, random: &mut Random) {
        for module in &self.modules {
            let mut outcomes = self.commands[module.start + random.index(module.len())].clone();
            let (last, mut share) = (outcomes.end - 1, random.uniform(0.0, 1.0));
            let drawn = outcomes.find(|&outcome| {
                share -= self.probabilities[outcome];
                share < 0.0
            });
            add(
                &mut self.code,
                &self.shifts[drawn.unwrap_or(last) * self.words..],
            );
        }
        self.program.decode(&self.code, &mut self.state);
    }

    /// The reward of the state, and of a step with `label` from it. Unless `signed`, each part must be 0 or at least
    /// [`LEAST_PROBABILITY`], so that the sum is accurate in relative terms.
    pub fn reward(
        &self,
        rewards: &Rewards,
        label: Option<Action>,
        signed: bool,
    ) -> Result<f64, EnvError> {
        let of_label = label.map_or(&[][..], |label| &rewards.of_labels[label.index()]);
        let mut sum = 0.0;
        for reward in rewards.of_states.iter().chain(of_label) {
            let fault =
                |cause: &dyn std::fmt::Display| self.program.fault(reward.line, cause, &self.state);
            if !reward
                .guard
                .holds(&self.state)
                .map_err(|cause| fault(&cause))?
            {
                continue;
            }
            let value = match reward.kind {
                Kind::Real => reward
                    .value
                    .nearly(&self.state)
                    .map(|(exact, _)| (exact.to_f64().value(), exact.is_zero())),
                _ => reward
                    .value
                    .int(&self.state)
                    .map(|exact| (exact as f64, exact == 0)),
            };
            let (value, is_zero) = value.map_err(|cause| fault(&cause))?;
            if !(signed
                || is_zero
                || (LEAST_PROBABILITY..LEAST_PROBABILITY.recip()).contains(&value))
            {
                return Err(fault(&format!(
                    "the reward {value:?} cannot be checked: rewards must not be negative, or of extreme size"
                )));
            }
            sum += value;
        }
        Ok(sum)
    }
}

fn add(code: &mut [u64], shift: &[u64]) {
    code.iter_mut()
        .zip(shift)
        .for_each(|(word, shift)| *word = word.wrapping_add(*shift));
}
