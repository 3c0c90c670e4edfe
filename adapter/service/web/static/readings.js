// Draws one reading, and an open event with the readings behind it.

import { classes, element } from "./dom.js";
import { trendPlot } from "./plots.js";
import { ago, marks } from "./words.js";

const LONGEST_BIG_VALUE = 5; // characters
const DATED_FROM_S = 120; // where there is no room for its age, an older value gets a star

// The first argument is a ShownValue of values.py. Its trend is drawn if `slots` says how long trends are.
export function reading([name, text, ageS = null, isStale, trend], page, { slots, isFullLabel } = {}) {
  const [shortLabel, fullLabel, unit] = page.labels[name];
  const [, main, mean] = text.match(/^([\d.-]+\/[\d.-]+)( \(.*\))$/) ?? [text, text]; // of a pressure
  const hasTrend = slots && trend;
  const look = classes("value", /\p{L}/u.test(text) && "words", text.length > LONGEST_BIG_VALUE && "long");
  const states = [isStale && "stale", !text && "invalid", !isStale && ageS >= DATED_FROM_S && "dated"];
  return element(
    "span",
    { key: name, class: classes("reading", hasTrend && "with-trend", ...states), "data-name": name },
    element("span", "label", isFullLabel ? fullLabel : shortLabel),
    " ",
    element("span", look, main || "–\u00a0–", mean && element("small", "", mean)),
    unit && [" ", element("span", "unit", unit)],
    ageS !== null && [" ", element("span", "age", `(${ago(ageS)})`)],
    hasTrend && trendPlot(trend, slots),
  );
}

export const readingsInLine = (values, page) => element("span", "behind", values.map((it) => reading(it, page)));

export function eventLine({ text, priority, values, was }, page) {
  const title = element("b", "", marks(priority), " ", text);
  const [first, ...others] = values.map((it) => reading(it, page));
  const behind = element("span", "behind", first, was && element("span", "was", was), others);
  return element("p", `event event-line ${priority}`, title, behind);
}
