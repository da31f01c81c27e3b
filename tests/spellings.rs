//! Tables and command lines as people save and type them, and what is said about natural slips.

use crate::support::{Lab, WALK, csv_rows, list, timeless};

const TABLE: &str =
    "door,floor,actions\nouverte,0,café\nouverte,1200,\nfermée,0,\nfermée,1200,café wait\n";

#[test]
fn a_table_as_spreadsheets_save_it_is_the_same_policy() {
    let lab = Lab::new();
    let formulas = |text: &str| {
        lab.write("lift.csv", text);
        let done = lab.run("export lift.csv --to dnf");
        assert_eq!(done.status, 0, "{text:?}: {}", done.err);
        done.out
    };
    let clean = formulas(TABLE);
    assert!(clean.contains("floor : {0, 1200}"), "{clean}");
    let large = formulas(&TABLE.replace("1200", "+9007199254740993"));
    assert!(large.contains("{0, 9007199254740993}"), "{large}");
    for saved in [
        format!(
            "\u{feff}sep=;\r\n{}",
            TABLE.replace(',', ";").replace('\n', "\r\n")
        ),
        format!("\"The lift, second try\",,\n,,\n{TABLE}"),
        TABLE.replace(',', "\t").replace('\n', "\t\t\r"),
        TABLE.replace("1200", "1.2E+03").replace(",0,", ", 0.000 ,"),
        TABLE.replace("1200", "+01200"),
        TABLE.replacen('é', "e\u{301}", 2),
    ] {
        assert_eq!(formulas(&saved), clean, "{saved:?}");
    }
    let claim = "policy = 'lift.csv'\n[[property]]\nltl = 'G (wait -> \"cafe\u{301}\")'";
    lab.write("lift.toml", claim);
    assert_eq!(lab.run("verify lift.toml").status, 0);
}

#[test]
fn a_table_that_can_be_read_in_two_ways_is_refused_at_its_line() {
    let lab = Lab::new();
    let semicolons = TABLE.replace(',', ";");
    for (saved, parts) in [
        (TABLE.replace("1200", "\"1,200\""), ["line 3", "two ways"]),
        (
            format!("Sorted\nbloquée,0,wait\n{TABLE}"),
            ["line 2", "above the header"],
        ),
        (semicolons.replace("1200", "1.000"), ["line 3", "two ways"]),
        (semicolons.replace(";0;", ";0,0;"), ["line 2", "two ways"]),
        (
            TABLE.replace("café wait", "Café"),
            ["line 5", "letter case"],
        ),
        (
            TABLE.replace("wait", "door"),
            ["`door`", "both a variable and an action"],
        ),
        (
            TABLE.replace("wait", "FALSE").replace("fermée", "false"),
            ["`FALSE`", "both an action and a value"],
        ),
        (
            TABLE.replace("fermée,0", "\n,0").replace('\n', "\r\n"),
            ["line 5", "`door` has no value"],
        ),
    ] {
        lab.write("lift.csv", saved);
        lab.refuses("export lift.csv --to dnf", &parts);
    }
}

#[test]
fn options_take_other_spellings() {
    let lab = Lab::new();
    let same = |typed: &str, clean: &str| {
        assert_eq!(timeless(lab.result(typed)), timeless(lab.result(clean)));
    };
    same(
        "eval walk.toml --episodes 1e2 --seed 1_000 --set System.Max_Steps=5.0 --set train.double_q=False",
        "eval walk.toml --episodes 100 --seed 1000 --set system.max_steps=5",
    );
    same(
        "simulate van-der-pol --steps 2 --from 'x = −0.5 and y = 1E0;'",
        "simulate van-der-pol --steps 2 --from x=-0.5,y=1",
    );
    let cells = lab.result("sweep walk.toml --seeds 1-3")["cells"].clone();
    let seeds: Vec<_> = list(&cells).iter().map(|cell| &cell["seed"]).collect();
    assert_eq!(seeds, [1, 2, 3]);
}

#[test]
fn a_natural_slip_is_told_its_mend() {
    let lab = Lab::new();
    for (old, new, mend) in [
        ("within", "horizon", "did you mean `within`"),
        ("within = 20", "within = 'forever'", "leave it out"),
        ("x + u", "np.sin(x)", "no prefix"),
        ("x + u", "log(x)", "write `ln(x)`"),
        ("abs(x) <= 1.05", "x in [0, 1]", "a <= x <= b"),
        ("[-1, 1]", "['-Pi', 'pi']", "did you mean `pi`"),
        ("[-1, 1]", "[.5, 1]", "digit on each side"),
        ("\"bounded\"", "“bounded”", "straight quotes"),
        ("within = 20", "within =\u{a0}20", "no-break space"),
        (
            "actions = [",
            "actions = ['left', ",
            "each action is a table",
        ),
    ] {
        lab.write("slip.toml", WALK.replace(old, new));
        lab.refuses("verify slip.toml", &["slip.toml:", mend]);
    }
    lab.refuses("verify walk.tree.json", &["as `--policy`"]);
    lab.refuses("run model.zip", &["as `--teacher`"]);
    lab.refuses("run tank.toml --set train.net_arch=64,64", &["a list"]);
    lab.write(
        "cut.json",
        &include_str!("data/dtcontrol/mountain-car.json")[..300],
    );
    lab.refuses("export cut.json --to c", &["truncated"]);
    lab.result("sweep walk.toml --out grid");
    lab.refuses("run --resume grid", &["it is a sweep's"]);
}

#[test]
fn paths_may_have_spaces_and_accents_and_stay_one_word_in_advice() {
    let lab = Lab::new();
    let advice = lab.run("new 'été 模型/$(my) tank.toml'").out;
    let command = shlex::split(advice.split('`').nth(1).unwrap()).unwrap();
    assert_eq!(command, ["soundwood", "run", "été 模型/$(my) tank.toml"]);

    lab.write("模型.toml", WALK);
    lab.result("run 模型.toml");
    assert!(lab.path("results/runs/unnamed-1/result.json").exists());
    lab.result("run 模型.toml --out 'été 模型/a b'");
    let rows = csv_rows(&lab.run("simulate 'été 模型/a b' --steps 3").out);
    assert_eq!(rows.len(), 4);
}
