//! A short way to write a system, a tree and a property.

use soundwood_envs::describe::{ActionText, Equations, Named, PropertyText, SystemText};
use soundwood_envs::{
    Action, Activation, Affine, Decimal, Law, Layer, Located, Network, Precision, Property, Range,
    Spec, System, Text, Time,
};
use soundwood_trees::{Node, Sum, Tree, TreeError};
use soundwood_verifier::{Budget, Method, Options, Outcome, Rejection, Verdict, check, verify};

/// The state variables are `x`, `y`, `z` and so on; the actions set `u`, or else the controls are `u` and `g`.
#[derive(Clone, Debug, Default)]
pub struct Case {
    /// `None` makes a map.
    pub period: Option<f64>,
    pub equations: Vec<String>,
    pub start: Vec<[f64; 2]>,
    /// A second box of starts.
    pub other_start: Option<Vec<[f64; 2]>>,
    pub pushes: Vec<f64>,
    /// In place of `pushes`: each control's range, and the laws that the leaves index.
    pub controls: Vec<[f64; 2]>,
    pub laws: Vec<Law>,
    pub nodes: Vec<Node>,
    /// In place of the nodes, it scores the pushes.
    pub scores: Option<Network>,
    /// The weights of each oblique test, whose `feature` counts on from the last variable.
    pub sums: Vec<Vec<f64>>,
    /// What the policy sees in place of the state.
    pub feature: Option<String>,
    /// On the first feature.
    pub noise: f64,
    /// The range of the constant `c`.
    pub constant: Option<[f64; 2]>,
    /// The range of the disturbance `w`.
    pub disturbance: Option<[f64; 2]>,
    /// Whether it keeps its value through a period.
    pub is_held: bool,
    pub always: Option<String>,
    pub eventually: Option<String>,
    pub at_end: Option<String>,
    pub within: Option<u64>,
    pub after: Option<u64>,
    pub stepped: bool,
    /// Only this method may prove it.
    pub method: Option<Method>,
}

pub const NAMES: [&str; 12] = ["x", "y", "z", "v", "p", "q", "r", "s", "a", "b", "d", "f"];

const CONTROLS: [&str; 2] = ["u", "g"];

fn decimal(value: f64) -> Decimal {
    Decimal::shortest(value).unwrap()
}

fn range([low, high]: [f64; 2]) -> Range {
    Range {
        low: decimal(low),
        high: decimal(high),
    }
}

fn located<T>(value: T) -> Located<T> {
    Located { value, span: 0..0 }
}

fn named<T>(names: &[&str], values: impl IntoIterator<Item = T>) -> Named<T> {
    names
        .iter()
        .map(|name| Text::alone(name))
        .zip(values)
        .collect()
}

impl Case {
    pub fn map(equations: &[&str], start: &[[f64; 2]]) -> Self {
        Self {
            equations: equations.iter().map(|&text| text.into()).collect(),
            start: start.into(),
            ..Self::default()
        }
    }

    pub fn flow(period: f64, equations: &[&str], start: &[[f64; 2]]) -> Self {
        Self {
            period: Some(period),
            ..Self::map(equations, start)
        }
    }

    /// The policy pushes by `low` where the first feature is at most `threshold`, and else by `high`.
    pub fn switch(self, threshold: f64, low: f64, high: f64) -> Self {
        let nodes = vec![
            Node::Split {
                feature: 0,
                threshold,
                le: 1,
                gt: 2,
            },
            Node::Leaf(Action(0)),
            Node::Leaf(Action(1)),
        ];
        Self {
            pushes: vec![low, high],
            nodes,
            ..self
        }
    }

    /// The policy is one affine law, which saturates at the ends of `range`.
    pub fn control(self, weights: &[f64], offset: f64, range: [f64; 2]) -> Self {
        Self {
            controls: vec![range],
            laws: vec![Law::Affine(vec![Affine::of_weights(weights, offset)])],
            nodes: vec![Node::Leaf(Action(0))],
            ..self
        }
    }

    /// The policy is one neuron of x for each of the `pushes`, or with none for a control that has no bounds.
    pub fn neurons(self, pushes: &[f64], neurons: &[[f64; 2]], activation: Activation) -> Self {
        let mut weights = Vec::from_iter(neurons.iter().map(|neuron| neuron[0]));
        weights.resize(neurons.len() * self.equations.len(), 0.0);
        let network = Network {
            precision: Precision::Float64,
            layers: vec![Layer {
                weights,
                bias: neurons.iter().map(|neuron| neuron[1]).collect(),
                activation,
            }],
        };
        let nodes = vec![Node::Leaf(Action(0))];
        match pushes {
            [] => Self {
                controls: vec![[f64::NEG_INFINITY, f64::INFINITY]],
                laws: vec![Law::Network(network.into())],
                nodes,
                ..self
            },
            _ => Self {
                pushes: pushes.into(),
                scores: Some(network),
                nodes,
                ..self
            },
        }
    }

    pub fn always(&self, condition: &str) -> Self {
        Self {
            always: Some(condition.into()),
            ..self.clone()
        }
    }

    pub fn eventually(&self, condition: &str) -> Self {
        Self {
            eventually: Some(condition.into()),
            ..self.clone()
        }
    }

