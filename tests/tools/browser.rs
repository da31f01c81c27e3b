use crate::reports::odd_report;
use crate::support::Lab;
use crate::sweeps::sweep;

/// Runs at the end of the report, and tells the page around it what it found.
const PROBE: &str = "<script>
const visible = menu => [...menu.closest('figure').querySelectorAll('.view')].findIndex(view => view.offsetHeight > 0);
const menus = [...document.querySelectorAll('select')];
const switched = menus.every(menu => {
  menu.selectedIndex = 1;
  menu.dispatchEvent(new Event('change'));
  return visible(menu) == 1;
});
// After Back, a browser restores a menu and sends no change.
const restored = menus.every(menu => {
  menu.selectedIndex = 0;
  dispatchEvent(new Event('pageshow'));
  return visible(menu) == 0;
});
const brightness = colour => Math.round(colour.match(/\\d+/)[0] / 255);
const report = () => parent.postMessage(JSON.stringify({
  overflow: document.documentElement.scrollWidth > innerWidth,
  switched: switched && restored && menus.length > 0,
  saved: saved.join(),
  scripts: document.scripts.length,
  ground: brightness(getComputedStyle(document.body).backgroundColor),
  label: brightness(getComputedStyle(document.querySelector('svg text')).fill),
}), '*');
const saved = [];
HTMLAnchorElement.prototype.click = function () {
  const kind = this.download.split('.').pop();
  if (kind == 'svg') return saved.push(kind, this.href.includes('%3Csvg'));
  // The picture has a white ground, even in the dark, and ink on it.
  const image = Object.assign(new Image(), { src: this.href });
  image.onload = () => {
    const canvas = new OffscreenCanvas(image.width, image.height).getContext('2d');
    canvas.drawImage(image, 0, 0);
    const parts = canvas.getImageData(0, 0, image.width, image.height).data;
    saved.push(kind, parts.slice(0, 4).every(part => part == 255) && parts.some(part => part < 80));
    report();
  };
};
document.querySelector('.save').querySelectorAll('button').forEach(button => button.click());
</script>";

#[test]
#[ignore = "needs Chromium"]
fn reports_work_in_a_browser_at_phone_width_in_light_and_dark() {
    let lab = Lab::new();
    odd_report(&lab);
    lab.result(&sweep("--vary distill.rounds=1,2 --out grid"));
    lab.write(
        "phone.html",
        "<script>onmessage = event => document.title = event.data</script><iframe src=probe.html width=360 height=700></iframe>",
    );
    // Chromium will not start as root with its sandbox on.
    let sandbox = if lab.tool("id", "-u").trim() == "0" {
        "--no-sandbox"
    } else {
        ""
    };
    let chromium = std::env::var("CHROMIUM").unwrap_or("chromium".to_owned());
    for (folder, light) in [("odd", 0), ("odd", 1), ("grid", 0)] {
        lab.write(
            "probe.html",
            lab.text(&format!("{folder}/report.html")) + PROBE,
        );
        let page = lab.tool(
            &chromium,
            &format!(
                "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync '--host-resolver-rules=MAP * ~NOTFOUND' {sandbox} \
                 --user-data-dir=profile --blink-settings=preferredColorScheme={light} --virtual-time-budget=5000 \
                 --dump-dom 'file://{}'",
                lab.path("phone.html").display()
            ),
        );
        let expected = format!(
            r#"{{"overflow":false,"switched":true,"saved":"svg,true,png,true","scripts":2,"ground":{light},"label":{}}}"#,
            1 - light
        );
        assert!(page.contains(&expected), "{folder}: {page}");
    }
}
