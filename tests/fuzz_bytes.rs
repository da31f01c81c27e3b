//! Mutated inputs for the readers of binary files, with the same settings as `fuzz`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::prelude::*;
use rand_pcg::Pcg64;
use soundwood::{Control, Experiment, Out, Source};
use soundwood_agents::{Normalization, Teacher};
use soundwood_envs::Policy;
use soundwood_trees::Tree;
use soundwood_verifier::{Budget, Method, Options, Verdict, check, verify};

use crate::fuzz::setting;
use crate::support::{WALK, WALK_TREE};

/// Gives `read` each sample, and then mutants of them that keep their first `kept` bytes. It says whether it accepted them.
fn fuzz(samples: &[impl AsRef<[u8]>], kept: usize, read: impl Fn(&mut [u8]) -> bool) {
    let rng = &mut Pcg64::seed_from_u64(setting("SOUNDWOOD_FUZZ_SEED", 0));
    let samples: Vec<Vec<u8>> = samples
        .iter()
        .map(|sample| sample.as_ref().to_vec())
        .collect();
    assert!(
        samples.iter().all(|sample| read(&mut sample.clone())),
        "a sample is refused"
    );
    let (count, mut accepted) = (setting("SOUNDWOOD_FUZZ", 1000), 0);
    for _ in 0..count {
        let mut bytes = samples.choose(rng).unwrap().clone();
        for _ in 0..rng.random_range(1..4) {
            let [at, from] = [0; 2].map(|_| rng.random_range(kept..bytes.len()));
            let length = rng.random_range(1..12).min(bytes.len() - at.max(from));
            match rng.random_range(0..8) {
                0 => bytes[at] = rng.random(),
                1 | 2 => bytes[at] ^= 1 << rng.random_range(0..8),
                3 => bytes.insert(at, 0xff),
                4 => bytes[at..at + length].fill(0xff),
                5 => bytes.copy_within(from..from + length, at),
                6 => bytes.truncate(at + 1),
                _ => bytes[at] = rng.random_range(0..4),
            }
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| read(&mut bytes)));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("on the input {bytes:?}")));
    }
    println!("{accepted} of {count} accepted");
    assert!(accepted > 0 && accepted < count, "the mutants test nothing");
}

fn without_policy(text: &str) -> Experiment {
    Experiment::read(Source::text(
        "fuzz",
        &text.replace("policy =", "# policy ="),
    ))
    .unwrap()
}

/// Each mutant has the right checksum, so that it reaches the kernel. None may prove the neighbouring claim that is false.
#[test]
fn certificates() {
    const HEADER: usize = "soundwood certificate\n".len() + 8;
    let claim = "[[property]]\nalways = 'abs(x) <= 0.99'\nwithin = 20";
    let experiment = without_policy(&(WALK.replace("1.05", "1.5") + claim));
    let (model, tree) = (
        experiment.model.system().unwrap(),
        Tree::from_json(WALK_TREE).unwrap(),
    );
    let options = |method| Options {
        budget: Budget::of_work(20_000),
        certify: true,
        method,
        ..Options::default()
    };
    let methods = [
        Method::Pieces,
        Method::Cells,
        Method::Paving,
        Method::Boxes,
        Method::Exact,
        Method::SmallGain,
    ];
    let certify = |(at, method): (usize, Method)| {
        verify(
            &model.system,
            Some(&tree),
            &model.properties[at],
            &options(Some(method)),
        )
        .certificate
    };
    let claims = methods
        .map(|method| (0, method))
        .into_iter()
        .chain([(1, Method::Pieces)]);
    let samples: Vec<Vec<u8>> = claims.filter_map(certify).collect();
    assert!(samples.len() >= 4);
    fuzz(&samples, HEADER, |bytes| {
        let checksum = crc32fast::hash(&bytes[HEADER..]).to_le_bytes();
        bytes[HEADER - 4..HEADER].copy_from_slice(&checksum);
        let is_accepted = |(property, holds)| {
            let outcome = check(&model.system, Some(&tree), property, bytes, &options(None));
            let is_proved = outcome.map(|outcome| matches!(outcome.verdict, Verdict::Proved(_)));
            is_proved
                .inspect(|&is_proved| assert_eq!(is_proved, holds))
                .is_ok()
        };
        model
            .properties
            .iter()
            .zip([true, false])
            .filter(|&claim| is_accepted(claim))
            .count()
            > 0
    });
}

/// What is accepted can be saved and verified.
#[test]
fn onnx_files() {
    let experiment = without_policy(include_str!("../experiments/network.toml"));
    let model = experiment.model.system().unwrap();
    let samples = [
        &include_bytes!("../experiments/network.onnx")[..],
        include_bytes!("data/onnx/operators.onnx"),
    ];
    fuzz(&samples, 0, |bytes| {
        let Ok(network) = Tree::from_onnx(bytes) else {
            return false;
        };
        assert_eq!(Tree::from_json(&network.to_json()).as_ref(), Ok(&network));
        let options = Options {
            budget: Budget::of_work(2_000),
            ..Options::default()
        };
        if let Ok((network, _)) = experiment.fit(&network) {
            verify(
                &model.system,
                Some(&network),
                &model.properties[0],
                &options,
            );
        }
        true
    });
}

/// Those of a network of actions, of an actor with its critic, and of a table.
#[test]
fn teacher_files() {
    let trained = |(name, sets): (&str, &[&str])| {
        let source = Source::find(name.as_ref())
            .unwrap()
            .with(sets.iter().copied());
        let experiment = Experiment::read(source.with(["train.steps=2"])).unwrap();
        let run = soundwood::train(&experiment, Out::Nowhere, &Control::default());
        run.unwrap().teacher.unwrap().to_safetensors()
    };
    let small = &["train.net_arch=[2]"][..];
    let samples = [
        ("MountainCar-v0", small),
        ("Pendulum-v1", small),
        ("frozen-lake", &[]),
    ]
    .map(trained);
    fuzz(&samples, 0, |bytes| {
        let Ok(teacher) = Teacher::from_safetensors(bytes) else {
            return false;
        };
        assert!(Teacher::from_safetensors(&teacher.to_safetensors()).is_ok());
        if teacher.controls().is_empty() {
            assert!(
                teacher.act(&vec![0.5; teacher.features().len()]).index() < teacher.actions().len()
            );
        }
        if let Some(network) = teacher.network() {
            network.evaluate(vec![0.5; teacher.features().len()]);
        }
        true
    });
}

#[test]
fn pickled_statistics() {
    fuzz(&[include_bytes!("data/sb3/vecnormalize.pkl")], 0, |bytes| {
        Normalization::from_pickle(bytes).is_ok()
    });
}
