//! Each action's condition as a short sum of products.
//!
//! As in Espresso, a state that is not yet covered is expanded to a product that cannot grow, and products that the
//! others cover are dropped. The sets are diagrams, so the table is never listed.

use std::fmt;

use super::encode::Encoder;
use super::layout::Layout;
use super::lower::Kind;
use super::machine::Machine;
use super::space::{Found, Set, Space, in_space};
use super::term::{TRUE, Term, Value};
use super::token::written;
use soundwood_verdict::{Budget, Halt, Meter};

/// The actions' conditions. It prints as an SMV module, or for a tree as bare definitions.
#[derive(Clone, Debug)]
pub struct Dnf {
    header: String,
    pub actions: Vec<Sum>,
}

/// An action, and its products as lists of conditions on one variable.
type Sum = (String, Vec<Vec<String>>);

/// For some variables, which of their values are allowed.
type Product = Vec<(usize, Vec<bool>)>;

impl Machine {
    /// Each formula is checked to hold in exactly the states where its action is taken.
    pub fn minimised(&self, budget: &Budget) -> Result<Dnf, Halt> {
        let (machine, layout) = (self.clone(), Layout::new(self, []));
        let actions = in_space::<(), _>(
            layout.bits,
            &mut None,
            &mut Meter::start(budget),
            move |space, _| machine.sums(&layout, space),
        )?;
        Ok(Dnf {
            header: self.header(),
            actions,
        })
    }

    fn sums(&self, layout: &Layout, space: &Space) -> Found<Vec<Sum>> {
        let mut encoder = Encoder::new(self, layout, space);
        let cells = (0..self.variables.len()).map(|at| encoder.cells(at));
        let cover = Cover {
            machine: self,
            layout,
            space,
            cells: cells.collect::<Found<_>>()?,
        };
        let variable = |id| match self.terms[id] {
            Term::Variable(at) => Some(at),
            _ => None,
        };
        let words = |product: &Product| {
            let literals = product
                .iter()
                .flat_map(|(at, allowed)| self.literals(*at, allowed));
            literals.collect()
        };
        let minimise = |(name, id): &(String, usize)| {
            let mut read: Vec<usize> = self
                .terms
                .needed([*id])
                .into_iter()
                .filter_map(variable)
                .collect();
            read.sort_unstable();
            let products = cover.of(&encoder.set(*id, false)?, &read)?;
            Ok((name.clone(), products.iter().map(words).collect()))
        };
        self.actions.iter().map(minimise).collect()
    }

    fn spelt(&self, variable: usize, index: usize) -> String {
        match self.variables[variable].values[index] {
            Value::Symbol(symbol) => written(&self.symbols[symbol]),
            _ => self.show(variable, index),
        }
    }

    fn header(&self) -> String {
        if self
            .variables
            .iter()
            .any(|variable| variable.cuts.is_some())
        {
            return String::new();
        }
        let declaration = |at: usize| {
            let variable = &self.variables[at];
            let values: Vec<String> = (0..variable.values.len())
                .map(|index| self.spelt(at, index))
                .collect();
            match variable.kind {
                Kind::Truth => format!("  {} : boolean;\n", written(&variable.name)),
                _ => format!(
                    "  {} : {{{}}};\n",
                    written(&variable.name),
                    values.join(", ")
                ),
            }
        };
        format!(
            "MODULE main\nVAR\n{}DEFINE\n",
            (0..self.variables.len())
                .map(declaration)
                .collect::<String>()
        )
    }

    /// That a variable has an allowed value, in words.
    fn literals(&self, at: usize, allowed: &[bool]) -> Vec<String> {
        let (variable, name) = (&self.variables[at], written(&self.variables[at].name));
        let (inside, outside): (Vec<usize>, Vec<usize>) =
            (0..allowed.len()).partition(|&index| allowed[index]);
        if variable.cuts.is_some() {
            let sides = variable.stretch(inside[0], inside[inside.len() - 1]);
            return sides.iter().map(|side| format!("{name} {side}")).collect();
        }
        vec![match (&inside[..], &outside[..]) {
            (&[index], _) if variable.values[index] == TRUE => name,
            _ if variable.kind == Kind::Truth => format!("!{name}"),
            (&[index], _) => format!("{name} = {}", self.spelt(at, index)),
            (_, &[index]) => format!("{name} != {}", self.spelt(at, index)),
            _ => {
                let values: Vec<String> =
                    inside.iter().map(|&index| self.spelt(at, index)).collect();
                format!("{name} in {{{}}}", values.join(", "))
            }
        }]
    }
}

