// A run's steps against time. Bars that overlap ran in parallel.

import { button, el, fill, rows } from "./dom.js";
import { stepRow } from "./steps.js";
import { digits, duration, tone } from "./words.js";

const AT_ONCE = 100;
const LEAST_CAP = 500;

export function timeline(runId) {
  let run,
    start,
    pinned = null;
  const list = rows(
    el("div"),
    (step) => step.number,
    (step, old) =>
      stepRow(runId, step, { extra: [el("div.track"), el("span.took")], open: old?.open }),
  );
  const earlier = button(".earlier", "", showEarlier);
  const legend = el(
    "p.legend",
    el("span.model", "Thinking"),
    el("span.tool", "Acting"),
    el("span.wait", "Waiting for a person"),
  );
  const note = el("span.hint");
  const element = el(
    "section",
    { hidden: true },
    el("h2", "Timeline", note),
    el("div.card.steps.timeline", earlier, list),
    legend,
  );

  function showEarlier() {
    pinned = Math.max(start - AT_ONCE, 0);
    draw();
  }

  // Until a person asks for earlier steps, the window follows the run's end.
  function draw() {
    start = pinned ?? Math.max(run.steps.length - AT_ONCE, 0);
    const shown = run.steps.slice(start);
    element.hidden = !shown.length;
    earlier.hidden = !start;
    fill(earlier, `Show earlier steps (${digits(start)})`);
    list.show(shown);
    const end = run.finished_at ? Date.parse(run.finished_at) : Date.now();
    const spans = shown.map((step) => spansOf(step, end));
    const scale = scaleOf(spans.flat());
    fill(note, scale.shortened && "Long pauses are drawn shorter");
    [...list.children].forEach((row, index) => {
      const own = spans[index];
      const total = Math.max(...own.map((s) => s.to)) - Math.min(...own.map((s) => s.from));
      fill(
        row.querySelector(".track"),
        own.map((span) => bar(span, scale)),
      );
      fill(row.querySelector(".took"), duration(total));
    });
  }

  element.show = (latest) => {
    run = latest;
    draw();
  };
  return element;
}

function spansOf(step, end) {
  const span = ({ started_at, finished_at }, kind) => {
    const from = Date.parse(started_at);
    return { kind, from, to: Math.max(finished_at ? Date.parse(finished_at) : end, from) };
  };
  const waits = step.waits.map((wait) => span(wait, "wait"));
  const isIdle = ["waiting", "interrupted"].includes(step.status);
  const work = span(step, isIdle ? "idle" : tone(step.status) === "bad" ? "bad" : step.kind);
  // A step that was never allowed to begin counts from when it was asked for.
  if (step.kind === "question" || work.from === waits[0]?.from) return waits;
  const doubt = waits.find((wait) => wait.from > work.from);
  return [doubt ? { ...work, to: doubt.from } : work, ...waits];
}

/** A night's wait must not squeeze the work to nothing, so no gap is longer than the longest work. */
function scaleOf(spans) {
  const instants = [...new Set(spans.flatMap(({ from, to }) => [from, to]))].sort((a, b) => a - b);
  const cap = spans.reduce(
    (most, s) => (s.kind === "wait" ? most : Math.max(most, s.to - s.from)),
    LEAST_CAP,
  );
  const places = new Map();
  let length = 0;
  instants.forEach((instant, index) => {
    length += index && Math.min(instant - instants[index - 1], cap);
    places.set(instant, length);
  });
  return {
    at: (instant) => (100 * places.get(instant)) / (length || 1),
    shortened: length < instants.at(-1) - instants[0],
  };
}

function bar({ kind, from, to }, scale) {
  const style = { left: `${scale.at(from)}%`, width: `${scale.at(to) - scale.at(from)}%` };
  return el(`span.bar.${kind}`, { style });
}
