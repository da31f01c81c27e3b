//! Sets of states and of steps, as binary decision diagrams. This file alone knows the library, OxiDD.

use std::cell::RefCell;

use oxidd::bcdd::BCDDFunction;
use oxidd::util::{AllocResult, OptBool};
use oxidd::{
    BooleanFunction, BooleanFunctionQuant, BooleanOperator, FunctionSubst, Manager, ManagerRef,
    Subst,
};

use soundwood_verdict::{Halt, Meter, Reason};

pub type Set = BCDDFunction;
pub type Found<T> = Result<T, Halt>;
/// The value of each bit.
pub type State = Vec<bool>;

/// A node with its share of the tables.
const NODE_BYTES: usize = 48;
/// The first store is small because setting up a large one takes longer than most checks. Each next is this much larger.
const FIRST_NODES: usize = 1 << 18;
const GROWTH: usize = 16;
/// The library numbers its nodes in 31 bits.
const MAX_NODES: usize = 1 << 30;
const NODES_PER_CACHE_ENTRY: usize = 16;
/// A store that is outgrown has been filled, at about this many nodes for a unit of work.
const NODES_PER_WORK: usize = 2;
/// Operations recurse once for each variable of a diagram: the stack's size, and what each bit of a state adds.
const STACK_BYTES: usize = 8 << 20;
const STACK_BYTES_PER_BIT: usize = 1 << 10;
/// The work of a plain operation, and of one that quantifies, in the first store. It grows with the store.
const OPERATION_WORK: u64 = 2;
const IMAGE_WORK: u64 = 20;

/// Bit `i` of a state is the diagram's variable `2i`, and that of the next state is `2i + 1`.
pub struct Space {
    meter: RefCell<Meter>,
    /// How many times as large as the first store this one is.
    growth: u64,
    /// Whether the budget allows no larger store.
    pub is_largest: bool,
    pub all: Set,
    pub none: Set,
    pub bits: Vec<Set>,
    /// The conjunctions of a state's and of the next state's bits.
    cubes: [Set; 2],
    prime: Subst<Set>,
    unprime: Subst<Set>,
}

fn stored<T>(result: AllocResult<T>) -> Found<T> {
    result.map_err(|_| Halt::Limit(Reason::MemoryLimit))
}

/// Does `job` in a space of `bits` bits. One operation can take minutes and cannot be stopped, so it is supervised.
pub fn in_space<T: Send + 'static>(
    bits: usize,
    meter: &mut Meter,
    job: impl Fn(&Space) -> Found<T> + Send + 'static,
) -> Found<T> {
    let stack = STACK_BYTES + bits * STACK_BYTES_PER_BIT;
    meter.supervise(stack, move |meter| in_growing_stores(bits, meter, job))
}

/// Does `job` again in a larger store whenever one fills up.
fn in_growing_stores<T>(
    bits: usize,
    meter: &mut Meter,
    job: impl Fn(&Space) -> Found<T>,
) -> Found<T> {
    let most = (meter.memory() / NODE_BYTES).min(MAX_NODES);
    let mut nodes = FIRST_NODES.min(most);
    loop {
        let store = oxidd::bcdd::new_manager(nodes, nodes / NODES_PER_CACHE_ENTRY + 1, 1);
        let count = 2 * bits as u32;
        store.with_manager_exclusive(|manager| manager.add_vars(count));
        let result = store.with_manager_shared(|manager| {
            let side = |first: u32| -> Found<(Vec<u32>, Vec<Set>, Set)> {
                let numbers: Vec<u32> = (first..count).step_by(2).collect();
                let sets: Vec<Set> =
                    stored(numbers.iter().map(|&at| Set::var(manager, at)).collect())?;
                let cube = stored(
                    sets.iter()
                        .try_rfold(Set::t(manager), |cube, bit| bit.and(&cube)),
                )?;
                Ok((numbers, sets, cube))
            };
            let (now, next) = (side(0)?, side(1)?);
            let space = Space {
                meter: RefCell::new(meter.clone()),
                growth: nodes.div_ceil(FIRST_NODES) as u64,
                is_largest: nodes == most,
                all: Set::t(manager),
                none: Set::f(manager),
                bits: now.1.clone(),
                cubes: [now.2, next.2],
                prime: Subst::new(now.0, next.1),
                unprime: Subst::new(next.0, now.1),
            };
            let result = job(&space);
            *meter = space.meter.into_inner();
            result
        });
        match result {
            Err(Halt::Limit(Reason::MemoryLimit)) if nodes < most => {
                meter.spend((nodes / NODES_PER_WORK) as u64)?;
                nodes = (nodes * GROWTH).min(most);
            }
            result => return result,
        }
    }
}

impl Space {
    pub fn spend(&self, work: u64) -> Found<()> {
        Ok(self.meter.borrow_mut().spend(work)?)
    }

    pub fn hold(&self, bytes: usize) -> Found<()> {
        Ok(self.meter.borrow().hold(bytes)?)
    }

    fn counted(&self, result: AllocResult<Set>) -> Found<Set> {
        self.spend(OPERATION_WORK * self.growth).and(stored(result))
    }

    pub fn not(&self, a: &Set) -> Found<Set> {
        stored(a.not())
    }

    pub fn and(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(a.and(b))
    }

    pub fn or(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(a.or(b))
    }

    pub fn without(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(b.imp_strict(a))
    }

    pub fn same(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(a.equiv(b))
    }

    pub fn either(&self, condition: &Set, a: &Set, b: &Set) -> Found<Set> {
        self.counted(condition.ite(a, b))
    }

    pub fn every<'s>(
        &self,
        sets: impl IntoIterator<Item = &'s Set, IntoIter: DoubleEndedIterator>,
    ) -> Found<Set> {
        sets.into_iter()
            .try_rfold(self.all.clone(), |all, set| self.and(set, &all))
    }

    pub fn meet(&self, a: &Set, b: &Set) -> Found<bool> {
        Ok(self.and(a, b)? != self.none)
    }

    /// The steps that end in one of `states`.
    pub fn primed(&self, states: &Set) -> Found<Set> {
        self.counted(states.substitute(&self.prime))
    }

    /// The states with one of `steps` into `states`.
    pub fn before(&self, states: &Set, steps: &Set) -> Found<Set> {
        self.spend(IMAGE_WORK * self.growth)?;
        stored(steps.apply_exists(BooleanOperator::And, &self.primed(states)?, &self.cubes[1]))
    }

    /// The states to which one of `steps` leads from `states`.
    pub fn after(&self, states: &Set, steps: &Set) -> Found<Set> {
        self.spend(IMAGE_WORK * self.growth)?;
        let primed = stored(steps.apply_exists(BooleanOperator::And, states, &self.cubes[0]))?;
        stored(primed.substitute(&self.unprime))
    }

    /// One of `states`, which must not be empty. Wherever there is a choice, a bit is as in `near`.
    pub fn pick(&self, states: &Set, near: &[bool]) -> State {
        let cube = states.pick_cube(|_, _, level| near[level as usize / 2]);
        let cube = cube.expect("the set has a state");
        let bit = |(value, near): (&OptBool, &bool)| match value {
            OptBool::None => *near,
            value => *value == OptBool::True,
        };
        cube.iter().step_by(2).zip(near).map(bit).collect()
    }

    /// The set of one state.
    pub fn only(&self, state: &[bool]) -> Found<Set> {
        let mut bits = self.bits.iter().zip(state);
        bits.try_rfold(self.all.clone(), |rest, (bit, &value)| match value {
            true => self.and(bit, &rest),
            false => self.without(&rest, bit),
        })
    }
}
