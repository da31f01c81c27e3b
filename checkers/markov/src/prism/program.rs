//! A compiled model, and the packing of its states.
//!
//! A state is one value for each variable. Its *code* is a few words that hold those values as digits of a mixed
//! radix, so an update adds a number to the code, and the updates of synchronised modules add up.

use std::fmt::Display;
use std::sync::OnceLock;

use super::expr::{Expr, Kind};
use super::scope::Names;
use super::step::Distribution;
use soundwood_envs::{Action, EnvError};

/// The search for the states of an `init` block tries no more values than this.
const MAX_TRIALS: u64 = 50_000_000;

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub low: i32,
    pub high: i32,
    pub is_bool: bool,
    pub(super) word: usize,
    pub(super) stride: u64,
}

impl Variable {
    pub fn count(&self) -> u64 {
        u64::from(self.high.abs_diff(self.low)) + 1
    }
}

#[derive(Debug)]
pub(super) struct Command {
    pub line: usize,
    pub guard: Expr,
    pub probabilities: Vec<Expr>,
    /// The probabilities, if they are constant and a distribution.
    pub rounded: Option<Distribution>,
    /// For each branch, the variables that it sets.
    pub updates: Vec<Vec<(usize, Expr)>>,
}

/// Commands that move together: one of each module's.
#[derive(Debug)]
pub(super) struct Group {
    pub modules: Vec<Vec<Command>>,
}

#[derive(Debug)]
pub(super) struct Reward {
    pub line: usize,
    pub guard: Expr,
    pub value: Expr,
    pub kind: Kind,
}

/// One `rewards ... endrewards`.
#[derive(Debug)]
pub struct Rewards {
    pub name: Option<String>,
    pub(super) of_states: Vec<Reward>,
    /// For each label, and last for the unlabelled commands.
    pub(super) of_labels: Vec<Vec<Reward>>,
}

impl Rewards {
    /// No reward of a choice is further from the truth than this many roundings to nearest.
    pub fn roundings(&self) -> usize {
        3 + self.of_states.len() + self.of_labels.iter().map(Vec::len).max().unwrap_or(0)
    }
}

#[derive(Debug)]
pub struct Program {
    /// What messages call the file.
    pub name: String,
    /// Whether it is a DTMC, whose enabled commands are equally likely.
    pub is_chain: bool,
    /// In the order of their names.
    pub variables: Vec<Variable>,
    /// The commands' labels, in the order of their names.
    pub labels: Vec<String>,
    /// The variables' names and the labels, in the order in which the file brings them.
    pub declared: [Vec<String>; 2],
    pub rewards: Vec<Rewards>,
    /// One for each label, and last one whose only "module" holds every unlabelled command.
    pub(super) groups: Vec<Group>,
    pub(super) names: Names,
    /// What a start satisfies, and its line.
    pub(super) init: (Expr, usize),
    pub(super) starts: OnceLock<Result<Vec<u64>, EnvError>>,
}

impl Program {
    /// What a policy chooses from. A DTMC's labels only synchronise.
    pub fn actions(&self) -> &[String] {
        if self.is_chain { &[] } else { &self.labels }
    }

    /// The label that stands for the unlabelled commands.
    pub fn unlabelled(&self) -> Action {
        Action::at(self.labels.len())
    }

    /// The words in a state's code.
    pub fn words(&self) -> usize {
        self.variables.last().map_or(1, |last| last.word + 1)
    }

    /// One more than the largest code, if a code is one word.
    pub fn codes(&self) -> Option<u64> {
        (self.words() == 1).then(|| self.variables.iter().map(Variable::count).product())
    }

    pub fn decode(&self, code: &[u64], state: &mut [i32]) {
        let mut rest = 0;
        let mut word = usize::MAX;
        for (variable, value) in self.variables.iter().zip(state) {
            if variable.word != word {
                (word, rest) = (variable.word, code[variable.word]);
            }
            *value = variable.low.wrapping_add((rest % variable.count()) as i32);
            rest /= variable.count();
        }
    }