    pub fn at_end(&self, condition: &str) -> Self {
        Self {
            at_end: Some(condition.into()),
            ..self.clone()
        }
    }

    pub fn within(self, periods: u64) -> Self {
        Self {
            within: Some(periods),
            ..self
        }
    }

    pub fn by(self, method: Method) -> Self {
        Self {
            method: Some(method),
            ..self
        }
    }

    pub fn boxes(&self) -> impl Iterator<Item = &Vec<[f64; 2]>> {
        [&self.start].into_iter().chain(&self.other_start)
    }

    pub fn build(&self) -> (System, Option<Tree>, Property) {
        let names = &NAMES[..self.equations.len()];
        let action = |(index, push): (usize, &f64)| ActionText {
            name: Text::alone(&format!("a{index}")),
            parameters: named(&["u"], [Text::alone(&push.to_string())]),
        };
        let first_feature = if self.feature.is_some() { "seen" } else { "x" };
        let text = SystemText {
            controls: named(&CONTROLS, self.controls.iter().copied()),
            name: "case".into(),
            state: names.iter().map(|name| Text::alone(name)).collect(),
            constants: named(&["c"], self.constant.map(range)),
            disturbances: named(&["w"], self.disturbance.map(range)),
            actions: self.pushes.iter().enumerate().map(action).collect(),
            define: named(&["seen"], self.feature.as_deref().map(Text::alone)),
            equations: located(named(
                names,
                self.equations.iter().map(|text| Text::alone(text)),
            )),
            kind: self
                .period
                .map_or(Equations::Next, |period| Equations::Flow {
                    period: decimal(period),
                }),
            observe: Some(
                [first_feature]
                    .iter()
                    .chain(&names[1..])
                    .map(|name| Text::alone(name))
                    .collect(),
            ),
            noise: named(&[first_feature], [decimal(self.noise)]),
            reset: named(names, self.start.iter().copied().map(range)),
            reward: None,
            terminate: None,
            max_steps: 100,
            reward_threshold: None,
        };
        let (mut system, reset) = text
            .build()
            .unwrap_or_else(|error| panic!("{error}: {self:?}"));
        let as_text =
            |start: &Vec<[f64; 2]>| located(named(names, start.iter().copied().map(range)));
        let property = PropertyText {
            initial: self.boxes().map(as_text).collect(),
            always: self.always.as_deref().map(Text::alone),
            eventually: self.eventually.as_deref().map(Text::alone),
            at_end: self.at_end.as_deref().map(Text::alone),
            within: self.within,
            after: self.after.map(located),
            time: self.stepped.then(|| located(Time::Stepped)),
            ..PropertyText::default()
        };
        let property = property
            .build(&mut system, &reset)
            .unwrap_or_else(|error| panic!("{error}: {self:?}"));
        system.hold_disturbances = self.is_held;
        system.flow_substeps = system.accurate_substeps(None, std::slice::from_ref(&property));
        let tree = (!self.nodes.is_empty()).then(|| self.tree(&system.spec).unwrap());
        (system, tree, property)
    }

    fn tree(&self, spec: &Spec) -> Result<Tree, TreeError> {
        let sums = Vec::from_iter(self.sums.iter().map(|weights| Sum::of_weights(weights)));
        let features = spec.features.clone();
        if let Some(network) = self.scores.clone() {
            return Tree::of_scores(features, spec.actions.clone(), network.into());
        } else if self.controls.is_empty() {
            return Tree::oblique(features, spec.actions.clone(), &sums, &self.nodes);
        }
        let names = spec.controls.iter().map(|control| control.name.clone());
        Tree::of_controls(features, names.collect(), &self.laws, &sums, &self.nodes)?.for_spec(spec)
    }

    pub fn search(&self, work: u64) -> Outcome {
        let (system, tree, property) = self.build();
        let options = Options {
            budget: Budget::of_work(work),
            draw: true,
            certify: true,
            method: self.method,
            ..Options::default()
        };
        verify(&system, tree.as_ref(), &property, &options)
    }

    /// Every verdict but unknown must come with a certificate that shows the same.
    pub fn verify(&self, work: u64) -> Outcome {
        let outcome = self.search(work);
        if !matches!(outcome.verdict, Verdict::Unknown(_)) {
            let checked = self.check(
                outcome
                    .certificate
                    .as_ref()
                    .expect("there is a certificate"),
                10 * outcome.work + work,
            );
            let agrees = match (
                &outcome.verdict,
                checked.as_ref().map(|checked| &checked.verdict),
            ) {
                (Verdict::Proved(proof), Ok(Verdict::Proved(again))) => {
                    proof.method == again.method
                }
                (verdict, checked) => checked == Ok(verdict),
            };
            assert!(
                agrees,
                "{:?} is checked as {:?}: {self:?}",
                outcome.verdict,
                checked.map(|checked| checked.verdict)
            );
        }
        outcome
    }

    pub fn check(&self, certificate: &[u8], work: u64) -> Result<Outcome, Rejection> {
        let (system, tree, property) = self.build();
        let options = Options {
            budget: Budget::of_work(work),
            ..Options::default()
        };
        check(&system, tree.as_ref(), &property, certificate, &options)
    }
}
