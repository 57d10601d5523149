const byId = (id) => document.getElementById(id);
const panes = [...document.querySelectorAll(".pane svg")];
const [width, height] = view.size;
let centre = [width / 2, height / 2], zoom = 1, levels = null, clicks = [];

function added(parent, tag, attributes) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

const image = added(panes[0], "image", { width, height });
const outlines = panes.map((pane) =>
  plots.map((plot, number) => added(pane, "path", { d: plot.path, "data-plot": number })));
const current = () => view.maps[byId("date").selectedIndex];
const short = (value) => String(Number(value.toPrecision(3)));
const valueOf = (level, [low, high]) => low + ((level - 1) / 254) * (high - low);

function colourOf(value, [low, high], map) {
  const step = Math.round(255 * Math.min(1, Math.max(0, (value - low) / (high - low || 1))));
  return map.colours.substr(6 * step, 6);
}

function showKey(id, title, ends, map) {
  const ramp = document.createElement("span");
  const stops = [0, 1, 2, 3, 4, 5, 6].map((step) => "#" + colourOf(step, [0, 6], map));
  ramp.className = "scale";
  ramp.style.background = `linear-gradient(to right, ${stops})`;
  byId(id).replaceChildren(`${title}: ${short(ends[0])}`, ramp, short(ends[1]));
}

async function showMap() {
  const map = current();
  levels = null;
  byId("map-key").replaceChildren();
  if (!map.levels) return image.setAttribute("href", map.picture);
  const stored = new Image();
  await new Promise((onload) => Object.assign(stored, { onload, src: map.levels }));
  if (map !== current()) return;
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const pen = canvas.getContext("2d");
  pen.drawImage(stored, 0, 0);
  const pixels = pen.getImageData(0, 0, width, height);
  const ends = byId("shared").checked && plots.length && view.maps.length > 1 ? map.shared : map.own;
  const table = Array.from({ length: 256 }, (_, level) => level
    ? [...colourOf(valueOf(level, map.range), ends, map).match(/../g).map((h) => parseInt(h, 16)), 255]
    : [0, 0, 0, 0]);
  levels = pixels.data.filter((_, index) => index % 4 === 0);
  levels.forEach((level, index) => pixels.data.set(table[level], 4 * index));
  pen.putImageData(pixels, 0, 0);
  image.setAttribute("href", canvas.toDataURL());
  showKey("map-key", map.band, ends, map);
}

// The plots' own range, since their differences are small beside those of the season.
function showTrial() {
  const date = byId("date").selectedIndex, map = { colours: view.plot_colours };
  const means = plots.map((plot) => plot.means[date]);
  const known = means.filter((mean) => mean !== null).sort((a, b) => a - b);
  const ends = [0.02, 0.98].map((share) => known[Math.round(share * (known.length - 1))] ?? 0);
  outlines[1].forEach((path, number) => {
    path.style.fill = means[number] === null ? "#ccc" : "#" + colourOf(means[number], ends, map);
  });
  showKey("trial-key", `Mean ${view.measured[date]} of each plot`, ends, map);
}

function showExtent() {
  const [w, h] = [width / zoom, height / zoom];
  for (const pane of panes) {
    pane.setAttribute("viewBox", [centre[0] - w / 2, centre[1] - h / 2, w, h].join(" "));
    const perMetre = pane.getScreenCTM().a / view.pixel_m, bar = pane.nextElementSibling;
    const power = 10 ** Math.floor(Math.log10(120 / perMetre));
    const metres = power * [5, 2, 1].find((times) => times * power * perMetre <= 120);
    bar.style.width = `${metres * perMetre}px`;
    bar.textContent = `${short(metres)} m`;
  }
}

function zoomBy(factor, about = centre) {
  const next = Math.min(40, Math.max(1, zoom * factor));
  centre = centre.map((at, axis) => about[axis] + ((at - about[axis]) * zoom) / next);
  zoom = next;
  showExtent();
}

function pixelAt(pane, event) {
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(pane.getScreenCTM().inverse());
  return [point.x, point.y];
}

function describe([x, y], number) {
  const [u, v] = [x / width, y / height], map = current(), parts = [];
  const between = ([a, b, c, d], digits) => [0, 1].map((i) =>
    ((1 - v) * (a[i] + u * (b[i] - a[i])) + v * (c[i] + u * (d[i] - c[i]))).toFixed(digits)).join(",");
  const level = u >= 0 && u < 1 && levels?.[Math.floor(y) * width + Math.floor(x)];
  if (level) parts.push(`${map.band} about ${Number(valueOf(level, map.range).toPrecision(2))}`);
  if (number !== undefined) {
    const mean = plots[number].means[byId("date").selectedIndex];
    parts.push(`plot ${plots[number].name}${mean === null ? "" : `, mean ${short(mean)}`}`);
  }
  parts.push(`${between(view.corners, 2)} in ${view.crs}`, `longitude, latitude ${between(view.degrees, 7)}`);
  byId("readout").textContent = parts.join(" · ");
  clicks = [...clicks.slice(-3), between(view.degrees, 7)];
  byId("corners").value = clicks.join(" ");
  document.querySelectorAll(".chosen").forEach((element) => element.classList.remove("chosen"));
  const curves = [...document.querySelectorAll(".curves")].map((chart) =>
    chart.querySelectorAll("g.series")[JSON.parse(chart.dataset.plots).indexOf(Number(number))]);
  [...outlines.map((paths) => paths[number]), ...curves].forEach((element) => element?.classList.add("chosen"));
}

for (const pane of panes) {
  let held = null, dragged = 0;
  pane.onpointerdown = (event) => { held = pixelAt(pane, event); dragged = 0; };
  pane.onpointerup = pane.onpointerleave = () => { held = null; };
  pane.onpointermove = (event) => {
    if (!held) return;
    const now = pixelAt(pane, event);
    dragged += Math.hypot(now[0] - held[0], now[1] - held[1]) * pane.getScreenCTM().a;
    centre = centre.map((at, axis) => at + held[axis] - now[axis]);
    showExtent();
  };
  pane.onclick = (event) => { if (dragged < 5) describe(pixelAt(pane, event), event.target.dataset.plot); };
  pane.onwheel = (event) => { event.preventDefault(); zoomBy(event.deltaY < 0 ? 1.25 : 0.8, pixelAt(pane, event)); };
}
byId("in").onclick = () => zoomBy(1.6);
byId("out").onclick = () => zoomBy(1 / 1.6);
byId("whole").onclick = () => { centre = [width / 2, height / 2]; zoomBy(0); };
byId("corners").onfocus = (event) => event.target.select();
byId("date").selectedIndex = view.first ?? 0;
byId("date").onchange = byId("shared").onchange = () => { showMap(); if (plots.length) showTrial(); };
byId("date").onchange();
(window.onresize = showExtent)();