    /// Appends the code of `state`, which must be in range.
    pub fn encode(&self, state: &[i32], codes: &mut Vec<u64>) {
        let start = codes.len();
        codes.resize(start + self.words(), 0);
        for (variable, value) in self.variables.iter().zip(state) {
            codes[start + variable.word] +=
                u64::from(value.abs_diff(variable.low)) * variable.stride;
        }
    }

    /// `x=1, done=false`.
    pub fn describe(&self, state: &[i32]) -> String {
        let value = |(variable, &value): (&Variable, &i32)| match variable.is_bool {
            true => format!("{}={}", variable.name, value != 0),
            false => format!("{}={value}", variable.name),
        };
        self.variables
            .iter()
            .zip(state)
            .map(value)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The value in `state` of a condition or an integer from outside the model's text.
    #[inline]
    pub fn value(&self, expr: &Expr, state: &[i32]) -> Result<i64, EnvError> {
        expr.int(state).map_err(|cause| {
            EnvError(format!(
                "an expression about {} has {cause} in the state ({})",
                self.name,
                self.describe(state)
            ))
        })
    }

    #[cold]
    pub(super) fn fault(&self, line: usize, cause: impl Display, state: &[i32]) -> EnvError {
        let cause = format!("{cause}, in the state ({})", self.describe(state));
        self.fault_on(line, cause)
    }

    fn fault_on(&self, line: usize, cause: impl Display) -> EnvError {
        EnvError(format!(
            "{}: {}",
            self.name,
            soundwood_envs::on_line(line, cause)
        ))
    }

    /// The codes of the initial states, one after another.
    pub fn starts(&self) -> Result<&[u64], EnvError> {
        self.starts
            .get_or_init(|| self.find_starts(|| Ok(())))
            .as_deref()
            .map_err(Clone::clone)
    }

    /// [`Self::starts`], unless `check` ends the search for them.
    pub fn starts_while<E: From<EnvError>>(
        &self,
        check: impl Fn() -> Result<(), E>,
    ) -> Result<&[u64], E> {
        if self.starts.get().is_none() {
            let found = self.find_starts(check)?;
            self.starts.get_or_init(|| Ok(found));
        }
        Ok(self.starts()?)
    }

    /// Sets the variables in order, and goes back as soon as a conjunct fails.
    fn find_starts<E: From<EnvError>>(
        &self,
        check: impl Fn() -> Result<(), E>,
    ) -> Result<Vec<u64>, E> {
        let (init, line) = &self.init;
        let fault = |cause: &str| E::from(self.fault_on(*line, cause));
        let mut due = vec![Vec::new(); self.variables.len()];
        let mut conjuncts = vec![init];
        while let Some(conjunct) = conjuncts.pop() {
            match conjunct {
                Expr::All(parts) => conjuncts.extend(parts.iter().rev()),
                _ => due[conjunct.last_variable().unwrap_or(0)].push(conjunct),
            }
        }
        let mut state: Vec<i32> = self.variables.iter().map(|variable| variable.low).collect();
        let (mut starts, mut at) = (Vec::new(), 0);
        for trial in 0..MAX_TRIALS {
            if trial.is_multiple_of(1 << 12) {
                check()?;
            }
            let possible = due[at]
                .iter()
                .all(|conjunct| conjunct.holds(&state) != Ok(false));
            if possible && at + 1 < state.len() {
                at += 1;
                continue;
            }
            if possible
                && init
                    .holds(&state)
                    .map_err(|cause| self.fault(*line, cause, &state))?
            {
                self.encode(&state, &mut starts);
            }
            while state[at] == self.variables[at].high {
                state[at] = self.variables[at].low;
                match at.checked_sub(1) {
                    Some(before) => at = before,
                    None if starts.is_empty() => {
                        return Err(fault("no state in range satisfies `init`"));
                    }
                    None => return Ok(starts),
                }
            }
            state[at] += 1;
        }
        Err(fault(&format!(
            "`init` leaves more than {MAX_TRIALS} values to try"
        )))
    }
}
