"""Breaks the code on purpose, in one way at a time.

A test must catch each break of the kernel. No break of a search may give a false verdict, though it
may lose proofs. A copy of the workspace is built once, with every break behind a switch. With
`--dry`, this only checks that each break still fits the code.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# For each file: what is wrong, the code in which «…» is replaced, and by what.
Table = dict[str, list[tuple[str, str, str]]]
# A test program, and the name of one of its tests.
Test = tuple[str, str]

# With the monitor and the other checkers, which are trusted as the kernel is.
KERNEL: Table = {
    "kernel/src/arithmetic/round.rs": [
        ("intervals round inward", "«direction * i64::from(step)»", "-direction * i64::from(step)"),
        ("intervals round to nearest", "next_up_if(«error > 0.0», sum)", "false"),
        ("sums have no rounding error", "«f64::from(count as u32 + 2)» * UNIT", "0.0"),
    ],
    "kernel/src/arithmetic/elementary.rs": [
        ("a sine is taken as exact", "«computed.next_up().next_up()»", "computed"),
    ],
    "kernel/src/arithmetic/interval.rs": [
        (
            "a literal is its nearest double",
            "=> «Self::beside(value.nearest(), &ratio)»",
            "Self::point(value.nearest())",
        ),
    ],
    "kernel/src/arithmetic/models/mod.rs": [
        (
            "a function's remainder is dropped",
            "coefficients[degree + 1] * «last_power»",
            "Ball::default()",
        ),
        ("a curve has no error symbols", "magnitude(terms) + «symbols»", "0.0"),
    ],
    "kernel/src/arithmetic/models/operations.rs": [
        ("a product's high terms are dropped", "up(remainder + «dropped» +", "0.0"),
        ("a square counts twice", "+= «0.5» * products", "1.0"),
        ("a sum of products keeps only its last", "if «index == 0» {", "true"),
    ],
    "kernel/src/arithmetic/basis.rs": [
        (
            "a straight parameter's products count as kept",
            "«degree_of(monomial)» == class + 1",
            "degree_of(monomial) % 8",
        ),
    ],
    "kernel/src/arithmetic/generators.rs": [
        ("old error terms are dropped", "q * «up(extent)»", "0.0"),
        ("an extent has no columns", "«dot(&weights, column).abs()»", "0.0"),
        ("an extent has no loose errors", "«weight.abs() * loose»", "0.0"),
        ("an added error widens no radius", "up(*radius + «entry.abs()»)", "0.0"),
        ("a negligible error is dropped", "up(*loose + «entry.abs()»)", "0.0"),
        ("loose errors are no columns", "f64::from(i == at) * «self.loose[at]»", "0.0"),
    ],
    "kernel/src/arithmetic/map.rs": [
        ("a map's image ignores the box's width", "slope.abs() * «offset.radius»", "0.0"),
        ("a composition drops the inner error", "let error = «inner.errors[j]» +", "0.0"),
        ("a composition's slopes are exact", "offset.abs() + «length * reach»", "0.0"),
        ("the axes' inverse is exact", "up(«2.0 * limit * excess»)", "0.0"),
        ("nearly dependent axes are taken", "(«excess < 1e-6 * spans[i]»)", "true"),
    ],
    "kernel/src/arithmetic/network/mod.rs": [
        (
            "a network's readings and controls are not cast",
            "«SINGLE» * neuron.range.magnitude()",
            "0.0",
        ),
        ("a float32 network rounds as doubles do", "Precision::Float32 => «SINGLE»", "DOUBLE"),
        ("a softmax makes no ties", "«2.0 * ACTIVATION_ERROR» * unit", "0.0"),
        ("a gap has the wrong sign", "= «(-1.0, 1.0)»;", "(1.0, -1.0)"),
        (
            "a network's controls are not clipped",
            "clip(neuron.range, «bounds[control]»)",
            "Interval::ENTIRE",
        ),
    ],
    "kernel/src/arithmetic/network/neurons.rs": [
        ("a network's sums are exact", "«theirs * range.magnitude()»", "0.0"),
        ("a bias takes no part in rounding", "once(«theirs + ours»)", "ours"),
        ("a sum's rounding does not grow with its terms", "((«live» + 2) as f64", "0"),
        ("a neuron's input may overflow", "«self.are_limited()».then_some", "true"),
        ("a neuron's terms may overflow", "«own <= theirs * LARGEST»", "true"),
        ("the last layer's symbols are dropped", "*error += «slope * spread»", "0.0"),
        ("earlier layers' symbols are dropped", "«radius * weight * slope»", "0.0"),
        ("a fit has no error", "self.own[at] + «error» + rounding", "0.0"),
        ("a square has no mean", "«0.5 * bend * squares»", "0.0"),
        ("a product of two coordinates counts once", "else { «2.0» }", "1.0"),
        ("a coordinate has no move of its own", "«own + rounded * radius»", "rounded * radius"),
        ("straight coordinates are no part of the rest", "then_some(«SLACK * rest»)", "0.0"),
    ],
    "kernel/src/arithmetic/network/relax.rs": [
        (
            "a clip has no corners",
            "«[range.lo, range.hi, image.lo, image.hi]»",
            "[range.lo, range.hi, range.lo, range.hi]",
        ),
        ("a chord is off at its ends alone", "if «high.0 <= 0.0»", "true"),
        ("a chord's error has no peak", "rest(low).max(«rest(touch)» +", "rest(high)"),
        ("a chord's activation is exact", "let error = «ACTIVATION_ERROR * unit» + 4.0", "0.0"),
        ("a series' activation is exact", "+ «ACTIVATION_ERROR * unit» + 128.0", "0.0"),
        ("a series has no third term", "«0.25 * third.abs()»", "0.0"),
        ("a series has no remainder", "«fourth * reach / 24.0»", "0.0"),
        ("a line leaves no square", "fit(0.0, half, «half»)", "0.0"),
        ("a parabola's square has no cross term", "(«2.0 * distance» + 0.5 * rest)", "0.0"),
    ],
    "kernel/src/program/mod.rs": [
        ("a floor is always the highest", "if «reaches» {", "true"),
    ],
    "kernel/src/program/head.rs": [
        ("a network on a box has no noise", "Ball::new(ball.middle, «noise»)", "0.0"),
        ("a network on models has no noise", "missed + «noise[i]»", "0.0"),
        ("a network's bends are dropped", "constant.widened(«bound»)", "0.0"),
        ("a bend's square counts once", "«2.0 * bend»", "bend"),
        ("a bend's square has no constant", "Ball::exact(«-1.0»)", "0.0"),
        ("a network's inputs have no remainder", "up(«models.remainder(row)» +", "0.0"),
        ("a network's inputs have no generators", "«dot(models.symbols(row), &column)»", "0.0"),
        ("a network's inputs have no symbols", "«errors.is_none()» ||", "false"),
    ],
    "kernel/src/program/lower.rs": [
        ("a cast cannot overflow", "S::exactly(«factor»)", "2.0"),
    ],
    "kernel/src/program/on_models.rs": [
        (
            "a floor's sides are swapped",
            "Some(Side::High) => «whole.lo = level»",
            "whole.hi = whole.lo",
        ),
        ("a guard's product cannot underflow", "f64::from(«may_underflow»)", "false"),
        ("a rounded gap is inverted", "(«side.of(zero)» - sum.constant)", "self.ranges[gap]"),
        (
            "a steep function is its line",
            "linear(slot, «rest.into()», 0",
            "Ball::exact(rest.middle())",
        ),
    ],
    "kernel/src/program/relax.rs": [
        (
            "a stand-in has no defect",
            "rows[slots + slot] + «defects[slot].into()»",
            "Ball::default()",
        ),
        ("a defect moves no derivative", "instruction.value(values) + «defect»", "Interval::ZERO"),
        ("a maximum has no excess above 0", ".hull(«at(values[gap].hi)»)", "Interval::ZERO"),
        ("an open `if` takes its first branch", "None => «yes.hull(no)»", "yes"),
        ("branches differ as their models' sum", "(«Ball::exact(-1.0)», b)", "Ball::ONE"),
        ("a floor has no defect", "_ => «values[slot]»,", "Interval::point(values[slot].lo)"),
        (
            "a steep function is looked at in points",
            "Interval::new(wall(at), «wall(at + 1)»)",
            "wall(at)",
        ),
        (
            "a steep stand-in has no defect",
            "«beside_line(function, weight.lo, values[argument])»",
            "Interval::ZERO",
        ),
    ],
    "kernel/src/program/contract.rs": [
        ("a comparison narrows to its other side", "let side = if «truth» {", "!truth"),
    ],
    "kernel/src/step/flow.rs": [
        (
            "the remainder in time is dropped",
            "«self.remainder[i] * last_power»",
            "Ball::default()",
        ),
        ("a step is not validated", "«used < 0.99»", "true"),
        ("a step's room may be negative", "«room[i] > 0.0»", "true"),
        ("a signal may leave the tube", "«far < margin»", "true"),
        (
            "a defect is that of the series alone",
            "|i| «Ball::new(0.0, leeway(i))»",
            "Ball::default()",
        ),
        (
            "a defect is that of the step's start",
            "step.place_series(models, «times», |i|",
            "Interval::ZERO",
        ),
        ("a signal leaves no trace", "«self.deviation.at_end[variable]»", "0.0"),
    ],
    "kernel/src/step/signal.rs": [
        ("a signal's gain is constant", "«gain.radius» * radius", "0.0"),
        ("the dynamics do not turn a signal", "«turned» * radius", "0.0"),
    ],
    "kernel/src/step/linearise.rs": [
        (
            "a linearisation skips the time between instants",
            "if «rate.lo >= 0.0 || rate.hi <= 0.0» {",
            "true",
        ),
        ("only the last stand-in has a defect", "«up(self.defects + defect)»", "defect"),
        ("a linearisation is exact", "up(«curve.radius» + rounding(1, size))", "0.0"),
        ("a linearisation serves any stage", "(«self.stage», self.action) ==", "stage.tag"),
        ("a linearisation serves any action", "«self.action») == (stage.tag", "action"),
        ("a linearisation serves any box", "«domain.contains(*range)»", "true"),
    ],
    "kernel/src/step/safe.rs": [
        (
            "a safe box serves any stage",
            ".fold(«self.stage == Some(stage.tag)»,",
            "self.stage.is_some()",
        ),
    ],
    "kernel/src/step/state.rs": [
        ("an overflow goes unnoticed", "all(|&range| «finite.contains(range)»)", "true"),
    ],
    "kernel/src/problem/policy.rs": [
        (
            "the cast to float32 is forgotten",
            "«rounding_boundary(largest_f32_at_most(threshold))»; let base",
            "(threshold, Side::Low)",
        ),
        ("sensor noise is forgotten", "match «self.noise(sensor)» {", "0.0"),
        ("an oblique test forgets the noise", "(«term.noise» + READING", "0.0"),
        ("an oblique test forgets the cast", "«READING_ERROR * size»", "0.0"),
        ("a counterexample's readings are doubles", "«f64::from(end as f32)»", "end"),
        ("a tournament's loser goes on", "«[best, next]».map", "[next, best]"),
        (
            "a tournament forgets its best",
            "Ending::gap(«winner», next + 1)",
            "if winner == best { 0 } else { winner }",
        ),
    ],
    "kernel/src/problem/law.rs": [
        ("a law forgets the noise", "«Interval::decimal(system.noise[sensor]).hi» +", "0.0"),
        ("a law forgets a cast", "«2.0» * READING_ERROR * weight.abs()", "1.0"),
        ("an offset is not cast", "«offset.abs() * READING_ERROR»", "0.0"),
        ("a control's bound is not cast", "about(tape, «f64::from(end as f32)», 0.0)", "end"),
        ("a control never saturates", "if clips && «(end as f32).is_finite()» {", "false"),
        ("a law may overflow", "«Interval::around_zero(LARGEST).contains(ranges[slot])»", "true"),
        ("a counterexample's leaves keep the simplified order", "«!laws.is_empty()»", "false"),
        (
            "a counterexample's control is not held",
            "«f64::from(control.held(sum + affine.offset))»",
            "sum + affine.offset",
        ),
    ],
    "kernel/src/problem/mod.rs": [
        (
            "the simulator's rounding is forgotten",
            "(false, _) => «Arithmetic::Simulated»",
            "Arithmetic::Real",
        ),
        ("late overflows are not looked for", "«may_overflow».then", "false"),
        (
            "disturbances are zero",
            "Input::Disturbance(i) => «self.system.disturbances[i].1»",
            "Range::point(0.into())",
        ),
        ("disturbances are always held", "«!system.hold_disturbances»", "false"),
        (
            "only the first box of starts counts",
            ".map(|start| enclosed(«start», 0..carried))",
            "&property.initial[0]",
        ),
        ("a goal may be undefined", "«truths.goal.is_none_or(Interval::is_defined)»", "true"),
    ],
    "kernel/src/problem/slice.rs": [
        (
            "a variable that blows up is dropped",
            "«untamed(system, equations, &kept, &everywhere, time, last_index)»",
            "Vec::new()",
        ),
        ("a dropped variable's power cannot overflow", "«is_power» &&", "false"),
    ],
    "kernel/src/problem/stage.rs": [
        ("time stands still", "«self.last_index.max(first)»", "first"),
        ("every action is the first", "«(problem.actions() - 1) as f64»", "0.0"),
    ],
    "kernel/src/problem/cases.rs": [
        ("a saturation forgets its law's offset", "point(«bound - affine.offset»)", "bound"),
        ("a law saturates on the wrong side", "if «end.is_multiple_of(2)»", "end % 2 == 1"),
        (
            "a constant control is not clipped",
            "«affine.offset.clamp(control.low, control.high)»",
            "affine.offset",
        ),
    ],
    "kernel/src/statement.rs": [
        ("a lemma serves any problem", "«lemma.problem == problem.tag»", "true"),
        ("a claim needs no lemma", "«lemmas.len() == self.0.len()»", "!lemmas.is_empty()"),
        (
            "kept variables cannot overflow dropped ones",
            "«problem.drops_safely(&lemma.summary.visited())»",
            "true",
        ),
    ],
    "kernel/src/rules/watch.rs": [
        (
            "pieces skip the time between instants",
            "«sharpen(always, always.1 == Interval::ONE)»",
            "Interval::ONE",
        ),
    ],
    "kernel/src/rules/pieces/piece.rs": [
        ("one side of a threshold is lost", "«self.aside.push(others)»;", "drop(others)"),
    ],
    "kernel/src/rules/pieces/mod.rs": [
        ("pieces conclude with some open", "«self.open.load(Ordering::SeqCst) == 0»", "true"),
        ("a rehearsal is concluded", "AtomicU64::new(«1»)", "0"),
    ],
    "kernel/src/rules/pieces/detour.rs": [
        (
            "a part is not joined",
            "«self.proof.open.load(Ordering::SeqCst) == parts.len() as u64 + 1»",
            "true",
        ),
        ("a stranger is joined", "(«part.proof», part.status", "self.proof.tag"),
        ("a stuck part is joined", "«part.status», part.period)", "status"),
        ("parts of two periods are joined", "«part.period») == (self.proof.tag", "parts[0].period"),
        ("a part's error is lost in the join", "+ «error(&part.state)»", "Interval::ZERO"),
        ("only the last part is joined", "«rests[variable].hull(rest)»", "rest"),
        (
            "the hull is the last part's",
            "«hull[variable].hull(part.state.hull[variable])»",
            "part.state.hull[variable]",
        ),
        ("what the parts passed is forgotten", "«piece.summary.absorb(&part.summary)»", "()"),
        (
            "parts that arrived are forgotten",
            "«self.home.done().0.absorb(&self.proof.done().0)»",
            "()",
        ),
    ],
    "kernel/src/rules/pieces/period.rs": [
        ("runs that arrive early take no steps", "= «summary.steps.max(period)»", "summary.steps"),
    ],
    "kernel/src/rules/pieces/compare.rs": [
        (
            "a closed piece may stay",
            "«std::mem::replace(&mut self.phase, Phase::Over) == Phase::Looked», Failure::Misapplied,)?; self.piece",
            "true",
        ),
        (
            "a piece moves with its instant unchecked",
            "«std::mem::replace(&mut self.phase, Phase::Over) == Phase::Looked», Failure::Misapplied,)?; let",
            "true",
        ),
        (
            "a piece moves beside any region",
            "«region.serves(problem, &stage, &before, system)»",
            "true",
        ),
        (
            "a piece is at its region's centre",
            "Ball::from(«range - Interval::point(middle)»)",
            "Interval::ZERO",
        ),
        ("chatter adds no error", "[axis] * «input.radius»", "0.0"),
        ("chatter has no mean", "|input| «input.middle»", "0.0"),
        ("chatter skips the time between instants", "«deviations[variable]»", "Interval::ZERO"),
        ("any proof settles a piece", "«piece.proof == self.tag»", "true"),
        ("a piece is settled in any state", "«matches!(piece.status, Status::At(_))»", "true"),
        ("a front has no starts' width", "«state.polynomial(variable)[term]»", "0.0"),
        ("a front has no errors", "«column[..size].to_vec()»", "vec![0.0; size]"),
        (
            "a front is a period early",
            "self.problem, «piece.period», centre",
            "piece.period.saturating_sub(1)",
        ),
    ],
    "kernel/src/rules/cells/mod.rs": [
        ("cells conclude with a task out", "«self.out» + self.blocks.len() + self.later", "0"),
        ("cells take back a task that failed", "«!task.has_failed»", "true"),
        ("cells take back a task that is not done", "&& «task.is_done()»", "true"),
        (
            "cells begin later periods before the starts",
            "while «self.next_start.0 == self.problem.starts.len()»",
            "true",
        ),
        ("a cell may have any date", "«self.settled.max(self.period.saturating_add(1))»", "period"),
    ],
    "kernel/src/rules/cells/explore.rs": [
        ("a piece outside the cells is dropped", "«!footprint.is_within(marks)»", "false"),
        ("cells take any stage and action", "«linear.about == (stage.tag, Some(action))»", "true"),
        ("cells take any domain", "«contains(&linear.domain, &before)»", "true"),
    ],
    "kernel/src/rules/cells/touch.rs": [
        ("a cell is its centre", "up(«0.5 * length» +", "0.0"),
    ],
    "kernel/src/rules/paving/mod.rs": [
        ("a paving concludes with a task out", "«self.out == 0» &&", "true"),
        ("a paving takes back a task that failed", "«!task.has_failed»", "true"),
        ("a paving concludes with boxes that grew", "«!self.shared.has_queue()»;", "true"),
    ],
    "kernel/src/rules/paving/family.rs": [
        ("a box that grew is not followed again", ".1 = «false»;", "true"),
    ],
    "kernel/src/rules/paving/follow.rs": [
        (
            "a shared box never meets `at_end`",
            "«problem.monitor.conditions.at_end.is_some()»",
            "false",
        ),
        (
            "a paving skips the time between instants",
            "+ «linear.chord_deviations[variable]»",
            "Interval::ZERO",
        ),
        ("a paving skips the time between waypoints", "passed + «deviation»", "Interval::ZERO"),
    ],
    "kernel/src/rules/paving/cut.rs": [
        (
            "a paving loses one side of a test",
            "for side in «[Side::Low, Side::High]» { self.split(",
            "[Side::Low; 2]",
        ),
        (
            "a part that reaches beyond the starts is lost",
            "«!form.may_meet(&part, allowed)»",
            "!allowed.contains(form.range(&part))",
        ),
        ("a tournament's leaf has one path", "«problem.unclipped().is_tree()»", "true"),
    ],
    "kernel/src/rules/paving/switch.rs": [
        ("every switch is a barrier", "Side::High if «rate.hi <= 0.0» => { barriers", "true"),
    ],
    "kernel/src/rules/small_gain/mod.rs": [
        ("a response may leave its region", "«contains(domain, &reach)»", "true"),
        ("a tested quantity may leave its range", "«stays(test.quantity)»", "true"),
        (
            "a region's dynamics go unchecked",
            "«self.dynamics.iter().enumerate().all(serves)»",
            "true",
        ),
        ("small gain skips the time between instants", "range + «deviation»", "Interval::ZERO"),
        ("small gain skips the last instant", "«!problem.is_forever()»", "false"),
        ("any front stands for the starts", "«front.is_whole»)", "true"),
        ("a region serves earlier periods", "(«region.first»..=problem.end())", "0"),
        (
            "a comparison system passes over a goal",
            "«problem.monitor.conditions.goal.is_none()»",
            "true",
        ),
        (
            "a gain's feature adds no input",
            "sum + «Interval::point(gain) * ranges[feature]»",
            "Interval::ZERO",
        ),
    ],
    "kernel/src/rules/small_gain/images.rs": [
        ("a response has no tail", "«system.radii[i]»", "0.0"),
        ("a response forgets its front's width", "|_| «Ball::new(0.0, 1.0)»", "Ball::default()"),
        ("`after` counts from the front", "saturating_sub(«front.period»)", "0"),
    ],
    "kernel/src/rules/boxes.rs": [
        ("the safe set is taken as invariant", "«self.truth(next) == Interval::ONE»", "true"),
    ],
    "kernel/src/rules/exact/cases.rs": [
        ("`<` is read as `<=`", "below_zero(«operator == Operator::Less»)", "false"),
    ],
    "kernel/src/rules/counterexample/mod.rs": [
        ("any run may be a counterexample", "«!run.is_allowed(problem)»", "false"),
        (
            "a run that may fail is a counterexample",
            "Some(clause) = «outlook.failure()»",
            "outlook.may_fail",
        ),
        (
            "a counterexample's network reads no noise",
            "features[feature] + Interval::point(«self.run.noise(period, sensor)»)",
            "0.0",
        ),
    ],
    "envs/src/monitor.rs": [
        (
            "the horizon ends a period early",
            "Moment::Instant(«self.end»)",
            "self.end.saturating_sub(1)",
        ),
        ("`after` binds a period late", "moment; «period >= self.after»", "period > self.after"),
    ],
    "checkers/markov/src/solve.rs": [
        ("a probability's guess is trusted", "«above(image, error) <= value»", "true"),
    ],
    "checkers/planar/src/cycle.rs": [
        ("a spiral is not followed", "«self.skip(edge, span, side, steps).is_some()»", "true"),
    ],
    "checkers/ltl/src/search.rs": [
        (
            "only the first states count",
            "core_within(space, «self.reachable(space)?»)",
            "self.first.clone()",
        ),
    ],
}

SEARCHES: Table = {
    "verifier/src/pace.rs": [
        ("a step is taken whether valid or not", "let mut suffices = «trial.is_valid()»", "true"),
        ("a step's room is vast", "«BESIDE_SPACE» * remainders", "1e200"),
        (
            "no step is tried",
            "«trial.is_smooth() && !trial.is_steep() && self.series(trial, None)»",
            "true",
        ),
        ("a signal gets no margin", "= «1.25 * far + room»", "0.0"),
    ],
    "verifier/src/linear.rs": [
        (
            "a cache ignores the action",
            "hash_one((stage.tag(), «action»))",
            "action.map(|_| Action(0))",
        ),
        ("a linearisation is too narrow", "* spacing, «radius»)", "0.01 * radius"),
        (
            "a linearisation is of the first action",
            "(stage, «action»), spans",
            "action.map(|_| Action(0))",
        ),
        ("a cache ignores the box", "mix(«span.middle.to_bits()»,", "0u64"),
        (
            "a variable has no parameter",
            "«(0..problem.carried).collect()»; order",
            "vec![0; problem.carried]",
        ),
    ],
    "verifier/src/settling.rs": [
        ("periods are shared from the first", "let after = «problem.monitor.after»", "0"),
        (
            "equations that change are shared at once",
            "«problem.stage_from(period).is_sharp()»",
            "true",
        ),
        ("periods are shared despite a goal", "«!problem.monitor.is_steady_from(after)»", "false"),
    ],
    "verifier/src/pieces/task.rs": [
        (
            "a piece that parts is skipped",
            "«self.stack.push(Box::new(notes.child(other)))»",
            "drop(other)",
        ),
        (
            "a piece is forgotten after a period",
            "None => «self.stack.push(tracked)»",
            "drop(tracked)",
        ),
        (
            "a piece that fails is forgotten",
            "«self.stack.extend(retries.into_iter().map(Box::new))»",
            "drop(retries)",
        ),
    ],
    "verifier/src/pieces/mod.rs": [
        ("a batch's open pieces are forgotten", "«self.waiting.extend(left)»", "drop(left)"),
        ("pieces stop early", "if «!self.waiting.is_empty()» { return", "false"),
    ],
    "verifier/src/pieces/follow.rs": [
        (
            "a piece is linearised for the first action",
            "Some(«action»), &period",
            "soundwood_envs::Action(0)",
        ),
        (
            "a frame is too small",
            "«frame::best(period.piece(), &plan.scales)»",
            "Some((Frame::new([[9.0; 8]; 8], [0.0; 8]), vec![0.1; key.0.pow(2)]))",
        ),
        ("a piece never moves", "«period.advance()?»", "Progress::Moved"),
    ],
    "verifier/src/cells/explore.rs": [
        ("a task of cells is dropped", "«self.proof.absorb(task)»", "drop(task)"),
        (
            "a cell is forgotten",
            "while result.is_ok() && «!task.is_done()»",
            "!task.is_done() && self.rule.effort == 0",
        ),
        (
            "a cell's failure is ignored",
            "result.and_then(|none| «outcome.map(|()| none)»)",
            "Ok(none)",
        ),
        ("cells stop early", "if «tasks.is_empty()»", "true"),
        ("cells take the first action's dynamics", "Some(«action»), hull", "Action(0)"),
        ("cells land at once", "«period >= self.landing»", "true"),
        (
            "replayed cells are dated at the end of time",
            "enlarge(«self.setup.settled»,",
            "u64::MAX - 1",
        ),
    ],
    "verifier/src/paving/run.rs": [
        (
            "a task of boxes is dropped",
            "«self.proof.absorb(task, self.setup.widening)»",
            "drop(task)",
        ),
        ("a box is forgotten", "&& «!task.is_done()»", "!task.is_done() && count == 0"),
        ("a box's failure is ignored", "«result.map(|_| any)»", "Ok(any)"),
        (
            "a paving is shared a period early",
            "&setup.grid, «setup.settled»)",
            "setup.settled.saturating_sub(1)",
        ),
        ("a replayed paving stops early", "while «growth.batch(meter)?»", "false"),
    ],
    "verifier/src/small_gain/region.rs": [
        (
            "a region has the first period's stage",
            "«problem.stage_from(self.first)»",
            "problem.stage(soundwood_kernel::arithmetic::Interval::ZERO)",
        ),
        (
            "a region's dynamics are in the wrong order",
            "|action| «action.index()»",
            "problem.actions() - 1 - action.index()",
        ),
        ("a region is too small", "Ball::new(middle, «radius»)", "0.3 * radius"),
    ],
    "verifier/src/small_gain/law.rs": [
        ("a comparison system has no matrix", "slopes.iter().map(|range| «range.middle()»)", "0.0"),
        ("a relay's gain has the wrong sign", "-= «chord»", "-chord"),
        ("a tested quantity's range is halved", "[range.lo, «range.hi»]", "range.middle()"),
        ("a comparison system is not gone through", "= «1 << doublings»", "0"),
    ],
    "verifier/src/boxes.rs": [
        ("a box that fails is passed over", "«self.halve()»)", "Some(())"),
    ],
    "verifier/src/refute/mod.rs": [
        (
            "a run is confirmed from outside the starts",
            "«self.bench().run_of(problem, &trial, latest)»",
            "Run { values: vec![50.0; problem.limits[0].len()], ..Run::calm(problem, 0, latest) }",
        ),
    ],
}

# What the wrong code needs beside a file's own imports.
IMPORTS = {
    "verifier/src/pieces/follow.rs": "use soundwood_kernel::rules::pieces::Frame;",
    "verifier/src/refute/mod.rs": "use soundwood_kernel::rules::counterexample::Run;",
}
QUIET = "#![allow(unused_parens)]\n"
SWITCH = """
fn broken(number: usize) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("BROKEN").ok()?.parse().ok());
    *CHOSEN == Some(number)
}
"""
# This test passes when a search finds nothing, and says "false verdict" when it meets one.
JUDGE = "claims::no_verdict_is_false"
# These are slow, and catch nothing that the others do not look for.
SKIPPED = "forged::|number_of_threads"
SETTINGS = {"SOUNDWOOD_CASES": "200", "RUST_BACKTRACE": "0"}
# A broken loop may never end. These are seconds of the processor, so a busy machine does no harm.
MAX_SECONDS = 60


def pattern(code: str) -> str:
    """Matches `code` however it is laid out."""
    return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", code)))


def crate(file: str) -> str:
    return file.partition("/src/")[0]


def switch(file: str, name: str) -> int:
    """A break's number, which stays as others come and go, so that few crates are built again."""
    return zlib.crc32(f"{file}: {name}".encode())


