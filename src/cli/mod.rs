//! The command line: it reads arguments, calls the library, and prints.

mod arguments;
mod catalogue;
mod hybridize;
mod interrupt;
mod rows;
mod simulate;
mod sweep;
mod terminal;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::{CommandFactory, Parser};
use soundwood_envs::EnvError;
use soundwood_trees::Language;
use soundwood_verifier::{Budget, Halt, Reason};

use crate::error::Fault;
use crate::experiment::{VerifySettings, read_machine};
use crate::files::{self, Lock, REPORT, quoted};
use crate::reproduce::Reproduce;
use crate::results::{PropertyResult, Standing};
use crate::words::duration;
use crate::{Control, Error, Experiment, Out, Run, Source, on_threads, report};
use arguments::{Arguments, Command, Common, Controlled, Resumable, Target};
use interrupt::Interrupt;
use terminal::Terminal;

const SUCCESS: u8 = 0;
const REFUTED: u8 = 1;
const FAILURE: u8 = 2;
const UNKNOWN: u8 = 3;
/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

const UNNORMALISED: &str = "The teacher is given raw observations, since its file does not tell whether it was trained under \
VecNormalize.\nIf it was, give the statistics with `--normalize`.";

/// Carries out a command line, whose first word is the program's name, and returns the exit status.
/// Slurm's tasks run `script`, where a script and not this executable is the command.
pub fn main(words: impl IntoIterator<Item = OsString>, script: Option<&Path>) -> u8 {
    let Arguments { command, common } = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(error) => {
            let is_lost = (error.print()).is_err_and(|cause| cause.kind() != ErrorKind::BrokenPipe);
            return if error.use_stderr() || is_lost {
                FAILURE
            } else {
                SUCCESS
            };
        }
    };
    let terminal = Arc::new(Terminal::new(common.json));
    let deadline = match command {
        Command::Run { deadline, .. } => {
            deadline.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        }
        _ => None,
    };
    let control = Control {
        deadline: deadline.map(|length| (Instant::now(), length)),
        observer: &|event| terminal.show(event),
        ..Control::default()
    };
    let resume = match command {
        Command::Sweep(_) => "sweep",
        _ => "run",
    };
    let interrupt = Interrupt::watch(control.interrupt.clone(), terminal.clone(), resume);
    let shell = Shell {
        common: &common,
        terminal: &terminal,
        control: &control,
        script,
    };
    let threads = common.threads.map_or(0, usize::from);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        on_threads(threads, || shell.carry_out(command))
    }))
    .unwrap_or_else(|_| Err(Fault::Bug.into()));
    let parting = interrupt.end();
    let (message, status) = match terminal.finish().and(outcome) {
        Ok(status) => return status,
        Err(Error::Interrupted) => (parting, INTERRUPTED),
        Err(error) => (format!("error: {error}"), FAILURE),
    };
    _ = writeln!(std::io::stderr(), "{message}");
    status
}

/// What every command has at hand.
struct Shell<'a> {
    common: &'a Common,
    terminal: &'a Terminal,
    control: &'a Control<'a>,
    script: Option<&'a Path>,
}

fn status<'a>(properties: impl IntoIterator<Item = &'a PropertyResult>) -> u8 {
    match Standing::of(properties) {
        None | Some(Standing::Computed | Standing::Proved) => SUCCESS,
        Some(Standing::Unknown) => UNKNOWN,
        Some(Standing::Refuted) => REFUTED,
    }
}

