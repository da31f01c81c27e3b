use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_envs::{Action, Policy, Spec};
use soundwood_trees::{
    MAX_DEPTH, Node, Sum, Tree, TreeError, largest_f32_at_most, short_threshold,
};

const FILE: &str = r#"{"format": 1, "features": ["position", "velocity"], "actions": ["left", "none", "right"],
 "root": {"feature": 1, "threshold": -0.0004,
  "le": {"action": 0},
  "gt": {"feature": 0, "threshold": 0.1, "le": {"action": 2}, "gt": {"action": 1}}}}"#;

const OBLIQUE: &str = r#"{"format": 2, "features": ["a", "b", "c", "d"], "actions": ["no", "yes"],
 "root": {"weights": [1, 1, -1, 0], "threshold": 0.5, "le": {"action": 0},
  "gt": {"weights": [0, -2, 0.5, 0], "threshold": 1e-9, "le": {"action": 1}, "gt": {"action": 0}}}}"#;

fn names(list: &str) -> Vec<String> {
    list.split(' ').map(String::from).collect()
}

fn tree(nodes: &[Node]) -> Tree {
    Tree::new(names("x y"), names("a b"), nodes).unwrap()
}

/// A complete tree with random features and actions.
fn complete(depth: u32, rng: &mut Pcg64, threshold: impl Fn(&mut Pcg64) -> f64) -> Tree {
    let splits = (1usize << depth) - 1;
    let node = |at| match at < splits {
        true => Node::Split {
            feature: rng.random_range(0..2),
            threshold: threshold(rng),
            le: 2 * at + 1,
            gt: 2 * at + 2,
        },
        false => Node::Leaf(Action(rng.random_range(0..2))),
    };
    tree(&(0..=2 * splits).map(node).collect::<Vec<_>>())
}

