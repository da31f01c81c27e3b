//! The `[system]` table.

use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{Definition, Names};
use super::{Named, by_name, check_reads_state_only};
use crate::expr::parse;
use crate::source::{Located, SourceError, Text};
use crate::{Control, Decimal, Id, Input, Range, Reset, Spec, System};

/// The most state variables, features or actions. Work and memory grow with the products of their numbers.
const MAX_NAMES: usize = 10_000;

#[derive(Clone, Debug)]
pub struct SystemText {
    pub name: String,
    pub state: Vec<Text>,
    /// A range that is not a point makes an unknown constant.
    pub constants: Named<Range>,
    pub disturbances: Named<Range>,
    pub actions: Vec<ActionText>,
    /// The ends of each control's range.
    pub controls: Named<[f64; 2]>,
    pub define: Named<Text>,
    pub equations: Located<Named<Text>>,
    pub kind: Equations,
    /// The features, by name; `None` is the state.
    pub observe: Option<Vec<Text>>,
    pub noise: Named<Decimal>,
    pub reset: Named<Range>,
    pub reward: Option<Text>,
    pub terminate: Option<Text>,
    pub max_steps: u64,
    pub reward_threshold: Option<f64>,
}

/// What a system's equations give.
#[derive(Clone, Copy, Debug)]
pub enum Equations {
    /// Each variable's rate.
    Flow { period: Decimal },
    /// Each variable's next value.
    Next,
}

/// An action, and the value that it gives each of the actions' parameters.
#[derive(Clone, Debug)]
pub struct ActionText {
    pub name: Text,
    pub parameters: Named<Text>,
}

impl SystemText {
    /// The system, and each state variable's reset range. The system itself starts a variable that has none at 0.
    pub fn build(&self) -> Result<(System, Vec<Option<Range>>), SourceError> {
        check_count(&self.state, "state variables")?;
        check_count(self.observe.iter().flatten(), "features")?;
        check_count(self.actions.iter().map(|action| &action.name), "actions")?;
        check_count(self.controls.iter().map(|control| &control.0), "controls")?;
        let mut names = self.names()?;
        let state = strings(&self.state);
        let equations = self.equations(&mut names, &state)?;
        let (flow, next) = match self.kind {
            Equations::Flow { period } => {
                let period = names.tape.literal(period);
                let next = names.tape.runge_kutta(&equations, period);
                names.notes.feedbacks = self.feedbacks(&names);
                (Some(equations), next)
            }
            Equations::Next => (None, equations),
        };

        let observed = self.observe.as_ref().unwrap_or(&self.state);
        check_distinct(observed, "feature")?;
        let observe = observed.iter().map(|name| feature(&mut names, name));
        let observe = observe.collect::<Result<_, _>>()?;
        let features = strings(observed);
        let noise = by_name(&self.noise, "feature", &features)?;
        let reset = by_name(&self.reset, "state variable", &state)?;
        let reset: Vec<Option<Range>> = reset.into_iter().map(Option::<&_>::copied).collect();

        let or =
            |text: &Option<Text>, default| parse(text.as_ref().unwrap_or(&Text::alone(default)));
        let mut scope = names.scope();
        let reward = scope.value(&or(&self.reward, "0")?, "the reward")?;
        let reward = scope.number(reward);
        let terminate = scope.condition(&or(&self.terminate, "false")?, "`terminate`")?;

        let plain = |(name, range): &(Text, Range)| (name.value.clone(), *range);
        let system = System {
            spec: Spec {
                name: self.name.clone(),
                low: vec![f32::NEG_INFINITY; features.len()],
                high: vec![f32::INFINITY; features.len()],
                features,
                actions: strings(self.actions.iter().map(|action| &action.name)),
                controls: self
                    .controls
                    .iter()
                    .map(|(name, [low, high])| Control {
                        name: name.value.clone(),
                        low: *low,
                        high: *high,
                    })
                    .collect(),
                max_steps: self.max_steps,
                reward_threshold: self.reward_threshold,
            },
            state,
            unknowns: self.unknowns().map(plain).collect(),
            disturbances: self.disturbances.iter().map(plain).collect(),
            hold_disturbances: true,
            tape: names.tape,
            names: names.ids,
            period: names.period,
            flow,
            next,
            substeps: None,
            flow_substeps: 1,
            observe,
            noise: noise.iter().map(|e| *e.unwrap_or(&Decimal::ZERO)).collect(),
            reward,
            cost: None,
            terminate,
            reset: Reset {
                ranges: (reset
                    .iter()
                    .map(|range| range.unwrap_or(Range::point(Decimal::ZERO))))
                .collect(),
                float32: false,
            },
            native: None,
            notes: names.notes,
        };
        Ok((system, reset))
    }

    /// The values that the actions set which a flow reads anew at every instant.
    fn feedbacks(&self, names: &Names) -> Vec<String> {
        let varies = |input: &Input| matches!(input, Input::State(_) | Input::Elapsed);
        let set = self
            .actions
            .iter()
            .take(1)
            .flat_map(|action| &action.parameters);
        let set = set.map(|(name, _)| name.value.clone());
        set.filter(|name| names.tape.inputs(&[names.ids[name]]).iter().any(varies))
            .collect()
    }