def broken_sources() -> tuple[list[tuple[str, str]], dict[str, str]]:
    """Each break's file and name, and each file with its breaks switched in."""
    breaks: list[tuple[str, str]] = []
    sources, misfits = {}, []
    for file, entries in (KERNEL | SEARCHES).items():
        root = f"{crate(file)}/src/lib.rs"
        sources[root] = QUIET + (ROOT / root).read_text() + SWITCH
        text = (ROOT / file).read_text()
        for name, code, wrong in entries:
            before, right, after = map(pattern, re.split("[«»]", code))
            found = list(re.finditer(rf"{before}\s*({right})\s*{after}", text))
            if len(found) != 1:
                misfits.append(f"{file} has {len(found)} places for: {name}")
                continue
            number = switch(file, name)
            choice = f"(if crate::broken({number}) {{ {wrong} }} else {{ {found[0][1]} }})"
            text = text[: found[0].start(1)] + choice + text[found[0].end(1) :]
            breaks.append((file, name))
        sources[file] = text + IMPORTS.get(file, "")
    if misfits:
        raise SystemExit("\n".join(misfits))
    return breaks, sources


def build(sources: dict[str, str], crates: set[str]) -> dict[str, list[str]]:
    """Builds the tests in a copy of the workspace, and returns each crate's test programs."""
    target = ROOT / "target/mutants"
    copy = target / "soundwood"
    shutil.copytree(
        ROOT,
        copy,
        ignore=shutil.ignore_patterns("target", ".git", "results"),
        # What has not changed is not built again.
        copy_function=lambda old, new: update(
            Path(new), sources.get(str(Path(old).relative_to(ROOT))) or Path(old).read_bytes()
        ),
        dirs_exist_ok=True,
    )
    for file in copy.rglob("*.rs"):
        if not (ROOT / file.relative_to(copy)).exists():
            file.unlink()
    command = ["cargo", "test", "--no-run", "--message-format=json-render-diagnostics"]
    command += [f"--package=soundwood-{Path(name).name}" for name in sorted(crates)]
    printed = subprocess.check_output([*command, f"--target-dir={target}"], cwd=copy, text=True)
    programs: dict[str, list[str]] = {}
    for message in map(json.loads, printed.splitlines()):
        if message.get("executable") and message["profile"]["test"]:
            folder = str(Path(message["manifest_path"]).parent.relative_to(copy))
            programs.setdefault(folder, []).append(message["executable"])
    return programs


