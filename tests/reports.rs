//! Reports as text. `tools::browser` looks at them in a browser.

use soundwood::report::{Choices, of_run};
use soundwood::{Control, Experiment, Out, Source};
use soundwood_envs::Random;
use soundwood_verifier::{Picture, Reached};

use crate::export::ODD_NAMES;
use crate::support::{Lab, QUICK};

/// Writes `odd/report.html`, for a run whose names try to be markup.
pub fn odd_report(lab: &Lab) {
    let name = serde_json::json!(ODD_NAMES[1]);
    let tank = lab
        .text("tank.toml")
        .replace("\"pump\"", &name.to_string())
        .replace("\"fills\"", &name.to_string());
    let tank = tank
        .replace("[\"level\"]\n", "[\"level\", \"age\"]\n")
        .replace("reset = {", "reset = { age = [0, 1],");
    lab.write(
        "odd.toml",
        format!(
            "name = {name}\n{}",
            tank.replace("flow = {", "flow = { age = 1,")
        ),
    );
    lab.result(&format!(
        "run odd.toml {QUICK} --set train.verify_every=1200 --out odd"
    ));
}

#[test]
fn a_report_stands_alone_keeps_names_as_text_and_is_drawn_again_alike() {
    let lab = Lab::new();
    odd_report(&lab);
    let page = lab.text("odd/report.html");
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script>alert"));
    assert!(!page.contains("src=") && !page.contains("href=\"http") && !page.contains("url("));
    assert!(page.find("class=\"verdict").unwrap() < page.find("<svg").unwrap());
    for figure in [
        "tree",
        "regions-level-age",
        "in-band-level-age",
        "in-band-period-level",
        "in-band-starts",
        "learning",
    ] {
        assert!(
            page.contains(&lab.text(&format!("odd/figures/{figure}.svg"))),
            "{figure}"
        );
    }
    std::fs::remove_file(lab.path("odd/report.html")).unwrap();
    lab.result("report odd");
    assert_eq!(lab.text("odd/report.html"), page);
    lab.result("report odd --axes age,level");
    assert!(lab.path("odd/figures/in-band-age-level.svg").exists());
}

#[test]
fn a_million_scattered_boxes_give_a_report_under_two_megabytes() {
    let text = "[system]\nstate = ['x', 'y', 'z']\nnext = { x = 'y', y = 'z', z = 'x' }\n\
                reset = { x = [0, 1], y = [0, 1], z = [0, 1] }\n[[property]]\nalways = 'x <= 2'\nwithin = 100";
    let experiment = Experiment::read(Source::text("dust", text)).unwrap();
    let mut run = soundwood::verify(&experiment, Out::Nowhere, &Control::default()).unwrap();
    let mut random = Random::new(0);
    let mut speck = |at: u64| Reached {
        from: at % 100,
        to: at % 100,
        state: (0..3)
            .map(|_| [(random.uniform(0.0, 100.0).round()) / 100.0; 2])
            .collect(),
    };
    run.pictures = vec![Picture::default()];
    run.pictures[0].reach = (0..1_000_000).map(&mut speck).collect();
    let page = of_run(&run, &Choices::default()).unwrap();
    assert!(page.len() < 2_000_000 && page.contains("<path fill=\"#1F85D0\""));
}