struct Cover<'a> {
    machine: &'a Machine,
    layout: &'a Layout,
    space: &'a Space,
    /// Where each variable has each value.
    cells: Vec<Vec<Set>>,
}

impl Cover<'_> {
    /// Products over the variables `read` whose union is `goal`.
    fn of(&self, goal: &Set, read: &[usize]) -> Found<Vec<Product>> {
        let space = self.space;
        let (mut found, mut covered) = (Vec::new(), space.none.clone());
        while covered != *goal {
            let state = space.pick(
                &space.without(goal, &covered)?,
                &vec![false; self.layout.bits],
            );
            let product = self.expanded(
                &self.layout.decode(self.machine, &state),
                &space.not(goal)?,
                read,
            )?;
            let set = self.set(&product)?;
            let wider = space.or(&covered, &set)?;
            found.push((product, set, std::mem::replace(&mut covered, wider)));
        }
        // From the last on, drop each product that those before it and those kept cover.
        let (mut products, mut kept) = (Vec::new(), space.none.clone());
        for (product, set, earlier) in found.into_iter().rev() {
            if space.without(&space.without(&set, &kept)?, &earlier)? != space.none {
                kept = space.or(&kept, &set)?;
                products.push(product);
            }
        }
        assert!(kept == *goal, "the products equal the action's condition");
        products.reverse();
        Ok(products)
    }

    fn allowed(&self, variable: usize, allowed: &[bool]) -> Found<Set> {
        let mut cells = self.cells[variable]
            .iter()
            .zip(allowed)
            .filter(|(_, allowed)| **allowed);
        cells.try_fold(self.space.none.clone(), |all, (cell, _)| {
            self.space.or(&all, cell)
        })
    }

    fn set(&self, product: &Product) -> Found<Set> {
        let sets = product
            .iter()
            .map(|(variable, allowed)| self.allowed(*variable, allowed));
        self.space.every(&sets.collect::<Found<Vec<_>>>()?)
    }

    /// A product around `state` that avoids `forbidden`. Whole variables are dropped first, since that makes it short.
    fn expanded(&self, state: &[usize], forbidden: &Set, read: &[usize]) -> Found<Product> {
        let space = self.space;
        let mut sets: Vec<Set> = read
            .iter()
            .map(|&at| self.cells[at][state[at]].clone())
            .collect();
        let mut product = Vec::new();
        for is_dropping in [true, false] {
            for (place, &variable) in read.iter().enumerate() {
                let own = std::mem::replace(&mut sets[place], space.all.clone());
                if own == space.all {
                    continue;
                }
                let in_the_way = space.and(&space.every(&sets)?, forbidden)?;
                if in_the_way == space.none {
                    continue;
                }
                sets[place] = own;
                if !is_dropping {
                    let is_free = self.cells[variable]
                        .iter()
                        .map(|cell| Ok(!space.meet(cell, &in_the_way)?));
                    let mut allowed = is_free.collect::<Found<Vec<_>>>()?;
                    if self.machine.variables[variable].cuts.is_some() {
                        // A feature keeps one stretch, which two comparisons describe.
                        let (below, above) = allowed.split_at_mut(state[variable]);
                        let beyond = below
                            .iter_mut()
                            .rev()
                            .skip_while(|free| **free)
                            .chain(above.iter_mut().skip_while(|free| **free));
                        beyond.for_each(|free| *free = false);
                    }
                    sets[place] = self.allowed(variable, &allowed)?;
                    product.push((variable, allowed));
                }
            }
        }
        Ok(product)
    }
}

impl Dnf {
    pub fn terms(&self) -> usize {
        self.actions
            .iter()
            .map(|(_, products)| products.len())
            .sum()
    }
}

impl fmt::Display for Dnf {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "-- Terms in all: {}\n{}", self.terms(), self.header)?;
        for (name, products) in &self.actions {
            let product = |literals: &Vec<String>| match literals.is_empty() {
                true => "TRUE".to_owned(),
                false => format!("({})", literals.join(" & ")),
            };
            let products: Vec<String> = products.iter().map(product).collect();
            let sum = if products.is_empty() {
                "FALSE".to_owned()
            } else {
                products.join(" |\n    ")
            };
            writeln!(out, "  {} :=\n    {sum};", written(name))?;
        }
        Ok(())
    }
}