impl Shell<'_> {
    fn carry_out(&self, command: Command) -> Result<u8, Error> {
        let Self {
            common,
            terminal,
            control,
            ..
        } = *self;
        let out = common.out_or(Out::New);
        match command {
            Command::Run {
                what:
                    Resumable {
                        resume: Some(folder),
                        ..
                    },
                ..
            } => {
                let experiment = Experiment::read(Source::saved(&folder)?.with(common.sets()))?;
                return Ok(self.conclude(&crate::run(&experiment, Out::Resume(&folder), control)?));
            }
            Command::Run {
                what,
                policy,
                teacher,
                ..
            } => {
                let source = common.source(&what.experiment.unwrap_or_default())?;
                let experiment = self.taught(Source {
                    policy,
                    teacher,
                    ..source
                })?;
                return Ok(self.conclude(&crate::run(&experiment, out, control)?));
            }
            Command::Train(what) => {
                let experiment = Experiment::read(common.source(&what.experiment)?)?;
                self.conclude(&crate::train(&experiment, out, control)?);
            }
            Command::Distill { what, teacher } => {
                let source = Source {
                    teacher,
                    ..common.source(&what.experiment)?
                };
                let experiment = self.taught(source.taught_by(&what.experiment))?;
                self.conclude(&crate::distill(&experiment, out, control)?);
            }
            Command::Verify { what, properties } => {
                return Ok(self.conclude(&self.verify(what, properties)?));
            }
            Command::Check { .. } | Command::Largest { .. } if common.out.is_some() => {
                return Err(Fault::WritesNothing.into());
            }
            Command::Check { folder } => {
                let checked = crate::check(&folder, common.sets(), control)?.result;
                terminal.json(&checked);
                return Ok(status(&checked.properties));
            }
            Command::Largest { what, of } => {
                let result = crate::largest(&self.controlled(what)?, of, control)?;
                terminal.json(&result);
                for property in &result.properties {
                    terminal.say(format!(
                        "{} ({})",
                        property.name,
                        duration(property.bracket.seconds)
                    ));
                    terminal.paragraphs(&property.sentence);
                }
            }
            Command::Eval { what, episodes } => self.evaluate(what, episodes)?,
            Command::Simulate(arguments) => self.simulate(arguments)?,
            Command::Sweep(arguments) => self.sweep(arguments)?,
            Command::Reproduce {
                train,
                quadrotor_tree,
            } => {
                let (quadrotor_tree, sets) = (quadrotor_tree.as_deref(), common.sets().collect());
                return self.reproduce(
                    &Reproduce {
                        train,
                        quadrotor_tree,
                        sets,
                    },
                    out,
                );
            }
            Command::Hybridize(arguments) => self.hybridize(arguments)?,
            Command::Export { tree, to } => terminal.write(&self.export(&tree, to)?),
            Command::Report {
                folder,
                axes,
                figures,
            } => {
                self.report(&folder, axes)?;
                for format in figures {
                    let written = report::convert_figures(&folder, format)?;
                    written.iter().for_each(|path| terminal.say(path.display()));
                }
            }
            Command::New { file } => self.write_starter(file.as_deref())?,
            Command::List => self.list(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "soundwood", &mut script);
                terminal.write(&String::from_utf8_lossy(&script));
            }
        }
        Ok(SUCCESS)
    }

    /// The experiment, with a word of warning about a teacher from Stable-Baselines3.
    fn taught(&self, source: Source) -> Result<Experiment, Error> {
        let experiment = Experiment::read(source)?;
        let Source {
            teacher,
            policy,
            normalize,
            ..
        } = &experiment.source;
        let zip = (teacher.as_deref().or(policy.as_deref()))
            .filter(|path| files::is_sb3(path) && normalize.is_none());
        if zip
            .map(files::read_bytes)
            .transpose()?
            .is_some_and(|zip| soundwood_agents::Teacher::may_need_statistics(&zip))
        {
            self.terminal.say(UNNORMALISED);
        }
        Ok(experiment)
    }

    fn verify(
        &self,
        Controlled {
            experiment: place,
            policy,
        }: Controlled,
        properties: Option<String>,
    ) -> Result<Run, Error> {
        let properties =
            properties.map(|file| format!("env.properties={}", toml::Value::from(file)));
        let out = self.common.out_or(Out::Nowhere);
        let source = Source {
            policy,
            ..self.common.source(&place)?.with(properties)
        };
        let saved = Source::saved_run(&place).filter(|_| !source.is_given());
        let experiment = self.taught(source)?;
        match saved {
            Some(saved) => crate::verify_saved(&experiment, saved, out, self.control),
            None => crate::verify(&experiment, out, self.control),
        }
    }

    fn report(&self, folder: &Path, axes: Vec<[String; 2]>) -> Result<(), Error> {
        if folder.join(crate::sweep::MANIFEST).exists() {
            return match axes.is_empty() {
                true => self.show_sweep(&crate::sweep::merge(folder, self.control)?, folder),
                false => Err(Fault::NoAxes.into()),
            };
        }
        // A command that is at work here draws a later report, which this one must not replace.
        let is_run = folder.join(files::RESULT).exists();
        let lock = is_run.then(|| Lock::take(folder)).transpose()?;
        if let Some(None) = lock {
            return Err(Error::within(folder)(Fault::StillRunning));
        }
        let run = Run::load(folder)?;
        report::write_run(&run, &report::Choices { axes }, folder)?;
        (run.result.properties.iter()).for_each(|result| self.terminal.verdict(result));
        self.conclude(&run);
        Ok(())
    }

    fn export(&self, path: &Path, to: Target) -> Result<String, Error> {
        let language = match to {
            Target::C => Language::C,
            Target::Rust => Language::Rust,
            Target::Python => Language::Python,
            Target::Dot => Language::Dot,
            Target::Latex => Language::Latex,
            Target::Dnf => {
                let settings = VerifySettings {
                    timeout: self.common.timeout,
                    ..Default::default()
                };
                let interrupt = Some(self.control.interrupt.clone());
                let dnf = read_machine(path)?.minimised(&Budget {
                    interrupt,
                    ..settings.full()
                });
                return dnf.map(|dnf| dnf.to_string()).map_err(|halt| match halt {
                    Halt::Fault(cause) => Error::within(path)(EnvError(cause)),
                    Halt::Limit(Reason::Interrupted) => Error::Interrupted,
                    Halt::Limit(_) => Error::within(path)(Fault::NoTwoLevelForm),
                });
            }
        };
        let tree = files::read_clipped_tree(path)?;
        if tree.network().is_some() {
            return Err(Error::within(path)(Fault::NetworkForTree));
        }
        Ok(tree.export(language))
    }

    fn evaluate(&self, what: Controlled, episodes: u64) -> Result<(), Error> {
        let out = self.common.out_or(Out::Nowhere);
        let run = crate::evaluate(&self.controlled(what)?, episodes, out, self.control)?;
        let result = run.result.eval.expect("an evaluation has a result");
        let matches = run.experiment.matches_in_words();
        let mut json = serde_json::json!(result);
        if !matches.is_empty() {
            json["matches"] = matches.trim().into();
            self.terminal.say(matches.trim());
        }
        self.terminal.json(&json);
        self.terminal.say(result.summary());
        Ok(())
    }

    fn reproduce(&self, reproduce: &Reproduce, out: Out) -> Result<u8, Error> {
        let terminal = self.terminal;
        let reproduction = reproduce.run(out, self.control)?;
        terminal.json(&reproduction);
        terminal.say("");
        terminal.table(&reproduction.rows());
        terminal.say(format!("\n{}", reproduction.notes().join("\n")));
        self.point_to(reproduction.folder.as_deref());
        Ok(status(
            reproduction.properties.iter().map(|row| &row.result),
        ))
    }

    /// The experiment with the tree or the teacher that is to act in it.
    fn controlled(
        &self,
        Controlled {
            experiment: place,
            policy,
        }: Controlled,
    ) -> Result<Experiment, Error> {
        Experiment::read(self.common.source(&place)?.acted_by(&place, policy))
    }

    /// Prints what follows the stages' own lines, and returns the exit status.
    fn conclude(&self, run: &Run) -> u8 {
        self.terminal.json(&run.result);
        if let Some(rows) = run.result.side_by_side() {
            self.terminal.say("");
            self.terminal.table(&rows);
        }
        for caution in run.result.cautions() {
            self.terminal.say(format!("\n{caution}"));
        }
        let mut properties = run.result.properties.iter();
        if properties.any(|result| result.counterexample.is_some()) {
            self.terminal.say(match &run.folder {
                Some(folder) => format!("\n`soundwood simulate {0} --from {0}` replays a counterexample.", quoted(folder)),
                None => "\nAfter `--out DIR`, `soundwood simulate DIR --from DIR` replays a counterexample.".to_owned(),
            });
        }
        self.point_to(run.folder.as_deref());
        status(&run.result.properties)
    }

    fn point_to(&self, folder: Option<&Path>) {
        if let Some(folder) = folder {
            self.terminal
                .say(format!("\nreport: {}", folder.join(REPORT).display()));
        }
    }
}
