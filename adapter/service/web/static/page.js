// Draws page.json. Text reaches the document as text nodes only; the policy forbids every way of parsing markup.

import { fillScreen } from "./layout.js";

const POLL_MS = 2000;
const PATIENCE_MS = 5000; // with no answer for this long, nothing on the page is current
const MOST_BIG_DOTS = 20;
const AGE_SHOWN_FROM_S = 10;
const LONGEST_BIG_VALUE = 5; // characters
const LEAST_SLOTS = 24; // a young trend is stretched no further
const LEAST_RANGE = 0.12; // of the value, so that a steady trend is drawn flat
const PRIORITIES = ["high", "medium", "low"];

const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const $ = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.round(seconds / size))}\u00a0${unit}`;
}

const ago = (seconds) => `${duration(seconds)} ago`;
const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })}\u00a0MB`;
const bedName = (bed) => bed.split("^").filter(Boolean).join(" ");
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const levelOf = (part, isWell) => (part.needs_person ? "attention" : isWell ? "ok" : "partial");

// Beds

function sparkline({ trend, charted, episodic }, slots) {
  const first = trend.length - slots;
  const marks = charted.filter(([slot]) => slot >= first);
  const values = [...trend.slice(first).filter((value) => value !== null), ...marks.map(([, value]) => value)];
  if (!values.length) return [];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const range = Math.max(high - low, Math.abs(high) * LEAST_RANGE) || 1;
  const at = (slot, value) => `${slot - first} ${(50 - (100 * (value - (low + high) / 2)) / range).toFixed(1)}`;
  const line = trend.map((value, slot) => {
    if (slot < first || value === null) return "";
    const continues = !episodic && slot > first && trend[slot - 1] !== null;
    return continues ? `L${at(slot, value)}` : `M${at(slot, value)}h0`;
  });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${slots - 1} 100`, preserveAspectRatio: "none", "aria-hidden": true },
    svg("path", { class: "line", d: line.join("") }),
    svg("path", { class: marks.length > MOST_BIG_DOTS ? "charted many" : "charted", d: marks.map((mark) => `M${at(...mark)}h0`).join("") }),
  );
  const ends = [...new Set([high, low])].map((end) => make("span", "", `${+end.toFixed(Math.abs(end) < 100 ? 1 : 0)}`));
  return [picture, make("span", "scale", ...ends)];
}

function readingCell(reading, slots) {
  const [value, mean] = reading.text.split(" ");
  const isDated = reading.stale || reading.episodic || reading.age_s >= AGE_SHOWN_FROM_S;
  const age = reading.text && isDated && make("span", "age", ago(reading.age_s));
  const cell = make(
    "div",
    "reading",
    make("span", "label", reading.label),
    make("span", "value", value || "– –", mean && make("small", "", ` ${mean}`)),
    make("span", "unit", reading.unit),
    age,
    ...(reading.trend ? sparkline(reading, slots) : []),
  );
  cell.classList.toggle("stale", reading.stale);
  cell.classList.toggle("invalid", !reading.text);
  cell.classList.toggle("long", reading.text.length > LONGEST_BIG_VALUE);
  cell.dataset.name = reading.name;
  return cell;
}

function tile(bed, { status }, slots) {
  const unwell = bed.devices.filter((name) => status.devices[name].state !== "live");
  const faults = unwell.map((name) => [name, status.devices[name]]);
  faults.sort(([, a], [, b]) => b.needs_person - a.needs_person);
  const events = status.events.filter((event) => event.bed === bed.name && !event.technical);
  const isCurrent = bed.readings.some((reading) => reading.text && !reading.stale);
  const needsPerson = faults.some(([, device]) => device.needs_person);
  const state = faults[0]?.[1].state ?? (isCurrent ? "live" : "stale");
  const cells = (readings) => readings.map((reading) => readingCell(reading, slots));
  const element = make(
    "article",
    `bed ${levelOf({ needs_person: needsPerson }, state === "live")}`,
    make("header", "", make("h2", "", bedName(bed.name)), make("span", "state", state)),
    ...events.map((event) => make("p", `event ${event.priority}`, event.text)),
    ...faults.map(([name, device]) => make("p", "cause", `${name}: ${device.cause}`)),
    make("div", "trends", ...cells(bed.readings.filter((reading) => reading.trend))),
    make("div", "others", ...cells(bed.readings.filter((reading) => !reading.trend))),
  );
  if (events.length) element.dataset.event = events[0].priority;
  element.dataset.bed = bed.name;
  return element;
}

function drawBeds(page) {
  const trends = page.beds.flatMap((bed) => bed.readings.flatMap(({ trend }) => (trend ? [trend] : [])));
  const filled = (trend) => trend.length - Math.max(0, trend.findIndex((value) => value !== null));
  const slots = trends.reduce((most, trend) => Math.max(most, filled(trend)), LEAST_SLOTS);
  page.beds.sort((a, b) => byName(a.name, b.name));
  $("beds").replaceChildren(...page.beds.map((bed) => tile(bed, page, slots)));
  const span = duration((slots * page.slot_ms) / 1000);
  $("legend").textContent = `Trends show the last ${span}, with their range. A dot is a value that a destination accepted.`;
}

// Everything beside the beds

function row(level, name, state, ...details) {
  const lines = details.filter(Boolean).map((detail) => make("p", "", detail));
  return make("li", level, make("b", "", name), make("span", "state", state), ...lines);
}

function eventRows({ status, now_ms }, technical) {
  const rows = status.events
    .filter((event) => event.technical === technical)
    .map((event) => {
      const since = duration((now_ms - Date.parse(event.since)) / 1000);
      const state = technical ? since : joined(event.priority, since);
      return row(technical ? "technical" : `event ${event.priority}`, bedName(event.bed), state, event.text);
    });
  return rows.length ? rows : [make("li", "none", "None open")];
}

function destinationRow([name, it]) {
  const counts = ["parked", "held", "discarded"].map((key) => it[key] && `${it[key]} ${key}`);
  const level = it.parked || it.held ? "attention" : levelOf(it, it.state === "up");
  const lastAck = it.last_ack_age_s === null ? "no ACK yet" : `last ACK ${ago(it.last_ack_age_s)}`;
  const oldest = it.oldest_age_s > 5 && `oldest ${duration(it.oldest_age_s)}`;
  return row(level, name, it.state, it.cause, joined(`${it.queued} queued`, oldest, ...counts), lastAck);
}

function storeRow(store) {
  const size = `backlog ${megabytes(store.backlog_bytes)} of ${megabytes(store.budget_bytes)}`;
  const left = store.time_left_s !== null && `room for ${duration(store.time_left_s)}`;
  return row(store.state === "ok" ? "ok" : "attention", "Disk", store.state, store.cause, size, left);
}

function linkRows({ brokers, adt, devices }) {
  const rows = Object.entries(brokers).map(([name, { state, cause }]) =>
    row(levelOf({ needs_person: cause }, state === "connected"), "Broker", state, cause || name),
  );
  if (adt && adt.state !== "off") {
    const level = levelOf({ needs_person: ["down", "failing"].includes(adt.state) }, adt.state === "listening");
    const last = adt.last_message_age_s === null ? "no message yet" : `last message ${ago(adt.last_message_age_s)}`;
    rows.push(row(level, "ADT", adt.state, adt.cause, last));
  }
  const all = Object.values(devices);
  const count = (state) => all.filter((device) => device.state === state).length;
  const others = [...new Set(all.map((device) => device.state))].filter((state) => state !== "live");
  const level = levelOf({ needs_person: all.some((device) => device.needs_person) }, all.length && !others.length);
  const tally = joined(...others.map((state) => `${count(state)} ${state}`));
  return [...rows, row(level, "Devices", `${count("live")} of ${all.length} live`, tally)];
}

function drawVerdict(level, headline, summary, lines) {
  $("verdict").className = level;
  if ($("headline").textContent !== headline) $("headline").textContent = headline; // or it is read out again
  $("summary").textContent = summary;
  $("problems").replaceChildren(...lines);
  document.title = `${headline} · vitalgate`;
}

function draw(page) {
  const { status } = page;
  status.events.sort((a, b) => PRIORITIES.indexOf(a.priority) - PRIORITIES.indexOf(b.priority));
  const lines = ["problems", "notes"].flatMap((kind) => status[kind].map((line) => make("li", kind, line)));
  drawVerdict(status.level, status.headline, joined(page.facility, new Date(page.now_ms).toLocaleTimeString()), lines);
  drawBeds(page);
  $("patient-events").replaceChildren(...eventRows(page, false));
  $("technical-events").replaceChildren(...eventRows(page, true));
  $("destinations").replaceChildren(...Object.entries(status.destinations).map(destinationRow));
  $("store").replaceChildren(storeRow(status.store));
  $("links").replaceChildren(...linkRows(status));
  document.body.classList.remove("lost");
  fillScreen();
}

// Staying in touch

let drawnAt = null;

function drawLoss() {
  const since = drawnAt ? `Last answer at ${new Date(drawnAt).toLocaleTimeString()}` : "";
  const advice = "Nothing below is current. Run “vitalgate status” on the box, or check the network.";
  drawVerdict("attention", "No contact with vitalgate", since, [make("li", "problems", advice)]);
  for (const state of document.querySelectorAll(".state")) state.textContent = "unknown";
  document.body.classList.add("lost");
}

async function poll() {
  try {
    // Without a login that the address may hold, which fetch refuses.
    const url = new URL("page.json", location.origin + location.pathname);
    const answer = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    draw(await answer.json());
    drawnAt = Date.now();
  } catch {
    drawLoss();
  }
  setTimeout(poll, POLL_MS);
}

// A phone that wakes up shows its old picture until the next answer.
document.addEventListener("visibilitychange", () => {
  if (drawnAt && Date.now() - drawnAt > POLL_MS + PATIENCE_MS) drawLoss();
});
addEventListener("resize", fillScreen);
poll();