/// The file of a chain of splits at 0, 1, 2, ... whose leaves take `action(index)`.
fn chain(splits: usize, action: impl Fn(usize) -> usize) -> String {
    let mut text = r#"{"format":1,"features":["x"],"actions":["a","b"],"root":"#.to_string();
    for at in 0..splits {
        let action = action(at);
        text += &format!(r#"{{"feature":0,"threshold":{at},"le":{{"action":{action}}},"gt":"#);
    }
    text + r#"{"action":1}"# + &"}".repeat(splits + 1)
}

#[test]
fn it_compares_the_widened_observation() {
    let tree = Tree::from_json(FILE).unwrap();
    // The f32 nearest to 0.1 lies above the double 0.1.
    assert_eq!(tree.act(&[0.1, 0.0]), Action(1));
    assert_eq!(tree.act(&[0.1f32.next_down(), 0.0]), Action(2));
    assert_eq!((tree.depth(), tree.leaves(), tree.nodes().len()), (2, 3, 5));
}

#[test]
fn it_prints_with_names() {
    assert_eq!(
        Tree::from_json(FILE).unwrap().to_string(),
        "if velocity <= -0.0004: left\nelif position <= 0.1: right\nelse: none"
    );
}

#[test]
fn a_large_tree_survives_a_save_bit_for_bit() {
    let any_double = |rng: &mut Pcg64| f64::from_bits(rng.random::<u64>() & !(1 << 52));
    let tree = complete(16, &mut Pcg64::seed_from_u64(0), any_double);
    assert!(Tree::from_json(&tree.to_json()).unwrap() == tree);
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let typed = format!("\u{feff}{FILE}\n")
        .replace('\n', "\r\n")
        .replace(": 1,", ": 1.0,");
    assert_eq!(Tree::from_json(&typed), Tree::from_json(FILE));
}

#[test]
fn a_bad_file_is_refused_with_its_place_and_cause() {
    for (text, line, cause) in [
        (FILE.replace("-0.0004", "NaN"), 2, "NaN"),
        (FILE.replace("-0.0004", "-Infinity"), 2, "finite"),
        (FILE.replace("0.1", "1e999"), 4, "out of range"),
        (FILE[..FILE.len() - 9].into(), 4, "truncated"),
        (FILE.replace("n\": 0", "n\": 3"), 3, "no action 3"),
        (FILE.replace("e\": 0", "e\": -1"), 4, "no feature -1"),
        (FILE.replace("\"le\"", "\"lt\""), 3, "`lt`"),
        (FILE.replace("\"le\"", "\"gt\""), 4, "twice"),
        (FILE.replace("\"threshold\": 0.1,", ""), 4, "all of"),
        (FILE.replace("t\": 1", "t\": 3"), 1, "format 3"),
        (
            FILE.replace("feature\": 0", "weights\": [1, 2]"),
            4,
            "\"format\": 2",
        ),
        (
            OBLIQUE.replace("0.5, 0]", "0.5]"),
            3,
            "each of the 4 features",
        ),
        (OBLIQUE.replace("0.5, 0]", "0.5, NaN]"), 3, "finite"),
        (
            OBLIQUE.replace("0.5, 0]", "0.5, 0], \"feature\": 0"),
            3,
            "beside `weights`",
        ),
        (OBLIQUE.replace("actions", "controls"), 2, "no action 0"),
    ] {
        let message = Tree::from_json(&text).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {line},")), "{message}");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_depth_limit_is_usable_and_enforced() {
    let deep = Tree::from_json(&chain(MAX_DEPTH, |at| at % 2)).unwrap();
    assert_eq!(Tree::from_json(&deep.to_json()).unwrap().depth(), MAX_DEPTH);
    assert_eq!(deep.simplified().to_string().lines().count(), MAX_DEPTH);
    let error = Tree::from_json(&chain(100_000, |at| at % 2)).unwrap_err();
    assert!(error.to_string().contains("deeper than"));
}

#[test]
fn names_are_matched_in_any_order() {
    let mut spec = Spec {
        name: "hill".into(),
        features: names("Velocity extra position"),
        low: vec![],
        high: vec![],
        actions: names("right none left"),
        controls: Vec::new(),
        max_steps: 1,
        reward_threshold: None,
    };
    let tree = Tree::from_json(FILE).unwrap();
    let matched = tree.for_spec(&spec).unwrap();
    assert_eq!(matched.act(&[-1.0, 9.0, 0.0]), Action(2));
    assert_eq!(matched.act(&[1.0, 9.0, 0.0]), Action(0));
    spec.actions.pop();
    let error = tree.for_spec(&spec).unwrap_err();
    assert!(matches!(error, TreeError::UnknownName { name, .. } if name == "left"));
}

#[test]
fn simplifying_changes_no_decision() {
    let tenth = f64::from(0.1f32);
    let thresholds = [-1e300, -0.0, 0.0, 0.1, tenth, tenth + 1e-12, 1.0, 1e300];
    let mut probes = vec![f32::NAN];
    for cut in thresholds.map(|threshold| threshold as f32) {
        probes.extend([cut.next_down(), cut, cut.next_up()]);
    }
    let mut rng = Pcg64::seed_from_u64(1);
    for _ in 0..300 {
        let tree = complete(6, &mut rng, |rng| thresholds[rng.random_range(0..8)]);
        let small = tree.simplified();
        assert!(small.leaves() < tree.leaves());
        for &x in &probes {
            for &y in &probes {
                assert_eq!(small.act(&[x, y]), tree.act(&[x, y]), "{tree}\n{small}");
            }
        }
    }
}

#[test]
fn neighbouring_ranges_with_one_action_merge() {
    let tree = Tree::from_json(&chain(5, |_| 0)).unwrap();
    assert_eq!(tree.simplified().to_string(), "if x <= 4: a\nelse: b");
}

#[test]
fn short_thresholds_separate_their_neighbours() {
    assert_eq!(short_threshold(-0.3, 0.01), 0.0);
    assert_eq!(short_threshold(0.1234, 0.1391), 0.13);
    let mut rng = Pcg64::seed_from_u64(2);
    for _ in 0..1000 {
        let below = rng.random_range(-9.0..9.0f32).powi(9);
        let threshold = short_threshold(below, below.next_up());
        assert_eq!(largest_f32_at_most(threshold), below);
    }
}

#[test]
fn an_oblique_test_keeps_its_order_of_addition_in_any_environment_and_file() {
    let tree = Tree::from_json(OBLIQUE).unwrap();
    assert_eq!(
        tree.to_string(),
        "if a + b - c <= 0.5: no\nelif -2 b + 0.5 c <= 1e-9: yes\nelse: no"
    );
    // In this order the 1 is absorbed, and the sum is 0. From the other end it is 1. `d` is not read.
    assert_eq!(tree.act(&[1.0, 1e20, 1e20, f32::NAN]), Action(0));
    assert_eq!(tree.act(&[1.0, 1.0, 1.0, f32::NAN]), Action(1));

    let spec = Spec {
        name: "mirror".into(),
        features: names("c e d b a"),
        low: vec![],
        high: vec![],
        actions: names("no yes"),
        controls: Vec::new(),
        max_steps: 1,
        reward_threshold: None,
    };
    let mirrored = tree.for_spec(&spec).unwrap();
    assert_eq!(mirrored.act(&[1e20, 0.0, 0.0, 1e20, 1.0]), Action(0));
    assert_eq!(mirrored.act(&[1.0, 0.0, 0.0, 1.0, 1.0]), Action(1));
    let saved = Tree::from_json(&mirrored.to_json()).unwrap();
    assert_eq!(saved.for_spec(&spec).unwrap(), mirrored);
}

#[test]
fn a_tree_is_written_in_the_oldest_format_that_can_say_it() {
    let plain = OBLIQUE
        .replace("[1, 1, -1, 0]", "[0, 0, 0, 1]")
        .replace("[0, -2, 0.5, 0]", "[0, 0, 0, 0]");
    let plain = Tree::from_json(&plain).unwrap();
    assert_eq!(plain.to_string(), "if d <= 0.5: no\nelse: yes");
    assert!(plain.to_json().starts_with("{\"format\": 1"));
}

#[test]
fn simplifying_oblique_tests_changes_no_decision() {
    let rng = &mut Pcg64::seed_from_u64(3);
    let sums = [[1.0, 1.0], [0.5, -1.0], [1.0, 1.0]].map(|weights| Sum::of_weights(&weights));
    let step = |rng: &mut Pcg64| f64::from(rng.random_range(-4..=4)) / 2.0;
    let mut nodes = complete(7, rng, step).nodes().to_vec();
    for node in &mut nodes {
        if let Node::Split { feature, .. } = node {
            *feature = rng.random_range(0..5);
        }
    }
    let tree = Tree::oblique(names("x y"), names("a b"), &sums, &nodes).unwrap();
    let simple = tree.simplified();
    assert!(tree.sums().len() == 2 && simple.leaves() < tree.leaves() / 2);
    let rows: Vec<f32> = (0..4000)
        .map(|_| (step(rng) + step(rng) / 2.0) as f32)
        .collect();
    let mut actions = vec![Action(0); rows.len() / 2];
    simple.act_all(&rows, &mut actions);
    assert!(rows.chunks(2).map(|row| tree.act(row)).eq(actions));
}
