// Draws a reading's trend, and the waveforms of an event's strip.

import { classes, element } from "./dom.js";

const MOST_BIG_DOTS = 20;
const LEAST_SLOTS = 12; // a young trend is stretched no further
const LEAST_RANGE = 0.12; // of the value, so that a steady trend is drawn flat
const HEIGHT = 100;

// How many slots the trends of a view span. It is the same for all, so that they can be compared.
export function slotsOf(values) {
  const lengths = values.flatMap(([, , , , trend]) => trend?.lines.map((line) => line.length) ?? []);
  return Math.max(LEAST_SLOTS, ...lengths);
}

export function trendPlot({ lines, charted, is_episodic }, slots) {
  const accepted = charted.filter(([slotsAgo]) => slotsAgo < slots);
  const range = rangeOf([...lines.flat(), ...accepted.map(([, value]) => value)], LEAST_RANGE);
  if (!range) return [];
  const at = (slotsAgo, value) => `${slots - 1 - slotsAgo} ${range.y(value)}`;
  const paths = lines.map((line) => path(line, (index, value) => at(line.length - 1 - index, value), is_episodic));
  const dots = accepted.map((mark) => `M${at(...mark)}h0`);
  return plot(slots - 1, range, [
    element("path", { class: classes("line", is_episodic && "dots"), d: paths.join("") }),
    element("path", { class: classes("charted", dots.length > MOST_BIG_DOTS && "many"), d: dots.join("") }),
  ]);
}

// The waves share one axis of time, in seconds from the event.
export function stripPlot(waves) {
  const startS = Math.min(...waves.map((wave) => wave.start_s));
  const endS = Math.max(...waves.map((wave) => wave.start_s + wave.counts.length / wave.rate_hz));
  const seconds = Array.from({ length: endS - startS + 1 }, (_, n) => Math.ceil(startS) + n).filter((it) => it <= endS);
  const grid = element("path", { class: "seconds", d: seconds.map((it) => `M${it - startS} 0v${HEIGHT}`).join("") });
  const rows = waves.map((wave) => {
    const samples = wave.counts.map((count) => (count === null ? null : count * wave.resolution));
    const range = rangeOf(samples, 0);
    const at = (index, value) => `${(wave.start_s - startS + index / wave.rate_hz).toFixed(3)} ${range.y(value)}`;
    const label = element("span", "label", wave.label, wave.unit && ` (${wave.unit})`);
    const line = element("path", { class: "line", d: path(samples, at, false) });
    return element("div", "wave", label, plot(endS - startS, range, [grid, line]));
  });
  const fromEvent = (it) => (Math.round(it) ? `${Math.round(-it)} s before the event` : "the event");
  const axis = [fromEvent(startS), "one line each second", fromEvent(endS)].map((it) => element("span", "label", it));
  return [rows, element("div", "axis", axis)];
}

function rangeOf(points, leastShare) {
  const values = points.filter((value) => value !== null);
  if (!values.length) return null;
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
  const span = Math.max(high - low, Math.abs(high) * leastShare) || 1;
  return { low, high, y: (value) => (HEIGHT * (0.5 - (value - (low + high) / 2) / span)).toFixed(1) };
}

// A gap stays a gap, and a value with no neighbour is a dot.
function path(points, at, isDotted) {
  const steps = points.map((value, index) => {
    if (value === null) return "";
    return !isDotted && index && points[index - 1] !== null ? `L${at(index, value)}` : `M${at(index, value)}h0`;
  });
  return steps.join("");
}

function plot(width, { low, high }, paths) {
  const ends = [...new Set([high, low].map((end) => `${+end.toPrecision(Math.abs(end) < 1000 ? 3 : 6)}`))];
  return [
    element("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true }, paths),
    element("span", "scale", ends.map((end) => element("span", "", end))),
  ];
}
