// The table of features. Its data is from feature_views.for_the_script.
const PAGE = 30, ALL_ROWS = "all", EVERY_SCENARIO = "every";
const SHARES = ["shift", "zeros", "missing"];
const byId = id => document.getElementById(id);
const stored = JSON.parse(byId("features").textContent);
const table = document.querySelector("table.features");
const headings = [...table.querySelectorAll("th button")];
const scenarios = [...new Set(stored.rows.map(row => row[1]))].filter(name => name !== null);
const features = stored.rows.map(([name, scenario, figures, labels, now, before]) => {
  const [group, meaning] = stored.about[name];
  const named = Object.fromEntries(stored.figures.map((key, place) => [key, figures[place]]));
  return {name, scenario, group, meaning, labels, now, before, ...named};
});
let order = null, shown = PAGE;

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), {className, textContent: text}));
}

const percent = share => `${(100 * share).toFixed(1)}%`;

function format(key, value) {
  if (value === null) return "–";
  return SHARES.includes(key) ? percent(value) : value.toLocaleString("en", {maximumSignificantDigits: 4});
}

function chosen() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const scenario = byId("scenario").value, group = byId("group").value;
  const wanted = scenario === ALL_ROWS ? null : scenarios[scenario];
  const found = features.filter(feature =>
    (scenario === EVERY_SCENARIO || feature.scenario === wanted)
    && (!group || feature.group === group)
    && words.every(word => feature.name.toLowerCase().includes(word)));
  if (!order) return found;
  const {key, sign} = order;
  if (key === "name") return found.sort((a, b) => sign * a.name.localeCompare(b.name));
  return found.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * (a[key] - b[key]));
}

function drawSpark(cell, feature) {
  const spark = add(cell, "div", "spark"), top = Math.max(...feature.now, ...feature.before);
  feature.labels.forEach((label, bin) => {
    for (const day of feature.before.length ? ["before", "now"] : ["now"]) {
      const bar = add(spark, "i", day), share = feature[day][bin];
      bar.style.height = `${100 * Math.sqrt(share / top)}%`;
      bar.title = `${label}: ${percent(share)} ${day}`;
    }
  });
  return spark;
}

function drawBins(cell, feature) {
  const bins = add(cell, "table", "bins"), top = Math.max(...feature.now, ...feature.before);
  const days = feature.before.length ? ["before", "now"] : ["now"], header = add(bins, "tr", "quiet");
  add(header, "td", "", "Value");
  for (const day of days) add(header, "td", "n", day === "now" ? "This day" : "Before");
  add(header, "td");
  feature.labels.forEach((label, bin) => {
    const row = add(bins, "tr");
    add(row, "td", "text", label);
    for (const day of days) add(row, "td", "n", percent(feature[day][bin]));
    const bars = add(row, "td");
    for (const day of days) {
      add(bars, "span", day === "now" ? "meter" : "meter unsure").style.width = `${100 * feature[day][bin] / top}%`;
    }
  });
}

function drawRow(feature) {
  const row = add(table.tBodies[0], "tr"), title = add(row, "td", "text wide");
  const name = add(title, "button", "", feature.name);
  const where = byId("scenario").value === EVERY_SCENARIO ? `In ${feature.scenario ?? "all rows"}. ` : "";
  add(title, "div", "quiet meaning", where + feature.meaning);
  const spark = drawSpark(add(row, "td"), feature);
  for (const heading of headings.slice(1)) {
    const key = heading.dataset.key, value = feature[key];
    add(row, "td", value === null ? "n blank" : "n", format(key, value)).dataset.label = heading.textContent;
  }
  name.ariaExpanded = false;
  name.onclick = spark.onclick = () => {
    const wasOpen = name.ariaExpanded === "true";
    name.ariaExpanded = !wasOpen;
    if (wasOpen) return row.nextSibling.remove();
    const cell = add(table.tBodies[0].insertRow(row.sectionRowIndex + 1), "td", "wide");
    cell.colSpan = row.cells.length;
    drawBins(cell, feature);
  };
}

function draw(rows = PAGE) {
  const found = chosen();
  shown = Math.min(rows, found.length);
  table.tBodies[0].replaceChildren();
  found.slice(0, shown).forEach(drawRow);
  table.hidden = !found.length;
  byId("more").hidden = shown === found.length;
  byId("found").textContent = found.length
    ? `${shown} of ${found.length.toLocaleString("en")} shown.`
    : "No feature matches. Try fewer words, or another scenario or group.";
}

byId("scenario").append(
  new Option("All rows", ALL_ROWS),
  new Option("Every scenario apart", EVERY_SCENARIO),
  ...scenarios.map((name, place) => new Option(name, place)));
byId("group").append(
  new Option("All groups", ""),
  ...[...new Set(features.map(feature => feature.group))].map(group => new Option(group)));
for (const id of ["search", "scenario", "group"]) byId(id).oninput = () => draw();
byId("more").onclick = () => draw(shown + 4 * PAGE);
for (const heading of headings) {
  heading.onclick = () => {
    const key = heading.dataset.key, first = key === "name" ? 1 : -1;
    order = {key, sign: order?.key === key ? -order.sign : first};
    for (const other of headings) other.parentElement.ariaSort = null;
    heading.parentElement.ariaSort = order.sign > 0 ? "ascending" : "descending";
    draw();
  };
}
draw();
