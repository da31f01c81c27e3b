//! A tree as a function of early returns, in C, Rust and Python.

use soundwood_envs::{Affine, Control};

use crate::laws::formula;
use crate::{Node, Tree};

/// Below this many open blocks the `le` side is the nested one. Beyond it the smaller side is, which adds at most
/// log2(leaves) more: within Python's limit of 100 and C's of 127.
const PLAIN_NESTING: usize = 32;

/// How a language writes the function's body.
struct Dialect {
    /// A feature as a double, and its rounded product with a weight.
    feature: fn(usize) -> String,
    product: fn(&str, f64) -> String,
    /// The line that opens a block, and the line that opens it on the negated test.
    open: fn(&str) -> String,
    open_unless: fn(&str) -> String,
    close: Option<&'static str>,
    /// Returns a value, from inside a block or not.
    result: fn(&str, bool) -> String,
    /// The greater and the lesser of a number and a bound; and what gives the controls, from their formulas.
    clip: [&'static str; 2],
    controls: fn(Vec<String>) -> String,
    comment: &'static str,
}

pub fn c(tree: &Tree) -> String {
    let dialect = Dialect {
        feature: |feature| format!("(double)observation[{feature}]"),
        product: |feature, weight| format!("product({weight:?}, {feature})"),
        open: |test| format!("if ({test}) {{"),
        open_unless: |test| format!("if (!({test})) {{"),
        close: Some("}"),
        result: |value, _| match value.starts_with("controls") {
            true => format!("{value} return;"),
            false => format!("return {value};"),
        },
        clip: ["at_least", "at_most"],
        controls: |values| {
            Vec::from_iter(
                values
                    .iter()
                    .zip(0..)
                    .map(|(value, at)| format!("controls[{at}] = (float)({value});")),
            )
            .join(" ")
        },
        comment: "//",
    };
    let quote = |name: &str| {
        let byte = |byte: u8| match byte {
            b'"' | b'\\' | b'?' | ..b' ' | 127.. => format!("\\{byte:03o}"),
            _ => char::from(byte).to_string(),
        };
        format!("\"{}\"", name.bytes().map(byte).collect::<String>())
    };
    let body = body(tree, &dialect);
    let used = |name: &str, text: &'static str| if body.contains(name) { text } else { "" };
    let helpers = [
        used("at_least(", "static double at_least(double value, double bound) { return value < bound ? bound : value; }\n\n"),
        used("at_most(", "static double at_most(double value, double bound) { return value > bound ? bound : value; }\n\n"),
        used("product(",
            "// `volatile` keeps the compiler from fusing the product with a sum, which would round otherwise.\n\
              static double product(double weight, double feature) {\n    \
              volatile double rounded = weight * feature;\n    return rounded;\n}\n\n"),
    ].concat();
    let (kind, outputs) = outputs(tree);
    let head = match tree.controls() {
        [] => "// Returns an index into ACTIONS.\nint act(const float *observation)",
        _ => "// Sets each of CONTROLS.\nvoid act(const float *observation, float *controls)",
    };
    let ended = |names| list(names, quote, Some("0"));
    format!(
        "// A decision tree, exported by soundwood.\n\n\
         // The names of an observation's entries and of the {}. Each list ends with a null pointer.\n\
         const char *const FEATURES[] = {{{}}};\n\
         const char *const {kind}[] = {{{}}};\n\n\
         {helpers}{head} {{\n{}{body}}}\n",
        kind.to_lowercase(),
        ended(tree.features()),
        ended(&outputs),
        if tree.features_read().next().is_none() {
            "    (void)observation;\n"
        } else {
            ""
        },
    )
}

/// The name of the list of what `act` gives, and its entries.
fn outputs(tree: &Tree) -> (&'static str, Vec<String>) {
    match tree.controls() {
        [] => ("ACTIONS", tree.actions().to_vec()),
        controls => (
            "CONTROLS",
            controls
                .iter()
                .map(|control| control.name.clone())
                .collect(),
        ),
    }
}

pub fn rust(tree: &Tree) -> String {
    let dialect = Dialect {
        feature: |feature| format!("f64::from(observation[{feature}])"),
        product: |feature, weight| format!("{weight:?} * {feature}"),
        open: |test| format!("if {test} {{"),
        open_unless: |test| format!("if !({test}) {{"),
        close: Some("}"),
        result: |action, nested| match nested {
            true => format!("return {action};"),
            false => action.to_string(),
        },
        clip: ["f64::max", "f64::min"],
        controls: |values| format!("[{}].map(|control: f64| control as f32)", values.join(", ")),
        comment: "//",
    };
    let quoted = |names| list(names, |name| format!("{name:?}"), None);
    let (features, (kind, actions)) = (tree.features(), outputs(tree));
    let (summary, result) = match tree.controls().len() {
        0 => ("an index into", "usize".to_owned()),
        count => ("a value for each of", format!("[f32; {count}]")),
    };
    format!(
        "// A decision tree, exported by soundwood.\n\n\
         pub const FEATURES: [&str; {width}] = [{}];\n\
         pub const {kind}: [&str; {}] = [{}];\n\n\
         /// Returns {summary} `{kind}`.\n\
         pub fn act({}observation: &[f32; {width}]) -> {result} {{\n{}}}\n",
        quoted(features),
        actions.len(),
        quoted(&actions),
        if tree.features_read().next().is_none() {
            "_"
        } else {
            ""
        },
        body(tree, &dialect),
        width = features.len(),
    )
}

pub fn python(tree: &Tree) -> String {
    let dialect = Dialect {
        feature: |feature| format!("x[{feature}]"),
        product: |feature, weight| format!("{weight:?} * {feature}"),
        open: |test| format!("if {test}:"),
        open_unless: |test| format!("if not {test}:"),
        close: None,
        result: |action, _| format!("return {action}"),
        clip: ["max", "min"],
        controls: |values| format!("list(array(\"f\", [{}]))", values.join(", ")),
        comment: " #",
    };
    let (kind, outputs) = outputs(tree);
    let (summary, result) = match tree.controls() {
        [] => ("an index into", "int"),
        _ => ("a value for each of", "list[float]"),
    };
    // A JSON string is a Python string with the same meaning.
    let quoted = |names| list(names, |name| serde_json::json!(name).to_string(), None);
    format!(
        "\"\"\"A decision tree, exported by soundwood.\"\"\"\n\n\
         from array import array\n\
         from collections.abc import Iterable\n\n\
         FEATURES = [{}]\n\
         {kind} = [{}]\n\n\n\
         def act(observation: Iterable[float]) -> {result}:\n    \
         \"\"\"Returns {summary} {kind}.\"\"\"\n    \
         x = array(\"f\", observation)  # The tree was verified on float32 observations.\n{}",
        quoted(tree.features()),
        quoted(&outputs),
        body(tree, &dialect)
    )
}

fn list(names: &[String], quote: impl Fn(&str) -> String, end: Option<&str>) -> String {
    let items = names.iter().map(|name| quote(name));
    let items: Vec<_> = items.chain(end.map(String::from)).collect();
    items.join(", ")
}

fn body(tree: &Tree, dialect: &Dialect) -> String {
    let mut writer = Writer {
        tree,
        dialect,
        text: String::new(),
    };
    let is_free = |control: &Control| control.low.is_infinite() && control.high.is_infinite();
    if tree.controls().iter().any(is_free) {
        let note = "A control with no known range is not clipped. A run's folder has the ranges; a tree file has none.";
        writer.line(1, &format!("{} {note}", dialect.comment.trim()), "");
    }
    writer.subtree(0, tree.nodes().len(), 1);
    writer.text
}

struct Writer<'a> {
    tree: &'a Tree,
    dialect: &'a Dialect,
    text: String,
}

