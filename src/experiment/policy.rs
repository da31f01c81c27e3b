//! Which tree or teacher an experiment is given, and how its features and actions are matched to the model's.

use std::path::{Path, PathBuf};

use soundwood_agents::Teacher;
use soundwood_envs::{Action, Input, Law, Probe, SourceError, System};
use soundwood_trees::{Conventions, Match, Node, Numbered, Rule, Tree, TreeError};

use super::value::{Entry, Read, Table};
use super::{Experiment, Source, Subject};
use crate::Error;
use crate::error::Fault;
use crate::files::{is_sb3, is_teacher, read_any_tree, read_sb3, read_teacher};
use crate::model::Model;

/// The paths of the policy and the teacher. What an option or `--set` gives takes the place of both of the file's.
pub(super) fn paths(root: &Table, source: &Source) -> Read<[Option<PathBuf>; 2]> {
    let is_set = |entry: &&Entry| entry.span.start > source.text.len();
    let entries = ["policy", "teacher"].map(|key| root.get(key));
    let set = entries.map(|entry| entry.filter(is_set));
    let options = [source.policy.clone(), source.teacher.clone()];
    let (entries, folder) = match (options.iter().flatten().next(), set) {
        (Some(given), [Some(set), _] | [_, Some(set)]) => {
            let message = format!("this and `{}` are both given: keep one", given.display());
            return Err(SourceError::new(&set.span, message));
        }
        (Some(_), _) => return Ok(options),
        (None, [None, None]) => (entries, source.folder.as_path()),
        (None, set) => (set, Path::new("")),
    };
    let [policy, teacher] = entries.map(|entry| entry.map(Entry::name).transpose());
    Ok([policy?, teacher?].map(|name| Some(folder.join(name?.value))))
}

/// A policy that is given is the subject. Under a PRISM model, one that is a teacher stays a teacher.
pub(super) fn settle_subject(
    root: &Table,
    model: &mut Model,
    [policy, teacher]: &mut [Option<PathBuf>; 2],
    subject: &mut Option<Subject>,
) -> Read<()> {
    let refusal = match (*subject, &*model) {
        (None | Some(Subject::Tree), _) | (_, Model::Markov(_)) => None,
        (Some(Subject::Model), _) => Some("only a PRISM model takes `subject = \"model\"`"),
        (_, Model::System(_)) if model.needs_policy() => None,
        _ => Some("this model has no teacher, so it takes no `subject`"),
    };
    if let Some((message, verify)) = refusal.zip(root.get("verify")) {
        return Err(verify.error(message));
    }
    subject
        .take_if(|subject| policy.is_some() && matches!(subject, Subject::Teacher | Subject::Both));
    if let Model::Markov(model) = model {
        if let Some(given) = policy.take_if(|policy| is_teacher(policy)) {
            (*teacher, *subject) = (Some(given), Some(Subject::Teacher));
        }
        model.stands_alone = *subject == Some(Subject::Model);
    }
    Ok(())
}

impl Experiment {
    /// The policy that a system's proofs are about, if that is `teacher` and not the tree.
    pub(crate) fn network_of(&self, teacher: Option<&Teacher>) -> Result<Option<Tree>, Error> {
        let is_subject = self.settings.verify.is_of_teacher() && self.model.system().is_some();
        let Some(teacher) = teacher.filter(|_| is_subject) else {
            return Ok(None);
        };
        teacher.check_is_data()?;
        let network = as_policy(teacher).and_then(|network| network.for_spec(self.model.spec()));
        Ok(Some(network.map_err(Fault::from)?))
    }

    /// What else than a name could stand for one of the model's features or actions.
    fn conventions(&self) -> Conventions {
        match &self.model {
            Model::Markov(model) => Conventions {
                declared: Some(model.world.program.declared.clone()),
                values: Vec::new(),
            },
            Model::System(model) => {
                let first = || self.described.get("system")?.table().ok()?.get("actions");
                let first = first().and_then(|actions| actions.items().first()?.table().ok());
                let names = first.iter().flat_map(|action| &action.entries);
                let values =
                    names
                        .filter(|(name, _)| name.value != "name")
                        .filter_map(|(name, _)| {
                            Some((
                                name.value.clone(),
                                action_values(&model.system, &name.value)?,
                            ))
                        });
                Conventions {
                    declared: None,
                    values: values.collect(),
                }
            }
            Model::Temporal(_) | Model::Planar(_) => Conventions::default(),
        }
    }

