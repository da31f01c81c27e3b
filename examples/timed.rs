//! Every feature through the Rust library. `benches/everything.py` gives it a job as JSON, and reads the seconds it took.

use std::error::Error;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use serde::Deserialize;
use soundwood::model::Start;
use soundwood::results::Ranges;
use soundwood::sweep::{Axis, DEPTH, Grid, SEED, Shard, Sweep};
use soundwood::{Control, Experiment, Out, Source, files};
use soundwood_planar::hybridize;
use soundwood_trees::Language;

#[derive(Deserialize)]
struct Job {
    command: String,
    experiment: PathBuf,
    set: serde_json::Map<String, serde_json::Value>,
    policy: Option<PathBuf>,
    teacher: Option<PathBuf>,
    count: u64,
    out: Option<PathBuf>,
}

fn carry_out(job: Job) -> Result<(), Box<dyn Error>> {
    if let (Some(tree), "export") = (&job.policy, job.command.as_str()) {
        black_box(files::read_any_tree(tree)?.export(Language::C));
        return Ok(());
    }
    if job.command == "check" {
        black_box(soundwood::check(&job.experiment, [], &Control::default())?);
        return Ok(());
    }
    let sets = job.set.iter().map(|(key, value)| format!("{key}={value}"));
    let experiment = &Experiment::read(Source {
        policy: job.policy,
        teacher: job.teacher,
        ..Source::find(&job.experiment)?.with(sets)
    })?;
    let (out, control) = (
        job.out.as_deref().map_or(Out::Nowhere, Out::At),
        &Control::default(),
    );
    let system = || experiment.model.system().ok_or("this needs a system");
    match job.command.as_str() {
        "run" => drop(soundwood::run(experiment, out, control)?),
        "train" => drop(soundwood::train(experiment, out, control)?),
        "distill" => drop(soundwood::distill(experiment, out, control)?),
        "verify" => drop(soundwood::verify(experiment, out, control)?),
        "largest" => drop(soundwood::largest(experiment, Ranges::Initial, control)?),
        "eval" => drop(soundwood::evaluate(experiment, job.count, out, control)?),
        "sweep" => {
            let seeds = Axis::new(SEED, &format!("101..{}", 100 + job.count))?;
            let grid = Grid::new(vec![seeds, Axis::new(DEPTH, "1..8")?])?;
            Sweep::open(experiment, grid, out, control)?.run(Shard::WHOLE, control)?;
        }
        "simulate" => {
            let mut start = Start::at(Default::default(), 0);
            start.end = Some((job.count, 0.0));
            black_box(system()?.simulate(None, &start)?);
        }
        "hybridize" => {
            let system = &system()?.system;
            let frame = [system.reset.ranges[0], system.reset.ranges[1]];
            black_box(hybridize(system, frame, [job.count as usize; 2])?);
        }
        other => return Err(format!("unknown command `{other}`").into()),
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let job = serde_json::from_str(&std::env::args().nth(1).ok_or("give a job as JSON")?)?;
    let start = Instant::now();
    carry_out(job)?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
