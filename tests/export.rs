//! Exported programs are compiled and run, and must decide as the tree does.

use soundwood_envs::{Action, Policy, Random};
use soundwood_trees::{MAX_DEPTH, Node, Sum, Tree, largest_f32_at_most};

use crate::support::Lab;

pub const ODD_NAMES: [&str; 3] = [
    "a \"b\" \\",
    "*/ ??/\n</svg><script>alert(1)</script>",
    "θ &amp; '''{}\u{202e}",
];

/// A bushy tree, a chain down each side to the limit of depth, a lone leaf, and oblique tests.
pub fn trees() -> Vec<Tree> {
    let mut random = Random::new(5);
    let mut tree = |splits: usize,
                    children: fn(usize) -> (usize, usize),
                    threshold: &dyn Fn(usize, f64) -> f64| {
        let mut nodes: Vec<Node> = (0..=2 * splits)
            .map(|at| Node::Leaf(Action::at(at % 3)))
            .collect();
        let mut pending = vec![0];
        while let Some(at) = pending.pop().filter(|_| splits > 0) {
            let (le, gt) = children(at);
            if le.max(gt) < nodes.len() {
                let threshold = threshold(at, random.uniform(-1.0, 1.0));
                nodes[at] = Node::Split {
                    feature: at % 3,
                    threshold,
                    le,
                    gt,
                };
                pending.extend(
                    [le, gt]
                        .into_iter()
                        .filter(|&child| splits < MAX_DEPTH || child % 2 == 0),
                );
            }
        }
        let names = ODD_NAMES.map(String::from).to_vec();
        Tree::new(names.clone(), names, &nodes).unwrap()
    };
    let varied = |at: usize, draw: f64| {
        [
            draw,
            f64::from(draw as f32),
            0.1,
            draw * 1e-40,
            draw * 1e300,
        ][at % 5]
    };
    vec![
        tree(127, |at| (2 * at + 1, 2 * at + 2), &varied),
        tree(MAX_DEPTH, |at| (at + 1, at + 2), &|at, _| {
            at as f64 / 1000.0 - 1.0
        }),
        tree(MAX_DEPTH, |at| (at + 2, at + 1), &|at, _| {
            1.0 - at as f64 / 1000.0
        }),
        tree(0, |at| (at, at), &varied),
        oblique(),
    ]
}

/// For [`TIES`], the first sum is 0 only if no product is fused with it, and the second only if it is added in order.
fn oblique() -> Tree {
    let sums = [[-0.1, 0.1, 0.0], [1.0, 1.0, -1.0], [0.3, -1e-3, 2.5]];
    let split = |feature, le, gt| Node::Split {
        feature,
        threshold: 0.0,
        le,
        gt,
    };
    let leaves = [0, 1, 2].map(|action| Node::Leaf(Action(action)));
    let nodes = [[split(3, 1, 2), split(4, 3, 4), split(5, 5, 4)], leaves].concat();
    let names = ODD_NAMES.map(String::from).to_vec();
    Tree::oblique(
        names.clone(),
        names,
        &sums.map(|weights| Sum::of_weights(&weights)),
        &nodes,
    )
    .unwrap()
}

const TIES: [[f32; 3]; 4] = [
    [3.0, 3.0, 9.0],
    [-3.0, -3.0, 9.0],
    [1.0, -1e20, -1e20],
    [0.7, 0.7, 0.0],
];

/// Random inputs, and for every split an input that leads to it with each float next to its threshold.
fn inputs(tree: &Tree) -> Vec<[f32; 3]> {
    let mut random = Random::new(6);
    let mut inputs: Vec<[f32; 3]> = (0..500)
        .map(|_| [(); 3].map(|()| random.uniform(-1.2, 1.2) as f32))
        .collect();
    inputs.extend([[f32::NAN; 3], [f32::INFINITY; 3], [f32::NEG_INFINITY; 3]]);
    inputs.extend(TIES);
    let mut pending = vec![(0, [0.0; 3])];
    while let Some((at, input)) = pending.pop() {
        if let Node::Split {
            feature,
            threshold,
            le,
            gt,
        } = tree.nodes()[at]
            && tree.sum(feature).is_none()
        {
            let with = |value| std::array::from_fn(|i| if i == feature { value } else { input[i] });
            let below = largest_f32_at_most(threshold);
            inputs.extend([below.next_down(), below, below.next_up()].map(with));
            pending.extend([
                (le, with(input[feature].min(below))),
                (gt, with(input[feature].max(below.next_up()))),
            ]);
        }
    }
    inputs
}

/// Exports each tree to `file`. `run` must then print the features' names, a NUL after each, and an action for each
/// input in the file `inputs`.
pub fn check(language: &str, file: &str, run: impl Fn(&Lab) -> String) {
    for tree in trees() {
        let (lab, inputs) = (Lab::new(), inputs(&tree));
        lab.write("odd.json", tree.to_json());
        lab.write(
            "inputs",
            inputs
                .iter()
                .flatten()
                .flat_map(|x| x.to_ne_bytes())
                .collect::<Vec<_>>(),
        );
        lab.write(
            file,
            lab.run(&format!("export odd.json --to {language}")).out,
        );
        let actions: String = inputs
            .iter()
            .map(|input| tree.act(input).0.to_string())
            .collect();
        assert_eq!(run(&lab), format!("{}\0{actions}", ODD_NAMES.join("\0")));
    }
}

#[test]
fn exported_c_decides_as_the_tree_does() {
    check("c", "tree.c", |lab| {
        lab.write(
            "main.c",
            r#"#include <stdio.h>
#include "tree.c"
int main(void) {
    float x[3];
    FILE *inputs = fopen("inputs", "rb");
    for (int i = 0; FEATURES[i]; i++) printf("%s%c", FEATURES[i], 0);
    while (fread(x, sizeof x, 1, inputs) == 1) printf("%d", act(x));
}
"#,
        );
        lab.tool(
            "cc",
            "-std=c99 -O2 -march=native -ffp-contract=fast -Wall -Wextra -Werror -pedantic main.c -o program",
        );
        lab.tool(lab.path("program"), "")
    });
}

#[test]
fn exported_rust_decides_as_the_tree_does() {
    check("rust", "tree.rs", |lab| {
        lab.write(
            "main.rs",
            r#"mod tree;
fn main() {
    assert_eq!(tree::FEATURES, tree::ACTIONS);
    tree::FEATURES.iter().for_each(|name| print!("{name}\0"));
    for row in std::fs::read("inputs").unwrap().chunks(12) {
        print!("{}", tree::act(&[0, 4, 8].map(|at| f32::from_ne_bytes([0, 1, 2, 3].map(|i| row[at + i])))));
    }
}
"#,
        );
        lab.tool("rustc", "--edition 2021 -D warnings main.rs -o program");
        lab.tool(lab.path("program"), "")
    });
}

#[test]
fn ltl_refuses_an_oblique_test_by_name() {
    let lab = Lab::empty();
    lab.write("tilted.json", oblique().to_json());
    lab.write(
        "claim.toml",
        "policy = 'tilted.json'\n[[property]]\nltl = 'G TRUE'\n",
    );
    lab.refuses(
        "verify claim.toml",
        &["tilted.json", "no oblique test", "-0.1 a"],
    );
    lab.refuses("export tilted.json --to dnf", &["no oblique test"]);
}