    /// `tree` with the model's features and actions, and the matches that are not by name.
    pub fn fit(&self, tree: &Tree) -> Result<(Tree, Vec<Match>), TreeError> {
        tree.matched(self.model.spec(), &self.conventions())
    }

    /// The tree in a file or a run's folder. Its matches become the experiment's.
    pub(crate) fn read_tree(&mut self, path: &Path) -> Result<Tree, Error> {
        if !self.model.spec().takes_policy() {
            return Err(Error::within(path)(Fault::PolicyWithoutActions));
        }
        let mut tree = match is_teacher(path) && self.model.system().is_some() {
            true => as_policy(&self.read_teacher(path)?).map_err(Error::within(path))?,
            false => read_any_tree(path)?,
        };
        (tree, self.matches) = self.fit(&tree).map_err(Error::within(path))?;
        Ok(tree)
    }

    /// The teacher in a file or a run's folder. Stable-Baselines3's has no names, which matters to a verdict on it.
    pub(super) fn read_teacher(&mut self, path: &Path) -> Result<Teacher, Error> {
        let spec = self.model.spec();
        let teacher = match is_sb3(path) {
            true => read_sb3(path, self.source.normalize.as_deref(), spec)?,
            false => read_teacher(path, spec)?,
        };
        if !(is_sb3(path) && self.settings.verify.is_of_teacher()) {
            return Ok(teacher);
        }
        let declared = self.conventions().declared.into_iter().flatten();
        let kinds = [
            ("feature", Numbered::FEATURE, &spec.features),
            ("action", Numbered::ACTION, &spec.actions),
        ];
        for ((kind, numbered, ours), declared) in kinds.into_iter().zip(declared) {
            let in_order = |rule, names: &[String]| Match {
                kind,
                rule,
                pairs: (0..)
                    .map(|at| numbered.name(at))
                    .zip(names.to_vec())
                    .collect(),
            };
            let taken = in_order(Rule::Position, ours);
            if *ours != declared {
                return Err(Error::within(path)(Fault::AmbiguousNetwork([
                    taken,
                    in_order(Rule::Declaration, &declared),
                ])));
            }
            self.matches.push(taken);
        }
        Ok(teacher)
    }

    /// The matches, as sentences that each follow a space.
    pub fn matches_in_words(&self) -> String {
        let sentence =
            |found: &Match| format!(" The policy's {}s are matched {found}.", found.kind);
        self.matches.iter().map(sentence).collect()
    }
}

/// A teacher as a policy that proofs take.
pub(crate) fn as_policy(teacher: &Teacher) -> Result<Tree, TreeError> {
    let no_network =
        || TreeError::Invalid("this teacher is a table or a function, and no network".into());
    let network = teacher.network().ok_or_else(no_network)?;
    let features = teacher.features().to_vec();
    if teacher.controls().is_empty() {
        return Tree::of_scores(features, teacher.actions().to_vec(), network.into());
    }
    let names = teacher
        .controls()
        .iter()
        .map(|control| control.name.clone());
    let (law, leaf) = (Law::Network(network.into()), Node::Leaf(Action(0)));
    Tree::of_controls(features, names.collect(), &[law], &[], &[leaf])
}

/// Each action's value of `name`, if that depends on the action and on nothing else.
fn action_values(system: &System, name: &str) -> Option<Vec<f64>> {
    let (id, layout) = (*system.names.get(name)?, system.layout());
    let (mut probe, mut inputs) = (Probe::<f64>::new(system, &[id]), vec![0.0; layout.inputs()]);
    let value = |action: usize| {
        inputs[layout.position(Input::Action)] = action as f64;
        probe.read(&inputs)[0]
    };
    (system.tape.inputs(&[id]) == [Input::Action])
        .then(|| (0..system.spec.actions.len()).map(value).collect())
}
