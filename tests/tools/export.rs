use crate::export::{check, trees};
use crate::support::Lab;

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
