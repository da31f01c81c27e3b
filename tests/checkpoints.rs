//! Verification while training goes on.

use crate::support::{Lab, QUICK, list, timeless};

#[test]
fn checkpoints_do_not_change_training_and_can_be_judged_afterwards() {
    let lab = Lab::new();
    let run = |out: &str, set: &str| {
        timeless(lab.result(&format!("run tank.toml {QUICK} --out {out} {set}")))
    };
    let plain = run("plain", "");
    let live = run("live", "--set train.verify_every=600");
    let saved = run("saved", "--set train.save_every=600");
    assert_eq!((&live["train"], &saved), (&plain["train"], &plain));
    assert_eq!(
        lab.bytes("live/teacher.safetensors"),
        lab.bytes("plain/teacher.safetensors")
    );

    let steps: Vec<_> = list(&live["checkpoints"])
        .iter()
        .map(|checkpoint| &checkpoint["step"])
        .collect();
    assert_eq!(steps, [600, 1200, 1800, 2400]);
    assert_eq!(timeless(lab.result("verify saved")), live);
    assert!(!lab.path("saved/checkpoints/600/tree.json").exists());
    lab.result("verify saved --out saved");
    assert_eq!(timeless(lab.json("saved/result.json")), live);
}