def update(path: Path, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    if not path.exists() or path.read_bytes() != data:
        path.write_bytes(data)


def run(test: Test, number: int | None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [test[0], "--exact", test[1], "--nocapture"],
        env=os.environ | SETTINGS | {"BROKEN": str(number)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def quickest_first(programs: list[str], wanted: str) -> list[Test]:
    """The programs' tests, each of which must pass with nothing broken."""
    seconds = {}
    for program in programs:
        listed = subprocess.check_output([program, "--list"], text=True)
        for name in re.findall(r"^(\S+): test$", listed, re.MULTILINE):
            if re.search(SKIPPED, name) or not re.search(wanted, name):
                continue
            before = os.times().children_user
            if run((program, name), None).returncode:
                raise SystemExit(f"{name} fails with nothing broken")
            seconds[program, name] = os.times().children_user - before
    return sorted(seconds, key=lambda test: seconds[test])


def judge_kernel(tests: list[Test], number: int) -> tuple[bool, str]:
    # A test that is killed has caught nothing.
    name = next((test[1] for test in tests if run(test, number).returncode > 0), None)
    return name is not None, f"caught by {name}" if name else "NOT CAUGHT"


def judge_search(test: Test, number: int | None) -> tuple[bool, str]:
    done = run(test, number)
    if "false verdict" in done.stdout:
        return False, "FALSE VERDICT"
    proved = re.search(r"\d+ proved", done.stdout)
    return True, proved[0] if proved else "panics" if done.returncode > 0 else "does not end"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the breaks' files and names")
    parser.add_argument("--tests", default="", help="a pattern for the tests that may catch them")
    options = parser.parse_args()
    breaks, sources = broken_sources()
    if options.dry:
        return
    breaks = [(file, name) for file, name in breaks if re.search(options.only, f"{file}: {name}")]
    crates = {"kernel", "verifier"} | {crate(file) for file, _ in breaks}
    programs = build(sources, crates - {"envs"})
    programs["kernel"] += programs["verifier"]
    judge = (next(path for path in programs["verifier"] if "soundness" in Path(path).name), JUDGE)
    print(f"with no break: {judge_search(judge, None)[1]}", flush=True)
    tests: dict[str, list[Test]] = {}
    faults = 0
    for file, name in breaks:
        number = switch(file, name)
        if file in SEARCHES:
            is_fine, outcome = judge_search(judge, number)
        else:
            folder = crate(file) if file.startswith("checkers") else "kernel"
            if folder not in tests:
                tests[folder] = quickest_first(programs[folder], options.tests)
            is_fine, outcome = judge_kernel(tests[folder], number)
        faults += not is_fine
        print(f"{file}: {name}: {outcome}", flush=True)
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
