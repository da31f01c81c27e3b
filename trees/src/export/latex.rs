//! A tree as a TikZ picture, which needs no package but `tikz`.

use crate::print::exact;
use crate::{Node, Tree};

/// In ems: a generous width of one character, what a node takes beside its text, and the height of a level.
const LETTER: f64 = 0.5;
const PADDING: f64 = 2.5;
const LEVEL: f64 = 3.5;

/// From α to ω. Omicron has no command of its own.
const GREEK: &str = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho varsigma sigma \
    tau upsilon varphi chi psi omega";

/// `text`, as LaTeX that any engine sets with its default fonts. A character that they lack is written as its code point.
pub fn latex_text(text: &str) -> String {
    let escaped = |c: char| match c {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{c}"),
        '~' | '^' => format!("\\{c}{{}}"),
        '\\' => "\\textbackslash{}".to_owned(),
        '<' | '>' | '|' => format!("\\ensuremath{{{c}}}"),
        // Braces keep these from a preceding `\\`, and from ligatures.
        '[' | ']' | '*' | '`' => format!("{{{c}}}"),
        'α'..='ω' => format!(
            "\\ensuremath{{\\{}}}",
            GREEK
                .split(' ')
                .nth(c as usize - 'α' as usize)
                .unwrap_or_default()
        ),
        _ if c.is_control() => " ".to_owned(),
        ' '..='~' | 'À'..='Ï' | 'Ñ'..='Ý' | 'ß'..='ï' | 'ñ'..='ý' | '°' => c.to_string(),
        _ => format!("U+{:04X}", c as u32),
    };
    text.chars().map(escaped).collect()
}

fn number(value: f64) -> String {
    let digits = exact(value);
    match digits.split_once('e') {
        Some((mantissa, exponent)) => format!("{mantissa} \\cdot 10^{{{exponent}}}"),
        None => digits,
    }
}

pub fn picture(tree: &Tree) -> String {
    let nodes = tree.nodes();
    let name = |feature: usize| format!("\\mbox{{{}}}", latex_text(&tree.features()[feature]));
    let term = |feature, weight| match weight {
        1.0 => name(feature),
        _ => format!("{}\\,{}", number(weight), name(feature)),
    };
    let width = |plain: &str| PADDING + LETTER * plain.chars().count() as f64;
    // Each node's text, and the width of its subtree. Children come after their parent.
    let (mut labels, mut widths) = (vec![String::new(); nodes.len()], vec![0.0; nodes.len()]);
    for (at, node) in nodes.iter().enumerate().rev() {
        (labels[at], widths[at]) = match *node {
            Node::Leaf(action) => {
                let action = &tree.actions()[action.index()];
                (latex_text(action), width(action))
            }
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => {
                let tested = tree
                    .sum(feature)
                    .map_or_else(|| name(feature), |sum| sum.written(term));
                let own = width(&format!("{} <= {}", tree.label(feature), exact(threshold)));
                (
                    format!("${tested} \\le {}$", number(threshold)),
                    own.max(widths[le] + widths[gt]),
                )
            }
        };
    }
    let mut text = "% Needs \\usepackage{tikz}.\n\\begin{tikzpicture}[x=1em, y=-1em, test/.style={draw},\n    \
                    leaf/.style={draw, rounded corners, fill=black!10}, answer/.style={font=\\scriptsize, fill=white, inner sep=1pt}]\n"
        .to_owned();
    let (mut places, mut edges) = (vec![(0.0, 0.0); nodes.len()], String::new());
    for (at, node) in nodes.iter().enumerate() {
        let ((x, y), mut style) = (places[at], "leaf");
        if let Node::Split { le, gt, .. } = *node {
            (places[le], places[gt], style) = (
                (x - widths[gt] / 2.0, y + LEVEL),
                (x + widths[le] / 2.0, y + LEVEL),
                "test",
            );
            for (child, answer) in [(le, "yes"), (gt, "no")] {
                edges += &format!(
                    "  \\draw[->] (n{at}.south) -- node[answer] {{{answer}}} (n{child}.north);\n"
                );
            }
        }
        text += &format!(
            "  \\node[{style}] (n{at}) at ({x:.2}, {y}) {{\\strut {}}};\n",
            labels[at]
        );
    }
    text + &edges + "\\end{tikzpicture}\n"
}
