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

/// The rectangles of the layer with this colour, each as its left, top, right and bottom.
fn rectangles(svg: &str, colour: &str) -> Vec<[f64; 4]> {
    let layer = svg
        .split(&format!("<path fill=\"{colour}\""))
        .nth(1)
        .expect("the layer is drawn");
    let path = layer.split('"').nth(3).unwrap();
    let rectangle = |text: &str| {
        let numbers: Vec<f64> = text
            .split(['M', ' ', 'h', 'v'])
            .filter_map(|word| word.parse().ok())
            .collect();
        [
            numbers[0],
            numbers[1],
            numbers[0] + numbers[2],
            numbers[1] + numbers[3],
        ]
    };
    path.split_terminator('z').map(rectangle).collect()
}

/// Pairs of coordinates, in text that has no other numbers.
fn points(text: &str) -> Vec<[f64; 2]> {
    let numbers: Vec<f64> = text
        .split(['M', 'L', ' ', ','])
        .filter_map(|word| word.parse().ok())
        .collect();
    numbers.chunks(2).map(|pair| [pair[0], pair[1]]).collect()
}

fn distance([x, y]: [f64; 2], rectangles: &[[f64; 4]]) -> f64 {
    let to = |&[left, top, right, bottom]: &[f64; 4]| {
        (x - x.clamp(left, right)).hypot(y - y.clamp(top, bottom))
    };
    rectangles.iter().map(to).fold(f64::INFINITY, f64::min)
}

#[test]
fn a_set_that_clears_a_disc_by_two_percent_of_the_plot_is_drawn_clear_and_holds_the_sample_runs() {
    // The runs circle at a radius of 1 or more, in a plot that is about 2.6 wide.
    let text = "[system]\nstate = ['x', 'y']\nflow = { x = '-y', y = 'x' }\nperiod = 0.5\nreset = { x = [1, 1.2], y = [-0.1, 0.1] }\n\
                [[property]]\nname = 'clear'\nalways = 'x^2 + y^2 >= 0.95^2'\nat_end = 'x >= 0.85 and y <= 0'\nwithin = 12";
    let lab = Lab::new();
    lab.write("disc.toml", text);
    lab.result("verify disc.toml --out disc");
    let svg = lab.text("disc/figures/clear-x-y.svg");
    let reach = rectangles(&svg, "#1F85D0");
    let disc = svg
        .split("<path fill=\"#D54020\"")
        .nth(1)
        .unwrap()
        .split(" d=\"")
        .nth(1)
        .unwrap();
    let edge = points(disc.split('z').next().unwrap());
    assert!(edge.len() > 20 && edge.iter().all(|&point| distance(point, &reach) > 2.0));
    let runs = svg
        .lines()
        .filter(|line| line.contains("opacity=\"0.7\" stroke=\"#22262B\""));
    let runs: Vec<_> = runs
        .map(|line| points(line.split("points=\"").nth(1).unwrap()))
        .filter(|run| run.len() > 2)
        .collect();
    // Lines are drawn between whole pixels.
    assert!(
        runs.len() == 4
            && runs
                .concat()
                .into_iter()
                .all(|point| distance(point, &reach) <= 1.5)
    );
    assert!(!rectangles(&svg, "#08306B").is_empty());
    let over_time = lab.text("disc/figures/clear-period-x.svg");
    assert!(
        over_time.contains("needed for the goal at the end")
            && !lab.path("disc/figures/clear-starts.svg").exists()
    );
}

#[test]
fn an_affine_flow_is_drawn_clear_of_an_obstacle_that_a_box_for_the_whole_period_would_touch() {
    // The runs go along the diagonal, and the obstacle lies just beyond the corner of the first period's box.
    let text = "[system]\nstate = ['x', 'y']\nflow = { x = '1', y = '1 - 0.01 * y' }\nperiod = 1\nreset = { x = [0, 0.05], y = [0, 0.05] }\n\
                [[property]]\nname = 'clear'\nalways = 'x <= 1.051 or y >= 0.5'\nwithin = 2";
    let lab = Lab::new();
    lab.write("slant.toml", text);
    lab.result("verify slant.toml --out slant");
    let reach = rectangles(&lab.text("slant/figures/clear-x-y.svg"), "#1F85D0");
    // The plot is 840 by 560 pixels from (190, 24), and spans about 0 to 2 each way. This is near x = 0.95, y = 0.2.
    assert!(!reach.is_empty() && distance([580.0, 510.0], &reach) > 100.0);
}

#[test]
fn a_page_says_which_tree_it_shows_and_where_a_counterexample_ends() {
    let lab = Lab::new();
    lab.run("verify walk.toml --set 'property.0.always=x < 0.5 and k < 99' --out run");
    let page = lab.text("run/report.html");
    let top = &page[..page.find("<svg").unwrap()];
    for words in [
        "the tree that was given",
        "in its part on <code>x</code>",
        "it is then at x = ",
        "soundwood check .",
    ] {
        assert!(top.contains(words), "{words}: {top}");
    }
}
