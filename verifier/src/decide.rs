//! Deciding a property: each of its problems in turn, and then the kernel's conclusion.

use soundwood_envs::{Input, Property, System};
use soundwood_kernel::{Method, Statement};
use soundwood_trees::Tree;

use crate::certificate::{Certificate, Evidence};
use crate::picture::Canvas;
use crate::schedule::Schedule;
use crate::strategy::{Context, Finding};
use crate::{Blocked, Budget, Meter, Outcome, Picture, Reason, Unknown, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub budget: Budget,
    /// Whether to fill in [`Outcome::picture`]. It changes no verdict.
    pub draw: bool,
    /// Whether to fill in [`Outcome::certificate`]. It changes no verdict either.
    pub certify: bool,
    /// Whether pieces follow an affine flow through each period, which takes longer and gives a finer picture. There is then
    /// no certificate.
    pub draw_finely: bool,
    /// Only this method may prove the property.
    pub method: Option<Method>,
}

/// Decides `property` for `system` under `policy`, on the threads of the current rayon pool.
///
/// # Panics
///
/// As [`Statement::new`].
pub fn verify(
    system: &System,
    policy: Option<&Tree>,
    property: &Property,
    options: &Options,
) -> Outcome {
    let mut meter = Meter::start(&options.budget);
    // A proof may show that a dropped variable overflows the simulator. It is then made again with every variable.
    let outcome = [true, false].into_iter().find_map(|may_drop| {
        let (verdict, picture, evidence) = decide(
            &Statement::new(system, policy, property, may_drop),
            options,
            &mut meter,
        )?;
        let evidence = evidence.filter(|_| options.certify && !options.draw_finely);
        Some(Outcome {
            verdict,
            work: meter.work(),
            picture,
            certificate: evidence
                .and_then(|evidence| Certificate { may_drop, evidence }.to_bytes()),
        })
    });
    outcome.expect("with every variable kept, the lemmas are a proof")
}

/// `None` if every claim has its lemma, and the kernel still does not conclude.
fn decide(
    statement: &Statement,
    options: &Options,
    meter: &mut Meter,
) -> Option<(Verdict, Picture, Option<Evidence>)> {
    let (mut lemmas, mut derivations, mut reach) = (Vec::new(), Vec::new(), None);
    let (mut open, mut last_open): (Option<(Unknown, Picture)>, _) = (None, None);
    for (index, problem) in statement.problems().iter().enumerate() {
        // The same claim, for the simulator's periods alone, adds nothing while the first is open.
        if last_open == Some(problem.monitor) {
            continue;
        }
        let mut context = Context::new(problem, options.draw, options.certify);
        context.canvas.is_fine = options.draw_finely;
        let mut schedule = Schedule::new(&context, options.method);
        match schedule.run(meter) {
            Finding::Proved(lemma, canvas, derivation) => {
                reach.get_or_insert_with(|| canvas.boxes(problem));
                lemmas.push(lemma);
                derivations.push(derivation);
            }
            Finding::Refuted(counterexample, witness) => {
                let picture = if options.draw {
                    explored(&context, &schedule).1
                } else {
                    Picture::default()
                };
                return Some((
                    Verdict::Refuted(counterexample),
                    picture,
                    Some(Evidence::Refutation(index, witness)),
                ));
            }
            Finding::GaveUp(why) => {
                let (unknown, picture) = unknown(&context, &schedule, why);
                last_open = Some(problem.monitor);
                match &mut open {
                    Some((first, drawn)) => {
                        first.proved_share =
                            (first.proved_share + unknown.proved_share - 1.0).max(0.0);
                        drawn.open_starts.extend(picture.open_starts);
                    }
                    None => open = Some((unknown, picture)),
                }
            }
            Finding::Pending => unreachable!("the schedule goes on while a finding is pending"),
        }
    }
    if let Some((unknown, picture)) = open {
        return Some((Verdict::Unknown(unknown), picture, None));
    }
    let picture = Picture {
        reach: reach.unwrap_or_default(),
        open_starts: Vec::new(),
    };
    let evidence = derivations
        .into_iter()
        .collect::<Option<_>>()
        .map(Evidence::Proof);
    Some((
        Verdict::Proved(statement.conclude(&lemmas)?),
        picture,
        evidence,
    ))
}

/// The share of the starts that the pieces have proved, and where they have been.
fn explored(context: &Context, schedule: &Schedule) -> (f64, Picture) {
    let Some(pieces) = &schedule.pieces else {
        return (0.0, Picture::default());
    };
    let (share, open): (f64, Canvas) = pieces.remains();
    let picture = Picture {
        reach: pieces.canvas().boxes(context.problem),
        open_starts: open
            .boxes(context.problem)
            .into_iter()
            .map(|open| open.state)
            .collect(),
    };
    (share, picture)
}

fn unknown(context: &Context, schedule: &Schedule, why: Reason) -> (Unknown, Picture) {
    let (proved_share, picture) = explored(context, schedule);
    let doubt = schedule
        .search
        .doubt()
        .filter(|_| !matches!(why, Reason::Interrupted | Reason::Undefined));
    let blocked_by = schedule.obstacle.map(|(obstacle, _)| Blocked {
        clause: obstacle.clause,
        period: obstacle.period,
        variable: match context.problem.variables[obstacle.variable] {
            Input::State(i) => Some(i),
            _ => None,
        },
    });
    let unknown = Unknown {
        reason: doubt.unwrap_or(why),
        proved_share,
        period: schedule
            .pieces
            .as_ref()
            .map_or(0, |pieces| pieces.shown_period()),
        blocked_by,
    };
    (unknown, picture)
}
