//! A part of a tape, compiled to run on any [`Number`].

use multiversion::multiversion;

use super::{Id, Input, Op, Tape};
use crate::{Float, Function, Lanes, Number, Operator};

/// Where each input lies in a flat list: the state, unknown constants, disturbances, controls, action and period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub states: usize,
    pub unknowns: usize,
    pub disturbances: usize,
    pub controls: usize,
}

impl Layout {
    pub fn inputs(self) -> usize {
        self.position(Input::Elapsed) + 1
    }

    #[inline(always)]
    pub fn position(self, input: Input) -> usize {
        let variables = self.states + self.unknowns + self.disturbances + self.controls;
        match input {
            Input::State(i) => i,
            Input::Unknown(i) => self.states + i,
            Input::Disturbance(i) => self.states + self.unknowns + i,
            Input::Control(i) => variables - self.controls + i,
            Input::Action => variables,
            Input::Period => variables + 1,
            Input::Elapsed => variables + 2,
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Instruction {
    Input(usize),
    Neg(usize),
    Apply(Function, usize),
    Combine(Operator, usize, usize),
    Select(usize, usize, usize),
}

/// Straight-line code. Registers hold the constants first, then one result for each instruction.
#[derive(Clone, Debug)]
pub struct Kernel {
    constants: Vec<f64>,
    instructions: Vec<Instruction>,
    outputs: Vec<usize>,
}

impl Kernel {
    pub fn new(tape: &Tape, layout: Layout, outputs: &[Id]) -> Self {
        let mut varies = vec![false; tape.len()];
        let (varying, fixed): (Vec<Id>, Vec<Id>) =
            tape.needed(outputs).into_iter().partition(|&id| {
                varies[id.index()] = matches!(tape[id], Op::Input(_))
                    || tape[id].operands().any(|operand| varies[operand.index()]);
                varies[id.index()]
            });
        let mut registers = vec![0; tape.len()];
        for (register, id) in fixed.iter().chain(&varying).enumerate() {
            registers[id.index()] = register;
        }
        let at = |id: Id| registers[id.index()];
        let (mut constants, mut instructions) = (Vec::new(), Vec::new());
        for id in fixed.into_iter().chain(varying) {
            let instruction = match tape[id] {
                Op::Literal(value) => {
                    constants.push(value.nearest());
                    continue;
                }
                Op::Pi => {
                    constants.push(f64::pi());
                    continue;
                }
                Op::Input(input) => Instruction::Input(layout.position(input)),
                Op::Neg(x) => Instruction::Neg(at(x)),
                Op::Apply(function, x) => Instruction::Apply(function, at(x)),
                Op::Combine(operator, a, b) => Instruction::Combine(operator, at(a), at(b)),
                Op::Select(c, a, b) => Instruction::Select(at(c), at(a), at(b)),
            };
            match varies[id.index()] {
                true => instructions.push(instruction),
                false => {
                    let mut value = 0.0;
                    instruction.run(&[], &constants, &mut value);
                    constants.push(value);
                }
            }
        }
        Self {
            constants,
            instructions,
            outputs: outputs.iter().map(|&id| at(id)).collect(),
        }
    }

    /// The working memory of [`Self::run`].
    pub fn registers<N: Number>(&self) -> Vec<N> {
        let mut registers: Vec<N> = self.constants.iter().map(|&x| N::of(x)).collect();
        registers.resize(registers.len() + self.instructions.len(), N::of(0.0));
        registers
    }

    /// How many operations a run takes.
    pub fn cost(&self) -> usize {
        self.instructions.len()
    }

    #[inline(always)]
    pub fn run<N: Number>(&self, inputs: &[N], registers: &mut [N], outputs: &mut [N]) {
        for (index, instruction) in self.instructions.iter().enumerate() {
            let (known, result) = registers.split_at_mut(self.constants.len() + index);
            instruction.run(inputs, known, &mut result[0]);
        }
        for (output, &register) in outputs.iter_mut().zip(&self.outputs) {
            *output = registers[register];
        }
    }
}

/// [`Kernel::run`] with the widest vector instructions that the processor has.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
pub(crate) fn run_lanes<F: Float>(
    kernel: &Kernel,
    inputs: &[Lanes<F>],
    registers: &mut [Lanes<F>],
    outputs: &mut [Lanes<F>],
) {
    kernel.run(inputs, registers, outputs);
}

impl Instruction {
    /// The common operations each write their own result, so that wide numbers are not copied on the way.
    #[inline(always)]
    fn run<N: Number>(self, inputs: &[N], registers: &[N], result: &mut N) {
        match self {
            Self::Input(position) => *result = inputs[position],
            Self::Neg(x) => *result = -registers[x],
            Self::Combine(Operator::Add, a, b) => {
                *result = registers[a].combine(Operator::Add, registers[b])
            }
            Self::Combine(Operator::Sub, a, b) => {
                *result = registers[a].combine(Operator::Sub, registers[b])
            }
            Self::Combine(Operator::Mul, a, b) => {
                *result = registers[a].combine(Operator::Mul, registers[b])
            }
            Self::Combine(operator, a, b) => *result = registers[a].combine(operator, registers[b]),
            Self::Apply(function, x) => *result = registers[x].apply(function),
            Self::Select(c, a, b) => *result = registers[c].select(registers[a], registers[b]),
        }
    }
}
