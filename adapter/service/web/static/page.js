// Polls the daemon, and draws the verdict, the filter by unit, and the view that the page's address names.

import { drawBed } from "./bed.js";
import { draw, element } from "./dom.js";
import { PATIENCE_MS, ask } from "./requests.js";
import { drawSide } from "./side.js";
import { drawWard, trendLegend } from "./ward.js";
import { PRIORITIES, byName, duration, joined, marks, query } from "./words.js";

const POLL_MS = 2000;
const NO_ANSWER =
  "Nothing below is current. Check the network, then run “vitalgate status” on the box. " +
  "If the box is dead, tell the ward to chart by hand.";
const LOGIN_REFUSED = "Nothing below is current. The password is not accepted: reload the page, and log in again.";

const $ = (id) => document.getElementById(id);
const { bed, unit } = Object.fromEntries(new URLSearchParams(location.search));

let page = null; // the last answer
let answeredAt = Date.now();
let advice = ""; // what to do, while there is no contact

function drawPage() {
  document.body.classList.toggle("lost", Boolean(advice));
  if (advice) drawLoss();
  else if (page) drawVerdict(page.level, page.headline, eventCounts(), joined(page.facility, page.now));
  if (!page) return;
  draw($("units"), unitLinks());
  drawSide($("side"), page);
  const slots = bed && drawBed($("view"), page, drawPage);
  draw($("legend"), bed ? slots && trendLegend(slots, page) : drawWard($("view"), page));
}

function drawVerdict(level, headline, counts, summary) {
  $("verdict").className = level;
  draw($("headline"), headline);
  draw($("event-counts"), counts);
  draw($("summary"), summary);
  draw($("advice"), advice);
  document.title = joined(bed ?? unit, headline, "vitalgate");
}

function drawLoss() {
  const length = duration((Date.now() - answeredAt) / 1000);
  const summary = joined(`Out of date for ${length}`, page && `last answer at ${page.now}`);
  drawVerdict("attention", "No contact with vitalgate", [], summary);
}

// The open patient events of all units, by priority.
function eventCounts() {
  return PRIORITIES.map((priority) => {
    const count = Object.values(page.units).reduce((sum, counts) => sum + (counts[priority] ?? 0), 0);
    return count && element("span", `event ${priority}`, marks(priority), ` ${count} ${priority}`);
  });
}

// Each unit's link shows its most urgent event, so that a filter hides no trouble.
function unitLinks() {
  const names = Object.keys(page.units).sort(byName);
  if (names.length < 2 && !bed && !unit) return [];
  function link(href, isCurrent, name, badge) {
    const attributes = { key: href, href, title: name, "aria-current": isCurrent ? "page" : null };
    return element("a", attributes, element("span", "name", name), badge);
  }
  const links = names.map((name) => {
    const priority = PRIORITIES.find((it) => page.units[name][it]);
    const badge = priority && element("span", `event ${priority}`, marks(priority));
    return link(query({ unit: name }), name === unit, name, badge);
  });
  return [link("./", !bed && !unit, "All beds"), names.length > 1 && links];
}

async function poll() {
  try {
    page = await ask(bed ? `bed.json${query({ bed })}` : `page.json${unit ? query({ unit }) : ""}`);
    [answeredAt, advice] = [Date.now(), ""];
    drawPage();
  } catch (error) {
    // A page that could not be drawn is out of date too.
    advice = [401, 429].includes(error.status) ? LOGIN_REFUSED : NO_ANSWER;
    drawPage();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

// This keeps the banner counting. It also covers a phone that wakes up with its old picture.
function checkAge() {
  const isOverdue = !document.hidden && Date.now() - answeredAt > POLL_MS + PATIENCE_MS; // a hidden tab polls seldom
  if (!advice && !isOverdue) return;
  advice ||= NO_ANSWER;
  document.body.classList.add("lost");
  drawLoss();
}

setInterval(checkAge, 1000);
document.addEventListener("visibilitychange", checkAge);
addEventListener("resize", drawPage);
poll();
