// Draws the view of all beds, or of one unit's: a tile for each.

import { classes, draw, element } from "./dom.js";
import { fitTiles } from "./layout.js";
import { slotsOf } from "./plots.js";
import { eventLine, reading } from "./readings.js";
import { PRIORITIES, bedLink, byName, duration, joined, query, state } from "./words.js";

const WELL = { level: "ok", state: "live", cause: "", events: [], has_bed: true }; // the defaults of Tile in tiles.py
const LEVELS = ["attention", "partial", "ok", "idle"];

let allFit = true;

// Draw the tiles into `view`, and give the legend that goes with them.
export function drawWard(view, page) {
  const tiles = page.tiles.map((it) => ({ ...WELL, ...it }));
  if (!tiles.length) {
    draw(view, element("p", "quiet", "There are no beds to show."));
    return "";
  }
  const slots = page.has_trends && slotsOf(tiles.flatMap((it) => it.values));
  function drawTiles() {
    // A bed keeps its place while all are in view. Once the view scrolls, trouble comes first.
    tiles.sort((a, b) => (!allFit && urgency(a) - urgency(b)) || b.has_bed - a.has_bed || byName(a.name, b.name));
    draw(view, element("div", { id: "beds" }, tiles.map((it) => tile(it, page, slots))));
  }
  drawTiles();
  const { size, fits } = fitTiles(view, page.has_trends);
  if (fits !== allFit) {
    allFit = fits;
    drawTiles();
  }
  return joined(size === "large" && trendLegend(slots, page), size === "small" && units(tiles, page), starLegend(view));
}

export function trendLegend(slots, page) {
  return `Trends show the last ${duration(slots * page.slot_s)}. A white dot is a value that a destination accepted.`;
}

function urgency({ events, level }) {
  return events.length ? PRIORITIES.indexOf(events[0].priority) : PRIORITIES.length + LEVELS.indexOf(level);
}

function tile({ name, values, level, state: words, cause, events, has_bed }, page, slots) {
  const isScore = ([name]) => page.scores.includes(name);
  const look = classes("bed", level, events.length && `has-event ${events[0].priority}`);
  return element(
    "article",
    { key: name, class: look, "data-bed": name, onclick: () => open(name) },
    element(
      "header",
      "",
      element("h2", { title: name }, bedLink(name)),
      values.filter(isScore).map((it) => reading(it, page)),
      !has_bed && element("span", "label", "no bed"),
      state(level, words),
    ),
    events.map((event) => eventLine(event, page)),
    events.length > 1 && element("b", "more-events", `+${events.length - 1}`),
    words !== "live" && element("p", "cause", element("b", "", words), " ", cause && element("span", "", cause)),
    element("div", "values", values.filter((it) => !isScore(it)).map((it) => reading(it, page, { slots }))),
  );
}

// The whole tile opens its bed. It is no link itself, since the text of a link is hard to select.
function open(name) {
  if (getSelection().isCollapsed && !document.querySelector("a:hover")) location.search = query({ bed: name });
}

// Small tiles have no room for units, so the legend gives them.
function units(tiles, page) {
  const byUnit = new Map();
  for (const name of new Set(tiles.flatMap((it) => it.values.map(([name]) => name)))) {
    const [label, , unit] = page.labels[name];
    if (unit) byUnit.set(unit, [...(byUnit.get(unit) ?? []), label]);
  }
  return joined(...[...byUnit].map(([unit, labels]) => `${labels.join(", ")} in ${unit}`));
}

const starLegend = (view) => view.querySelector("header .dated, .small-tiles .dated") && "* over 2 min old";
