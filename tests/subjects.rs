//! A system's teacher as the subject of its proofs, by itself and beside its tree.

use crate::support::{Lab, QUICK, list};

/// The reward asks for a level that the property forbids. So the teacher is refuted, and only a repaired tree is proved.
const GREEDY: &str = r#"[system]
state = ["level"]
actions = [{ name = "rest", inflow = 0 }, { name = "pump", inflow = 0.1 }]
next = { level = "0.95 * level + inflow" }
reset = { level = [0.9, 1.1] }
reward = "-abs(level - 1.3)"
max_steps = 30

[train]
gamma = 0.8

[distill]
keep_return = 0.3

[[property]]
name = "band"
always = "level <= 1.2"
within = 30

[[property]]
name = "wide"
always = "level <= 2"
within = 30
"#;

fn lab() -> Lab {
    let lab = Lab::empty();
    lab.write("greedy.toml", GREEDY);
    lab
}

fn verdicts(result: &serde_json::Value) -> Vec<&str> {
    let properties = list(&result["properties"]).iter();
    properties.map(|p| p["verdict"].as_str().unwrap()).collect()
}

#[test]
fn a_run_and_its_checkpoints_verify_the_teacher_as_verify_does_and_the_certificates_check() {
    let lab = lab();
    let sets = format!("{QUICK} --set verify.subject=teacher --set train.verify_every=1200");
    let run = lab.result(&format!("run greedy.toml {sets} --out run"));
    assert_eq!(verdicts(&run), ["refuted", "proved"]);
    assert!(run["distill"].is_null() && !lab.path("run/tree.json").exists());
    assert!(lab.text("run/report.html").contains("The network"));
    assert_eq!(verdicts(&lab.result("check run")), verdicts(&run));
    assert_eq!(lab.run("simulate run --from run").status, 0);
    for checkpoint in list(&run["checkpoints"]) {
        let teacher = format!("run/checkpoints/{}/teacher.safetensors", checkpoint["step"]);
        let alone = lab.result(&format!("verify greedy.toml --policy {teacher}"));
        assert_eq!(verdicts(checkpoint), verdicts(&alone));
    }

    // A certificate says nothing of another teacher.
    lab.result(&format!(
        "train greedy.toml {QUICK} --set 'system.reward=\"-abs(level - 0.9)\"' --out other"
    ));
    lab.write(
        "run/teacher.safetensors",
        lab.bytes("other/teacher.safetensors"),
    );
    assert_ne!(verdicts(&lab.result("check run"))[0], "refuted");
    lab.refuses("report run", &["has changed"]);
}

#[test]
fn a_sweep_does_not_give_a_teacher_the_proof_of_its_repaired_tree() {
    let (lab, line) = (
        lab(),
        format!("sweep greedy.toml {QUICK} --set distill.repair=true --depths 2 --seeds 0"),
    );
    let sweep = lab.result(&format!(
        "{line} --vary verify.subject=tree,teacher --out grid"
    ));
    let band = |cell| verdicts(cell)[0];
    assert_eq!(
        Vec::from_iter(list(&sweep["cells"]).iter().map(band)),
        ["proved", "refuted"]
    );
    lab.refuses(
        &format!("{line} --set verify.subject=both"),
        &["--vary verify.subject"],
    );
}

#[test]
fn both_are_shown_side_by_side_and_the_tree_decides_the_status() {
    let lab = lab();
    let done = lab.run(&format!(
        "run greedy.toml {QUICK} --set verify.subject=both --out run"
    ));
    let row = done
        .out
        .lines()
        .find(|line| line.starts_with("band "))
        .unwrap();
    assert!(
        done.status == 0 && row.contains("proved") && row.contains("refuted"),
        "{}",
        done.out
    );
    let run = lab.json("run/result.json");
    assert_eq!(verdicts(&run["teacher"]), ["refuted", "proved"]);
    assert!(run["teacher"]["parameters"].as_u64() >= Some(2 * 16 + 17 * 2));
    let page = lab.text("run/report.html");
    assert!(page.contains("beside its teacher") && page.contains("teacher-proofs/report.html"));
    assert_eq!(
        verdicts(&lab.result("check run/teacher-proofs")),
        ["refuted", "proved"]
    );

    // Both sides follow a change to the claim.
    lab.write(
        "run/experiment.toml",
        lab.text("run/experiment.toml")
            .replace("level <= 1.2", "level <= 1.9"),
    );
    let again = lab.result("verify run --out run");
    assert_eq!(verdicts(&again["teacher"]), ["proved", "proved"]);
    assert_eq!(
        verdicts(&lab.result("verify run --out elsewhere")["teacher"]),
        ["proved", "proved"]
    );
}

#[test]
fn a_subject_that_the_model_cannot_have_is_refused() {
    let lab = lab();
    lab.refuses(
        "run greedy.toml --set verify.subject=model",
        &["only a PRISM model"],
    );
    lab.refuses("verify drone --set verify.subject=teacher", &["no teacher"]);
}
