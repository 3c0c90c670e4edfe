// Draws the view of one bed: its scores, devices and channels, its events with their strips, and what was sent.

import { draw, element } from "./dom.js";
import { slotsOf, stripPlot } from "./plots.js";
import { eventLine, reading, readingsInLine } from "./readings.js";
import { ask } from "./requests.js";
import { ago, duration, joined, marks, query, state } from "./words.js";

const PHASES = { start: "Started", escalate: "Escalated", end: "Ended" };
const OUTCOMES = { delivered: ["ok", "accepted"], queued: ["partial", "queued"] }; // any other needs attention

const strips = new Map(); // by its address, each strip that has been opened: what is drawn for it

// Draw the bed into `view`, and give the number of slots that its trends span. A strip calls `redraw` once it has come.
export function drawBed(view, page, redraw) {
  const { bed } = page;
  if (!bed) {
    draw(view, element("p", "", "There is no such bed now. ", element("a", { href: "./" }, "Show all beds")));
    return 0;
  }
  const { name, level = "ok", state: words = "live", events = [], has_bed = true } = bed.tile;
  const slots = slotsOf([...bed.devices.flatMap((it) => it.values), ...bed.scores.map((it) => it.value)]);
  const whose = joined(!has_bed && "No bed", bed.has_patient ? "A patient is assigned" : "No patient is assigned");
  const channels = (values) =>
    element("div", "channels", values.map((it) => reading(it, page, { slots, isFullLabel: true })));
  draw(
    view,
    element(
      "div",
      { id: "bed" },
      element("header", "", element("h2", "", name), state(level, words), element("span", "quiet", whose)),
      events.map((event) => eventLine(event, page)),
      bed.scores.map((it) => score(it, channels)),
      bed.devices.map((it) => device(it, channels)),
      episodes(bed, page, redraw),
      records(bed.records, page),
    ),
  );
  return slots;
}

function score({ value, words, spo2_scale }, channels) {
  const details = joined(words, spo2_scale && `SpO₂ scale ${spo2_scale}`);
  const heading = element("header", "", element("h3", "", "Score"), element("span", "", details));
  return element("section", "score", heading, channels([value]));
}

function device({ name, status, values }, channels) {
  const age = status && status.last_reading_age_s !== null && `last reading ${ago(status.last_reading_age_s)}`;
  const heading = element(
    "header",
    "",
    element("h3", "", name),
    status && state(status.level, status.state),
    element("span", "quiet", status ? joined(status.driver, age) : "It has moved on since this spot check."),
  );
  const cause = status?.cause && element("p", `cause ${status.level}`, status.cause);
  return element("section", { key: `device ${name}`, class: "device" }, heading, cause, channels(values));
}

function episodes(bed, page, redraw) {
  const addressOf = (episode, event) => query({ bed: bed.tile.name, rule: episode.rule, time_ms: event.time_ms });
  const addresses = bed.episodes.flatMap((it) => it.events.filter((e) => e.has_strip).map((e) => addressOf(it, e)));
  if (addresses.length && !strips.has(addresses[0])) strips.set(addresses[0], null); // the first opens by itself
  const blocks = bed.episodes.map((episode) => {
    const { rule, text, priority, is_technical, is_open, length_s, events } = episode;
    const title = element("b", !is_technical && is_open ? `event ${priority}` : "", marks(priority), " ", text);
    const length = `${is_open ? "open for" : "lasted"} ${duration(length_s)}`;
    const rows = events.map((event) => {
      const what = joined(PHASES[event.phase], event.reason);
      return tableRow(event.time_ms, event.time, what, event.values, event.outcomes, page);
    });
    return element(
      "div",
      { key: `${rule} ${events[0].time_ms}`, class: "episode" },
      element("p", "", title, " ", element("span", "quiet", joined(is_technical && "technical", priority, length))),
      element("table", "", element("tbody", "", rows)),
      events.filter((event) => event.has_strip).map((event) => strip(addressOf(episode, event), event.time, redraw)),
    );
  });
  const hint = !bed.keeps_strips && "No strips are kept, since no destination has waveforms = true.";
  return section("episodes", "Events", blocks.length ? hint : "None", blocks);
}

function strip(address, time, redraw) {
  async function load({ target }) {
    if (!target.open || Array.isArray(strips.get(address))) return;
    strips.set(address, await ask(`strip.json${address}`).then(stripPlot, () => "It cannot be read now."));
    redraw();
  }
  const title = `Strip of ${time}`;
  return element(
    "details",
    { key: address, open: strips.has(address) ? "" : null, ontoggle: load },
    element("summary", "", title),
    element("div", { class: "strip", tabindex: 0, role: "img", "aria-label": title }, strips.get(address) ?? "Loading"),
  );
}

function records(found, page) {
  const note = found ? !found.length && "Nothing yet" : "The store does not answer.";
  const rows = found?.map(({ time_ms, time, device, has_patient, what, values, outcomes }) =>
    tableRow(time_ms, time, joined(what, device, !has_patient && "no patient"), values, outcomes, page),
  );
  const titles = element("tr", "", ["Measured", "Content", "Destinations"].map((it) => element("th", "", it)));
  const table = rows?.length && element("table", "", element("thead", "", titles), element("tbody", "", rows));
  return section("records", "Latest messages", note, table);
}

function section(id, title, note, content) {
  const heading = element("header", "", element("h3", "", title), element("span", "quiet", note));
  return element("section", { key: id, id }, heading, content);
}

function tableRow(timeMs, time, what, values, outcomes, page) {
  const cells = [time, [element("span", "quiet", what), readingsInLine(values, page)], outcomeList(outcomes)];
  return element("tr", { key: `${timeMs} ${what}` }, cells.map((cell) => element("td", "", cell)));
}

function outcomeList(outcomes) {
  const items = outcomes.map(([destination, jobState, reason, isMisplaced]) => {
    const outcome = isMisplaced ? "went to another patient" : jobState;
    const [level, words] = OUTCOMES[outcome] ?? ["attention", outcome];
    return state(level, `${destination}: ${words}${reason && ` (${reason})`}`);
  });
  return element("div", "outcomes", items);
}
