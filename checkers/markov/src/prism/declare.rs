//! What a model declares: its modules with their copies, its names, and its variables.

use rustc_hash::FxHashMap;

use super::expr::Kind;
use super::grammar::Parsed;
use super::parse::{self, Declaration, File, Module};
use super::program::Variable;
use super::scope::{Meaning, Names, Scope};
use soundwood_envs::{SourceError, Span, Text};

type Renamed<'a> = FxHashMap<&'a str, &'a str>;

/// A module as it runs: a copy has its original's text, and new names.
pub struct Instance<'a> {
    pub variables: &'a [Declaration],
    pub commands: &'a [parse::Command],
    pub renamed: Renamed<'a>,
}

impl<'a> Instance<'a> {
    pub fn rename(&self, name: &'a Text) -> &'a str {
        self.renamed
            .get(name.value.as_str())
            .copied()
            .unwrap_or(&name.value)
    }
}

pub fn instances(file: &File) -> Parsed<Vec<Instance<'_>>> {
    let mut instances = vec![Instance {
        variables: &file.globals,
        commands: &[],
        renamed: Renamed::default(),
    }];
    for (name, module) in &file.modules {
        let is_copy = matches!(module, Module::Copy(..));
        let (mut module, mut renamed) = (module, Renamed::default());
        if let Module::Copy(original, pairs) = module {
            let own = file
                .modules
                .iter()
                .filter(|(_, module)| matches!(module, Module::Own(..)));
            let found = own.clone().find(|(name, _)| name.value == original.value);
            let unknown = || {
                SourceError::unknown(
                    &original.span,
                    "module to copy",
                    &original.value,
                    own.map(|(name, _)| &name.value),
                )
            };
            module = &found.ok_or_else(unknown)?.1;
            for (old, new) in pairs {
                // Formulas are written out before a module is copied, so there is no such name left to change.
                let is_formula = |name: &&Text| {
                    file.formulas
                        .iter()
                        .any(|(formula, _)| formula.value == name.value)
                };
                if let Some(Text { value: name, span }) = [old, new].into_iter().find(is_formula) {
                    return Err(SourceError::new(
                        span,
                        format!(
                            "the formula `{name}` cannot stand in a renaming: rename what it reads"
                        ),
                    ));
                }
                if renamed
                    .insert(old.value.as_str(), new.value.as_str())
                    .is_some()
                {
                    return Err(SourceError::new(
                        &old.span,
                        format!("`{}` is renamed twice", old.value),
                    ));
                }
            }
        }
        if let Module::Own(variables, commands) = module {
            let is_kept = |own: &&Declaration| !renamed.contains_key(own.name.value.as_str());
            if let Some(kept) = variables.iter().find(is_kept).filter(|_| is_copy) {
                let message = format!(
                    "`{}` is defined twice: a copy must rename each variable of its original",
                    kept.name.value
                );
                return Err(SourceError::new(&name.span, message));
            }
            instances.push(Instance {
                variables,
                commands,
                renamed,
            });
        }
    }
    Ok(instances)
}

/// Each variable's name, module (0 for a global) and declaration, in the order of the names.
pub type Declared<'a> = Vec<(&'a str, usize, &'a Declaration)>;

/// Adds what `file` defines, and the variables.
pub fn define(names: &mut Names, file: &File, declared: &Declared) -> Parsed<()> {
    let mut define = |name: String, span: &Span, meaning| match names.insert(name.clone(), meaning)
    {
        Some(_) => Err(SourceError::new(
            span,
            format!("`{}` is defined twice", name.trim_start_matches('"')),
        )),
        None => Ok(()),
    };
    for (Text { value: name, span }, kind, value) in &file.constants {
        define(name.clone(), span, Meaning::Constant(*kind, value.clone()))?;
    }
    for (name, syntax) in &file.formulas {
        define(
            name.value.clone(),
            &name.span,
            Meaning::Formula(syntax.clone()),
        )?;
    }
    for (name, syntax) in &file.labels {
        define(
            format!("\"{}", name.value),
            &name.span,
            Meaning::Formula(syntax.clone()),
        )?;
    }
    for (at, (name, _, declaration)) in declared.iter().enumerate() {
        define(
            (*name).to_owned(),
            &declaration.name.span,
            Meaning::Variable(at, declaration.kind),
        )?;
    }
    Ok(())
}

/// The variables, each with its place in a code, and the values that they start from.
pub fn variables(
    file: &File,
    declared: &Declared,
    scopes: &mut [Scope],
) -> Parsed<(Vec<Variable>, Vec<i32>)> {
    let (mut variables, mut start) = (Vec::new(), Vec::new());
    let (mut word, mut stride) = (0, 1_u64);
    for &(name, owner, declaration) in declared {
        let (scope, kind) = (&mut scopes[owner], declaration.kind);
        let fault = |message| Err(SourceError::new(&declaration.name.span, message));
        let (low, high, default) = match (&declaration.range, kind) {
            (Some([low, high]), _) => (scope.whole(low, kind)?, scope.whole(high, kind)?, None),
            (None, Kind::Bool) => (0, 1, None),
            (None, _) => (i32::MIN, i32::MAX, Some(0)),
        };
        let value = match &declaration.init {
            Some(_) if file.init.is_some() => {
                return fault(format!(
                    "`{name}` has a start of its own beside the `init` block"
                ));
            }
            Some(init) => scope.whole(init, kind)?,
            None => default.unwrap_or(low),
        };
        if !(low..=high).contains(&value) {
            return fault(format!(
                "the start {name}={value} is outside the range [{low}..{high}]"
            ));
        }
        let mut variable = Variable {
            name: name.to_owned(),
            low,
            high,
            is_bool: kind == Kind::Bool,
            word,
            stride,
        };
        if stride.checked_mul(variable.count()).is_none() {
            (variable.word, variable.stride) = (word + 1, 1);
        }
        (word, stride) = (variable.word, variable.stride * variable.count());
        variables.push(variable);
        start.push(value);
    }
    Ok((variables, start))
}
