//! From a model's text to a [`Program`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::declare::{Declared, Instance, define, instances, variables};
use super::expr::{Expr, Kind, Orders};
use super::grammar::{Parsed, Parser, without_comments};
use super::parse::{self, File};
use super::program::{Command, Group, Program, Reward, Rewards};
use super::scope::{Meaning, Names, Scope, Size, span_of};
use super::step::distribution;
use super::typed::Typed;
use soundwood_envs::expr::syntax::Syntax;
use soundwood_envs::{EnvError, Lines, SourceError, Text, unknown_name};

impl Program {
    /// Compiles `text`, which messages call `name`. `constants` are names and values; each takes the place of the
    /// model's own value, if it has one.
    pub fn compile(
        name: &str,
        text: &str,
        constants: &[(String, String)],
    ) -> Result<Self, EnvError> {
        let text = without_comments(&text.replace("\r\n", "\n").replace('\r', "\n"));
        let lines = Lines::new(&text);
        let explain = |error: SourceError| EnvError(format!("{name}: {}", lines.locate(&error)));
        let mut file = parse::file(&text).map_err(explain)?;
        for (given, value) in constants {
            let Some((declared, _, slot)) = file
                .constants
                .iter_mut()
                .find(|(name, ..)| name.value == *given)
            else {
                let known = file.constants.iter().map(|(name, ..)| &name.value);
                return Err(EnvError(format!(
                    "{name}: {}",
                    unknown_name("constant", given, known)
                )));
            };
            *slot = Some(given_value(declared, value).map_err(|error| EnvError(error.message))?);
        }
        compile(name, &file, &lines).map_err(explain)
    }
}

/// The text `value` that a constant is given from outside, as if it stood where the constant is `declared`.
pub(super) fn given_value(declared: &Text, value: &str) -> Parsed<Syntax> {
    let mut parser = Parser::new(value);
    let syntax = parser
        .expression()
        .and_then(|syntax| parser.end().map(|()| syntax));
    let fault = |error| {
        SourceError::new(
            &declared.span,
            format!("the value of `{}`: {error}", declared.value),
        )
    };
    let mut syntax = syntax.map_err(fault)?;
    (syntax.nodes.iter_mut()).for_each(|node| node.span = declared.span.clone());
    Ok(syntax)
}

fn command(
    written: &parse::Command,
    module: usize,
    scope: &mut Scope,
    declared: &Declared,
    lines: &Lines,
) -> Parsed<Command> {
    let (mut probabilities, mut updates) = (Vec::new(), Vec::new());
    for branch in &written.branches {
        probabilities.push(match &branch.probability {
            Some(syntax) => scope.expr(syntax, Kind::Real)?,
            None => Expr::Int(1),
        });
        let mut sets: Vec<(usize, Expr)> = Vec::new();
        for (Text { value: name, span }, value) in &branch.updates {
            let name = scope.rename(name);
            let unknown = |_| {
                SourceError::unknown(
                    span,
                    "variable",
                    name,
                    declared.iter().map(|(name, ..)| name),
                )
            };
            let at = declared
                .binary_search_by_key(&name, |(name, ..)| name)
                .map_err(unknown)?;
            let (_, owner, declaration) = declared[at];
            if ![0, module].contains(&owner) {
                return Err(SourceError::new(
                    span,
                    format!("`{name}` belongs to another module, which alone may set it"),
                ));
            }
            if sets.iter().any(|(earlier, _)| *earlier == at) {
                return Err(SourceError::new(
                    span,
                    format!("`{name}` is set twice in one update"),
                ));
            }
            sets.push((at, scope.expr(value, declaration.kind)?));
        }
        updates.push(sets);
    }
    let is_constant = probabilities
        .iter()
        .all(|probability| matches!(probability, Expr::Int(_) | Expr::Real(_) | Expr::Between(_)));
    Ok(Command {
        line: lines.of(&written.span),
        guard: scope.expr(&written.guard, Kind::Bool)?,
        rounded: is_constant
            .then(|| distribution(&probabilities, &[]).ok())
            .flatten(),
        probabilities,
        updates,
    })
}

fn groups(
    instances: &[Instance],
    scopes: &mut [Scope],
    labels: &[&str],
    declared: &Declared,
    lines: &Lines,
) -> Parsed<Vec<Group>> {
    let mut groups: Vec<BTreeMap<usize, Vec<Command>>> =
        (0..=labels.len()).map(|_| BTreeMap::new()).collect();
    // The module that sets each variable under each label: the sum of two modules' updates would mean nothing.
    let mut setters = FxHashMap::default();
    for (module, (instance, scope)) in instances.iter().zip(scopes).enumerate() {
        for written in instance.commands {
            let command = command(written, module, scope, declared, lines)?;
            let label = written
                .label
                .as_ref()
                .and_then(|label| labels.binary_search(&instance.rename(label)).ok());
            let (label, module) = label.map_or((labels.len(), 0), |label| (label, module));
            for &(at, _) in command.updates.iter().flatten() {
                if *setters.entry((label, at)).or_insert(module) != module {
                    let message = format!(
                        "two modules set the global `{}` under the label `{}`",
                        declared[at].0, labels[label]
                    );
                    return Err(SourceError::new(&written.span, message));
                }
            }
            groups[label].entry(module).or_default().push(command);
        }
    }
    groups[labels.len()].entry(0).or_default();
    Ok(groups
        .into_iter()
        .map(|modules| Group {
            modules: modules.into_values().collect(),
        })
        .collect())
}

