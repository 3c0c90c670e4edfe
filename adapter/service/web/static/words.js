// Puts numbers into words, and makes the small parts that all views share.

import { element } from "./dom.js";

export const PRIORITIES = ["high", "medium", "low"];
const MARKS = { high: "!!!", medium: "!!", low: "!" };
const UNITS_OF_TIME = [["d", 86400], ["h", 3600], ["min", 60]];

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

export function duration(seconds) {
  const [unit, size] = UNITS_OF_TIME.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.round(seconds / size))}\u00a0${unit}`;
}

export const ago = (seconds) => `${duration(seconds)} ago`;
export const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })}\u00a0MB`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const query = (parameters) => `?${new URLSearchParams(parameters)}`;

export const bedLink = (name) => element("a", { href: query({ bed: name }) }, element("bdi", "", name));
export const state = (level, words) => element("span", `state ${level}`, element("span", "", words));

// A priority as one to three marks, for those who cannot tell its colour.
export function marks(priority) {
  return element("span", { class: "marks", role: "img", "aria-label": `${priority} priority` }, MARKS[priority]);
}
