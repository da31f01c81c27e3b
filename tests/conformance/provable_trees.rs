//! Cart-pole trees that another implementation proved for all time.

use super::quoted;
use crate::support::Lab;

fn assert_proved(tree: &str, property: &str) {
    let lab = Lab::new();
    lab.write(
        "claim.toml",
        format!("[env]\nname = 'cart-pole'\n[[property]]\n{property}"),
    );
    let done = lab.run(&format!(
        "verify claim.toml --timeout 300 --policy {}",
        quoted(&format!("provable-trees/{tree}.tree.json"))
    ));
    assert_eq!(done.status, 0, "{tree}: {}{}", done.out, done.err);
}

#[test]
#[ignore = "reads ../shared"]
fn cart_poles_limits_hold_forever() {
    for (tree, time) in [
        ("9-leaves", "continuous"),
        ("9-leaves", "stepped"),
        ("repaired-0", "stepped"),
        ("repaired-1", "stepped"),
    ] {
        let property =
            format!("always = 'abs(x) <= 2.4 and abs(theta) <= 12 * pi / 180'\ntime = '{time}'");
        assert_proved(&format!("cart-pole-{tree}"), &property);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_pole_swings_up_and_stays_up() {
    let starts = "initial = { theta = [3.0915, 3.1916], theta_dot = [-0.05, 0.05] }";
    assert_proved(
        "swing-up-16-leaves",
        &format!("{starts}\nalways = 'abs(theta) <= 0.12'\nafter = 120"),
    );
}