fn rewards(file: &File, scope: &mut Scope, labels: &[&str], lines: &Lines) -> Parsed<Vec<Rewards>> {
    let mut all: Vec<Rewards> = Vec::new();
    for (name, items) in &file.rewards {
        if let Some(name) = name
            && all
                .iter()
                .any(|earlier| earlier.name.as_ref() == Some(&name.value))
        {
            return Err(SourceError::new(
                &name.span,
                format!("the rewards `{}` are defined twice", name.value),
            ));
        }
        let place = items.first().map_or(&(0..0), |item| &item.span);
        scope.size.add(labels.len(), 0, place)?;
        let mut rewards = Rewards {
            name: name.as_ref().map(|name| name.value.clone()),
            of_states: Vec::new(),
            of_labels: (0..=labels.len()).map(|_| Vec::new()).collect(),
        };
        for item in items {
            let list = match &item.label {
                None => &mut rewards.of_states,
                Some(None) => &mut rewards.of_labels[labels.len()],
                Some(Some(label)) => {
                    let unknown =
                        |_| SourceError::unknown(&label.span, "action", &label.value, labels);
                    &mut rewards.of_labels[labels
                        .binary_search(&label.value.as_str())
                        .map_err(unknown)?]
                }
            };
            let Typed {
                expr: value, kind, ..
            } = scope.typed(&item.value, Kind::Real)?;
            list.push(Reward {
                line: lines.of(&item.span),
                guard: scope.expr(&item.guard, Kind::Bool)?,
                value,
                kind,
            });
        }
        all.push(rewards);
    }
    Ok(all)
}

/// The truth that no command can move.
fn deadlock(groups: &[Group]) -> Expr {
    let module = |commands: &Vec<Command>| {
        Expr::Any(Arc::new(
            commands
                .iter()
                .map(|command| command.guard.clone())
                .collect(),
        ))
    };
    let group = |group: &Group| Expr::All(Arc::new(group.modules.iter().map(module).collect()));
    Expr::Any(Arc::new(groups.iter().map(group).collect())).negated()
}

fn compile(name: &str, file: &File, lines: &Lines) -> Parsed<Program> {
    let instances = instances(file)?;
    let (mut declared, mut labels) = (Declared::new(), Vec::new());
    for (owner, instance) in instances.iter().enumerate() {
        declared.extend(
            instance
                .variables
                .iter()
                .map(|variable| (instance.rename(&variable.name), owner, variable)),
        );
        labels.extend(
            instance
                .commands
                .iter()
                .filter_map(|command| Some(instance.rename(command.label.as_ref()?))),
        );
    }
    let mut seen = BTreeSet::new();
    labels.retain(|label| seen.insert(*label));
    let as_written = [
        declared.iter().map(|&(name, ..)| name.to_owned()).collect(),
        labels.iter().map(|&label| label.to_owned()).collect(),
    ];
    declared.sort_by_key(|(name, ..)| *name);
    labels.sort_unstable();
    if declared.is_empty() {
        return Err(SourceError::new(&(0..0), "the model has no variables"));
    }
    let mut names = Names::default();
    define(&mut names, file, &declared)?;
    let size = Size::default();
    let mut scopes: Vec<Scope> = instances
        .iter()
        .map(|instance| Scope::new(&names, &size, instance.renamed.clone()))
        .collect();

    // Every definition is checked here, so that a fault in one is never laid at a property that uses it.
    for name in file
        .constants
        .iter()
        .map(|(name, ..)| name)
        .chain(file.formulas.iter().map(|(name, _)| name))
    {
        scopes[0].name(&name.value, &name.span)?;
    }
    for (_, label) in &file.labels {
        scopes[0].expr(label, Kind::Bool)?;
    }
    let (variables, start) = variables(file, &declared, &mut scopes)?;
    let init = match &file.init {
        Some(init) => (scopes[0].expr(init, Kind::Bool)?, lines.of(&span_of(init))),
        None => {
            let tests = start
                .iter()
                .enumerate()
                .map(|(at, &value)| Expr::Test(at, Orders(0b010), value.into()));
            (Expr::All(tests.collect::<Vec<_>>().into()), 1)
        }
    };
    let mut program = Program {
        name: name.to_owned(),
        is_chain: file.is_chain,
        groups: groups(&instances, &mut scopes, &labels, &declared, lines)?,
        rewards: rewards(file, &mut scopes[0], &labels, lines)?,
        labels: labels.into_iter().map(String::from).collect(),
        variables,
        declared: as_written,
        names,
        init,
        starts: OnceLock::new(),
    };
    for (label, truth) in [
        ("\"init", program.init.0.clone()),
        ("\"deadlock", deadlock(&program.groups)),
    ] {
        program
            .names
            .entry(label.to_owned())
            .or_insert(Meaning::BuiltIn(truth));
    }
    if file.init.is_none() {
        let mut code = Vec::new();
        program.encode(&start, &mut code);
        program.starts.get_or_init(|| Ok(code));
    }
    Ok(program)
}
