// Draws the lists beside the beds: patient events by priority, problems, and the state of each service.

import { draw, element } from "./dom.js";
import { eventLine } from "./readings.js";
import { ago, bedLink, duration, joined, marks, megabytes, state } from "./words.js";

const OLDEST_SHOWN_FROM_S = 5;

export function drawSide(side, page) {
  const technical = page.technical_events.map(([bed, priority, text]) =>
    element("li", { key: `${bed} ${text}` }, bedLink(bed), " ", marks(priority), " ", text),
  );
  draw(
    side,
    section("events", "Patient events", eventRows(page), page.event_count),
    page.problem_count && section("problems", "Problems", page.problems.map(problemRow), page.problem_count),
    element(
      "div",
      { id: "services", tabindex: 0, role: "group", "aria-label": "Services" },
      technical.length && section("technical-events", "Technical events", technical, page.technical_event_count),
      section("destinations", "Destinations", Object.entries(page.destinations).map(destinationRow)),
      section("links", "Links", linkRows(page)),
      section("store", "Store", [storeRow(page.store)]),
      page.notes.length && section("notes", "Notes", page.notes.map((it) => element("li", "", detail(it)))),
    ),
  );
}

// `count` is how many there are in all, which may be more than the daemon has listed.
function section(id, title, rows, count = 0) {
  const more = count > rows.length && element("li", "quiet", `and ${count - rows.length} more`);
  return element("section", { key: id, id }, element("h2", "", joined(title, count)), element("ul", "", rows, more));
}

const detail = (text) => text && element("p", "quiet", text);

function eventRows(page) {
  const rows = page.events.map(([bed, event]) => {
    const since = element("span", "", joined(event.priority, duration(event.age_s)));
    const heading = element("div", "row", bedLink(bed), since);
    const attributes = { key: `${bed} ${event.text}`, class: `event ${event.priority}` };
    return element("li", attributes, heading, eventLine(event, page));
  });
  return rows.length ? rows : [element("li", "quiet", "None open")];
}

function problemRow({ key, text, since, age_s, next_step, command, runbook, acknowledged }) {
  const link = element("a", { href: `runbooks#${runbook}` }, `Runbook: ${runbook.replaceAll("-", " ")}`);
  return element(
    "li",
    { key, class: acknowledged ? "partial" : "attention" },
    element("p", "state", text),
    element("p", "since quiet", since && `Since ${since} (${duration(age_s)})`),
    acknowledged && element("p", "acknowledged", `Acknowledged by ${acknowledged}`),
    element("p", "next", next_step, command && [" ", element("code", "", command)]),
    element("p", "runbook", link),
  );
}

function row(level, name, words, ...details) {
  const heading = element("div", "row", element("b", "", name), state(level, words));
  return element("li", { key: name }, heading, details.map(detail));
}

function destinationRow([name, it]) {
  const counts = ["parked", "held", "discarded"].map((key) => it[key] && `${it[key]} ${key}`);
  const oldest = it.oldest_age_s > OLDEST_SHOWN_FROM_S && `oldest ${duration(it.oldest_age_s)}`;
  const lastAck = it.last_ack_age_s === null ? "no ACK yet" : `last ACK ${ago(it.last_ack_age_s)}`;
  const cause = !it.needs_person && it.cause; // else it is among the problems
  return row(it.level, name, it.state, cause, joined(`${it.queued} queued`, oldest, ...counts, lastAck));
}

function storeRow(store) {
  const size = `backlog ${megabytes(store.backlog_bytes)} of ${megabytes(store.budget_bytes)}`;
  const left = store.time_left_s !== null && `room for ${duration(store.time_left_s)}`;
  return row(store.state === "ok" ? "ok" : "attention", "Disk", store.state, joined(size, left));
}

function linkRows({ brokers, adt, device_states, device_levels }) {
  const { live = 0, ...others } = device_states;
  const total = Object.values(device_states).reduce((sum, count) => sum + count, 0);
  const worst = ["attention", "partial", "ok"].find((level) => device_levels.includes(level)) ?? "idle";
  const tally = joined(...Object.entries(others).map(([words, count]) => `${count} ${words}`));
  const rows = [row(worst, "Devices", `${live} of ${total} live`, tally)];
  for (const [name, { state, cause }] of Object.entries(brokers)) {
    rows.push(row(cause ? "attention" : state === "connected" ? "ok" : "partial", "Broker", state, name));
  }
  if (adt && adt.state !== "off") {
    const level = adt.state === "listening" ? "ok" : adt.state === "starting" ? "partial" : "attention";
    const last = adt.last_message_age_s === null ? "no message yet" : `last message ${ago(adt.last_message_age_s)}`;
    rows.push(row(level, "ADT", adt.state, last));
  }
  return rows;
}