impl Writer<'_> {
    /// Writes the subtree whose nodes are `at..end`.
    fn subtree(&mut self, mut at: usize, mut end: usize, nesting: usize) {
        let (tree, dialect) = (self.tree, self.dialect);
        loop {
            match tree.nodes()[at] {
                Node::Leaf(action) => {
                    let held = |(affine, control)| self.held(affine, control);
                    let value = match tree.laws.get(action.index()) {
                        Some(law) => (dialect.controls)(
                            law.affine().iter().zip(tree.controls()).map(held).collect(),
                        ),
                        None => action.index().to_string(),
                    };
                    let code = (dialect.result)(&value, nesting > 1);
                    return self.line(nesting, &code, &tree.actions()[action.index()]);
                }
                Node::Split {
                    feature,
                    threshold,
                    le,
                    gt,
                } => {
                    let term = |at, weight| (dialect.product)(&(dialect.feature)(at), weight);
                    let left = (tree.sum(feature))
                        .map_or_else(|| (dialect.feature)(feature), |sum| sum.written(term));
                    let (test, name) = (format!("{left} <= {threshold:?}"), &tree.label(feature));
                    if nesting < PLAIN_NESTING || gt - le <= end - gt {
                        self.line(nesting, &(dialect.open)(&test), name);
                        self.subtree(le, gt, nesting + 1);
                        at = gt;
                    } else {
                        self.line(nesting, &(dialect.open_unless)(&test), name);
                        self.subtree(gt, end, nesting + 1);
                        (at, end) = (le, gt);
                    }
                    if let Some(close) = dialect.close {
                        self.line(nesting, close, "");
                    }
                }
            }
        }
    }

    /// A control's formula, clipped to its range.
    fn held(&self, affine: &Affine, control: &Control) -> String {
        let term = |at, weight| (self.dialect.product)(&(self.dialect.feature)(at), weight);
        let bounds = self
            .dialect
            .clip
            .into_iter()
            .zip([control.low, control.high]);
        let clip = |value, (name, bound): (&str, f64)| format!("{name}({value}, {bound:?})");
        bounds
            .filter(|bound| bound.1.is_finite())
            .fold(formula(affine, term, |number| format!("{number:?}")), clip)
    }

    /// Writes a line, with `name` as its comment if that is harmless in every language.
    fn line(&mut self, nesting: usize, code: &str, name: &str) {
        self.text += &"    ".repeat(nesting);
        self.text += code;
        let harmless = |c: char| c.is_alphanumeric() || "_+-. ".contains(c);
        if !name.is_empty() && name.chars().all(harmless) {
            self.text += &format!(" {} {name}", self.dialect.comment);
        }
        self.text.push('\n');
    }
}
