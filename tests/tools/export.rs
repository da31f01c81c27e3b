use crate::export::{check, trees};
use crate::support::Lab;
use crate::sweeps::sweep;

#[test]
#[ignore = "needs python3"]
fn exported_python_decides_as_the_tree_does() {
    check("python", "tree.py", |lab| {
        // The inputs are moved off their floats, as doubles from a simulator would be.
        lab.write(
            "main.py",
            "import struct, tree\n\
             rows = struct.iter_unpack('3f', open('inputs', 'rb').read())\n\
             actions = [tree.act([x * (1 + 1e-9) for x in row]) for row in rows]\n\
             print(*tree.FEATURES, ''.join(map(str, actions)), sep='\\0', end='')\n",
        );
        lab.tool("python3", "-X utf8 -W error main.py")
    });
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_draws_every_node_with_its_name_as_text() {
    let (lab, tree) = (Lab::new(), &trees()[0]);
    lab.write("odd.json", tree.to_json());
    lab.write("tree.dot", lab.run("export odd.json --to dot").out);
    let svg = lab.tool("dot", "-Tsvg tree.dot");
    assert_eq!(svg.matches("class=\"node\"").count(), tree.nodes().len());
    assert!(svg.contains("a &quot;b&quot; \\ &lt;=") && svg.contains("&lt;script&gt;"));
}

#[test]
#[ignore = "needs LaTeX and a font"]
fn a_sweeps_table_a_tree_and_a_figure_compile_together() {
    let lab = Lab::new();
    lab.result(&sweep("--vary 'train.net_arch=[16],[8,8]' --out grid"));
    let mut body = "\\input{grid/summary.tex}\n\n".to_owned();
    for tree in trees().iter().filter(|tree| tree.leaves() < 100) {
        lab.write("tree.json", tree.to_json());
        body += &lab.run("export tree.json --to latex").out;
    }
    assert!(body.matches("\\begin{tikzpicture}").count() >= 2);
    lab.result("report grid --figures pdf,png");
    for format in ["pdf", "png"] {
        let figure = format!("grid/figures/return-by-depth-train.net_arch-16.{format}");
        lab.write(&format!("figure.{format}"), lab.bytes(&figure));
        body += &format!("\n\n\\includegraphics{{figure.{format}}}");
    }
    let preamble = "\\documentclass{article}\\usepackage{booktabs,graphicx,tikz}";
    lab.write(
        "paper.tex",
        format!("{preamble}\n\\begin{{document}}\n{body}\\end{{document}}\n"),
    );
    lab.tool(
        "pdflatex",
        "-interaction=nonstopmode -halt-on-error paper.tex",
    );
    assert!(lab.bytes("paper.pdf").starts_with(b"%PDF"));
    // TeX's points are 72.27 to the inch, so this is the 3.4 inches of a column.
    let log = lab.text("paper.log").replace('\n', "");
    assert_eq!(
        log.matches("Requested size: 245.").count() + log.matches("Requested size: 246.").count(),
        2,
        "{log}"
    );
}
