// Draws the tracks and the memory on one time axis. Times are nanoseconds.
"use strict";
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent), canvas = byId("chart"), tip = byId("tip");
const COLOURS = {
  kernel: "#3b82d6", upload: "#2fa36b", download: "#17a2b2", compile: "#e08a1e",
  fallback: "#d9434e", spill: "#a05cd6", wait: "#9aa0a8", "estimated kernel": "#8fb4e0",
  library: "#b5578f", numpy: "#8a7a3c", python: "#5f7480",
};
const LEFT = 190, AXIS = 22, HEADING = 22, TRACK = 24, MEMORY = 90, SHORTEST_VIEW = 1000;
const whole = Math.max(data.length, SHORTEST_VIEW);
let from = 0, span = whole, width = 0, draggedFrom = null;

const rows = [];
let height = AXIS;
function addRow(row, rowHeight) {
  rows.push({ ...row, top: height, height: rowHeight });
  height += rowHeight;
}
for (const owner of new Set([...data.tracks, ...data.memory].map(each => each.owner))) {
  addRow({ heading: owner }, HEADING);
  for (const track of data.tracks) if (track.owner === owner) addRow(track, TRACK);
  for (const usage of data.memory) if (usage.owner === owner) addRow(usage, MEMORY);
}

function scaled(value, units, step) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${+value.toPrecision(4)} ${units[unit]}`;
}
const time = value => scaled(value, ["ns", "µs", "ms", "s"], 1000);
const size = value => scaled(value, ["B", "KiB", "MiB", "GiB", "TiB"], 1024);
const xOf = at => LEFT + (at - from) / span * (width - LEFT);
const timeAt = x => from + (x - LEFT) / (width - LEFT) * span;

function drawAxis(pen, ink) {
  const rough = span * 130 / (width - LEFT), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const [unit, name] = span > 2e9 ? [1e9, "s"] : span > 2e3 ? [1e6, "ms"] : [1e3, "µs"];
  for (let tick = Math.ceil(from / step); tick * step <= from + span; tick++) {
    pen.fillStyle = "#8884";
    pen.fillRect(xOf(tick * step), 4, 1, height);
    pen.fillStyle = ink;
    pen.fillText(`${+(tick * step / unit).toPrecision(12)} ${name}`, xOf(tick * step) + 4, 10);
  }
}

function drawBars(pen, row) {
  let painted = -1, paintedKind = "";
  for (const [start, duration, label] of row.bars) {
    if (start + duration < from) continue;
    if (start > from + span) break;
    const left = Math.max(xOf(start), LEFT), right = Math.min(xOf(start + duration), width);
    const [kind, name] = data.labels[label];
    // Many bars may share a pixel.
    if (right < painted && kind === paintedKind) continue;
    const length = right - left > 4 ? right - left - 1 : Math.max(right - left, 1);
    pen.fillStyle = COLOURS[kind];
    pen.fillRect(left, row.top + 2, length, TRACK - 4);
    [painted, paintedKind] = [left + length, kind];
    if (length > 44) {
      pen.fillStyle = "#fff";
      pen.fillText(name.slice(0, (length - 8) / 7), left + 4, row.top + TRACK / 2);
    }
  }
}

function drawMemory(pen, row, ink) {
  const most = row.samples.reduce((a, [, bytes]) => Math.max(a, bytes), 1);
  const floor = row.top + MEMORY - 4, clamped = at => Math.min(Math.max(xOf(at), LEFT), width);
  pen.beginPath();
  pen.moveTo(LEFT, floor);
  let level = floor;
  for (const [at, bytes] of row.samples) {
    pen.lineTo(clamped(at), level);
    pen.lineTo(clamped(at), level = floor - bytes / most * (MEMORY - 12));
  }
  pen.lineTo(width, level);
  pen.lineTo(width, floor);
  pen.fillStyle = "#7a7fd699";
  pen.fill();
  pen.fillStyle = ink;
  pen.fillText(`memory, up to ${size(most)}`, 12, row.top + 14, LEFT - 20);
}

function draw() {
  const scale = window.devicePixelRatio, ink = getComputedStyle(document.body).color;
  width = Math.max(canvas.clientWidth, LEFT + 100);
  [canvas.width, canvas.height] = [width * scale, height * scale];
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.textBaseline = "middle";
  pen.font = "12px system-ui, sans-serif";
  drawAxis(pen, ink);
  for (const row of rows) {
    pen.font = `${row.heading ? "bold " : ""}12px system-ui, sans-serif`;
    pen.fillStyle = ink;
    if (row.heading) pen.fillText(row.heading, 0, row.top + HEADING / 2);
    if (row.samples) drawMemory(pen, row, ink);
    if (row.bars) {
      pen.fillText(row.name, 12, row.top + TRACK / 2, LEFT - 20);
      drawBars(pen, row);
    }
  }
}

function show(newFrom, newSpan) {
  span = newSpan;
  from = Math.min(Math.max(newFrom, 0), whole - span);
  draw();
}

function describe(x, y) {
  const row = rows.find(each => each.top <= y && y < each.top + each.height), at = timeAt(x);
  if (!row || x < LEFT) return "";
  if (row.samples) return `${size(row.samples.findLast(([since]) => since <= at)?.[1] ?? 0)} in use`;
  const slack = 2 * span / (width - LEFT);
  const bar = row.bars?.findLast(([start, length]) => start - slack <= at && at <= start + length + slack);
  if (!bar) return "";
  const [, name, line, bytes] = data.labels[bar[2]];
  return [name, time(bar[1]) + (bytes ? `, ${size(bytes)}` : ""), line].filter(Boolean).join("\n");
}

canvas.addEventListener("wheel", event => {
  event.preventDefault();
  const pivot = timeAt(Math.max(event.offsetX, LEFT));
  const zoomed = Math.min(Math.max(span * Math.exp(event.deltaY / 300), SHORTEST_VIEW), whole);
  show(pivot - (pivot - from) * zoomed / span, zoomed);
});
canvas.addEventListener("dblclick", () => show(0, whole));
canvas.addEventListener("pointerdown", event => { draggedFrom = timeAt(event.offsetX); });
canvas.addEventListener("pointerleave", () => { tip.hidden = true; });
canvas.addEventListener("pointermove", event => {
  if (draggedFrom !== null) show(from + draggedFrom - timeAt(event.offsetX), span);
  tip.textContent = describe(event.offsetX, event.offsetY);
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.min(event.clientX + 12, window.innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + 14}px`;
});
window.addEventListener("pointerup", () => { draggedFrom = null; });
window.addEventListener("resize", draw);
window.addEventListener("hashchange", () => { byId(location.hash.slice(1)).open = true; });

for (const kind of new Set(data.labels.map(([each]) => each))) {
  const entry = document.createElement("span"), swatch = document.createElement("i");
  swatch.style.background = COLOURS[kind];
  entry.append(swatch, kind);
  byId("legend").append(entry);
}
draw();
