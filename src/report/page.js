// A browser may restore a menu after this has run, so the figures follow again whenever the page is shown.
const follow = () => document.querySelectorAll('figure select').forEach(menu =>
  menu.closest('figure').querySelectorAll('.view').forEach((view, at) => view.hidden = at != menu.selectedIndex));
addEventListener('change', follow, true);
addEventListener('pageshow', () => { follow(); setTimeout(follow); });

const save = (address, name) => Object.assign(document.createElement('a'), { href: address, download: name }).click();
document.querySelectorAll('.save button').forEach(button => button.onclick = () => {
  const view = button.closest('figure').querySelector('.view:not([hidden])');
  const svg = 'data:image/svg+xml,' + encodeURIComponent(new XMLSerializer().serializeToString(view.querySelector('svg')));
  if (button.textContent == 'SVG') return save(svg, view.dataset.name + '.svg');
  const image = new Image();
  image.onload = () => {
    const canvas = Object.assign(document.createElement('canvas'), { width: 2 * image.width, height: 2 * image.height });
    canvas.getContext('2d').drawImage(image, 0, 0, canvas.width, canvas.height);
    save(canvas.toDataURL(), view.dataset.name + '.png');
  };
  image.setAttribute('src', svg);
});
