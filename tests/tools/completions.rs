//! Completions, in a real shell.

use crate::support::Lab;

#[test]
#[ignore = "needs bash"]
fn bash_completes_a_command() {
    let lab = Lab::new();
    lab.write("completions", lab.run("completions bash").out);
    let script = "source ./completions; COMP_WORDS=(soundwood veri); COMP_CWORD=1; \
        _soundwood soundwood veri soundwood; echo $COMPREPLY";
    assert_eq!(lab.tool("bash", &format!("-c '{script}'")), "verify\n");
}