    fn unknowns(&self) -> impl Iterator<Item = &(Text, Range)> {
        self.constants.iter().filter(|(_, range)| !range.is_point())
    }

    fn names(&self) -> Result<Names, SourceError> {
        let mut names = Names::default();
        if let Equations::Flow { period } = self.kind {
            names.period = Some(period);
        }
        for (i, name) in self.state.iter().enumerate() {
            names.bind(name, "a state variable", |tape| tape.input(Input::State(i)))?;
        }
        for (name, range) in self.constants.iter().filter(|(_, range)| range.is_point()) {
            names.bind(name, "a constant", |tape| tape.literal(range.low))?;
        }
        for (i, (name, _)) in self.unknowns().enumerate() {
            names.bind(name, "a constant", |tape| tape.input(Input::Unknown(i)))?;
        }
        for (i, (name, _)) in self.disturbances.iter().enumerate() {
            names.bind(name, "a disturbance", |tape| {
                tape.input(Input::Disturbance(i))
            })?;
        }
        for (i, (name, _)) in self.controls.iter().enumerate() {
            names.bind(name, "a control", |tape| tape.input(Input::Control(i)))?;
        }
        let mut definitions = self.parameters()?;
        for definition in &definitions {
            names.claim(definition.name, "a value that the actions set")?;
        }
        for (name, body) in &self.define {
            names.claim(name, "a definition")?;
            let bodies = vec![parse(body)?];
            definitions.push(Definition { name, bodies });
        }
        names.define(&definitions)?;
        Ok(names)
    }

    /// The names that the actions set. Every action must set them all.
    fn parameters(&self) -> Result<Vec<Definition<'_>>, SourceError> {
        check_distinct(self.actions.iter().map(|action| &action.name), "action")?;
        let mut given = FxHashMap::default();
        for (at, action) in self.actions.iter().enumerate() {
            let parameters = action.parameters.iter();
            given.extend(parameters.map(|(name, body)| ((at, &name.value), body)));
        }
        let mut seen = FxHashSet::default();
        let all = self.actions.iter().flat_map(|action| &action.parameters);
        let distinct = all.filter(|(name, _)| seen.insert(&name.value));
        let definitions = distinct.map(|(name, _)| {
            let bodies = self.actions.iter().enumerate().map(|(at, action)| {
                match given.get(&(at, &name.value)) {
                    Some(body) => parse(body),
                    None => Err(SourceError::new(
                        &action.name.span,
                        format!(
                            "the action `{}` gives no value to `{}`, as another action does",
                            action.name.value, name.value
                        ),
                    )),
                }
            });
            let bodies = bodies.collect::<Result<_, _>>()?;
            Ok(Definition { name, bodies })
        });
        definitions.collect()
    }

    fn equations(&self, names: &mut Names, state: &[String]) -> Result<Vec<Id>, SourceError> {
        let bodies = by_name(&self.equations.value, "state variable", state)?;
        let mut scope = names.scope();
        let equation = |(body, name): (Option<&Text>, &String)| {
            let missing = || {
                let message = format!("the state variable `{name}` has no equation");
                SourceError::new(&self.equations.span, message)
            };
            let role = format!("the equation of `{name}`");
            let value = scope.value(&parse(body.ok_or_else(missing)?)?, &role)?;
            Ok(scope.number(value))
        };
        bodies.into_iter().zip(state).map(equation).collect()
    }
}

fn feature(names: &mut Names, name: &Text) -> Result<Id, SourceError> {
    let syntax = parse(name)?;
    if syntax.nodes.len() > 1 || syntax.names().next().is_none() {
        let message = "a feature is a name: give this expression one under `define`";
        return Err(SourceError::new(&name.span, message));
    }
    let mut scope = names.scope();
    let id = scope.value(&syntax, "a feature")?;
    check_reads_state_only(scope.tape, id, name, "a feature")?;
    Ok(scope.number(id))
}

fn strings<'a>(texts: impl IntoIterator<Item = &'a Text>) -> Vec<String> {
    texts.into_iter().map(|text| text.value.clone()).collect()
}

fn check_count<'a>(
    names: impl IntoIterator<Item = &'a Text>,
    kind: &str,
) -> Result<(), SourceError> {
    names.into_iter().nth(MAX_NAMES).map_or(Ok(()), |name| {
        let message = format!("there are more than the limit of {MAX_NAMES} {kind}");
        Err(SourceError::new(&name.span, message))
    })
}

fn check_distinct<'a>(
    names: impl IntoIterator<Item = &'a Text>,
    kind: &str,
) -> Result<(), SourceError> {
    let mut seen = FxHashSet::default();
    match names.into_iter().find(|name| !seen.insert(&name.value)) {
        Some(name) => {
            let message = format!("the {kind} `{}` is listed twice", name.value);
            Err(SourceError::new(&name.span, message))
        }
        None => Ok(()),
    }
}
