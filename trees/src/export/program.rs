//! A tree as a function of early returns, in C, Rust and Python.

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
    /// Returns an action, from inside a block or not.
    result: fn(usize, bool) -> String,
    comment: &'static str,
}

pub fn c(tree: &Tree) -> String {
    let dialect = Dialect {
        feature: |feature| format!("(double)observation[{feature}]"),
        product: |feature, weight| format!("product({weight:?}, {feature})"),
        open: |test| format!("if ({test}) {{"),
        open_unless: |test| format!("if (!({test})) {{"),
        close: Some("}"),
        result: |action, _| format!("return {action};"),
        comment: "//",
    };
    let quote = |name: &str| {
        let byte = |byte: u8| match byte {
            b'"' | b'\\' | b'?' | ..b' ' | 127.. => format!("\\{byte:03o}"),
            _ => char::from(byte).to_string(),
        };
        format!("\"{}\"", name.bytes().map(byte).collect::<String>())
    };
    let product = match tree.sums() {
        [] => "",
        _ => {
            "// `volatile` keeps the compiler from fusing the product with a sum, which would round otherwise.\n\
              static double product(double weight, double feature) {\n    \
              volatile double rounded = weight * feature;\n    return rounded;\n}\n\n"
        }
    };
    let ended = |names| list(names, quote, Some("0"));
    format!(
        "// A decision tree, exported by soundwood.\n\n\
         // The names of an observation's entries and of the actions. Each list ends with a null pointer.\n\
         const char *const FEATURES[] = {{{}}};\n\
         const char *const ACTIONS[] = {{{}}};\n\n\
         {product}// Returns an index into ACTIONS.\n\
         int act(const float *observation) {{\n{}{}}}\n",
        ended(tree.features()),
        ended(tree.actions()),
        if tree.leaves() == 1 {
            "    (void)observation;\n"
        } else {
            ""
        },
        body(tree, &dialect)
    )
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
        comment: "//",
    };
    let quoted = |names| list(names, |name| format!("{name:?}"), None);
    let (features, actions) = (tree.features(), tree.actions());
    format!(
        "// A decision tree, exported by soundwood.\n\n\
         pub const FEATURES: [&str; {width}] = [{}];\n\
         pub const ACTIONS: [&str; {}] = [{}];\n\n\
         /// Returns an index into `ACTIONS`.\n\
         pub fn act({}observation: &[f32; {width}]) -> usize {{\n{}}}\n",
        quoted(features),
        actions.len(),
        quoted(actions),
        if tree.leaves() == 1 { "_" } else { "" },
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
        comment: " #",
    };
    // A JSON string is a Python string with the same meaning.
    let quoted = |names| list(names, |name| serde_json::json!(name).to_string(), None);
    format!(
        "\"\"\"A decision tree, exported by soundwood.\"\"\"\n\n\
         from array import array\n\
         from collections.abc import Iterable\n\n\
         FEATURES = [{}]\n\
         ACTIONS = [{}]\n\n\n\
         def act(observation: Iterable[float]) -> int:\n    \
         \"\"\"Returns an index into ACTIONS.\"\"\"\n    \
         x = array(\"f\", observation)  # The tree was verified on float32 observations.\n{}",
        quoted(tree.features()),
        quoted(tree.actions()),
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
                    let code = (dialect.result)(action.index(), nesting > 1);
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
