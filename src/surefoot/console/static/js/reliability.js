// How often each agent succeeds, and how that falls as its runs grow longer.

import { get, query } from "./api.js";
import { chainChart, percent } from "./chart.js";
import { el, empty, fill, section } from "./dom.js";
import { count, digits, label, whyStopped } from "./words.js";

export function reliabilityPage({ name }) {
  const body = el("div.slot", el("p.hint", "Reading the latest runs…"));
  const element = el("div.page", el("h1", "Reliability"), body);
  get("reliability", { name }).then(
    (answer) => fill(body, report(answer)),
    (error) => fill(body, empty("The figures cannot be worked out", error.message)),
  );
  return { element };
}

function report({ names, name, stats, left_out, older }) {
  const chip = (each) =>
    el(
      "a.chip",
      { href: `#/reliability${query({ name: each })}`, "aria-current": String(each === name) },
      label(each),
    );
  const chips = el("nav.chips", { "aria-label": "Agent" }, names.map(chip));
  if (!stats?.runs)
    return [
      chips,
      empty("Nothing to measure yet", "Figures appear once runs have ended."),
      counted(0, left_out, older),
    ];
  const { runs, enough, success, per_step, steps } = stats;
  return [
    chips,
    !enough && el("p.notice.warn", `Only ${count(runs, "run")} so far. That is too few to go by.`),
    el(
      "div.tiles",
      tile(
        "Runs that completed",
        percent(success.value),
        `${success.count} of the latest ${digits(runs)} · ${range(success)}`,
      ),
      per_step &&
        tile(
          "Success of one step",
          percent(per_step.value, 1),
          `estimated · ${range(per_step, 1)}`,
        ),
      tile("Steps in a typical run", digits(steps.median), `the longest had ${digits(steps.max)}`),
    ),
    counted(runs, left_out, older),
    per_step && chains(stats),
    stops(stats.stops),
    tools(stats.tools),
    stats.advice.length > 0 &&
      section("For the engineers", el("div.card.steps", stats.advice.map(advice))),
  ];
}

function counted(runs, { cancelled = 0, running = 0, waiting = 0 }, older) {
  const others = [
    cancelled > 0 && count(cancelled, "cancelled run"),
    running + waiting > 0 && count(running + waiting, "open run"),
    older > 0 && count(older, "older run"),
  ].filter(Boolean);
  return el(
    "p.hint",
    runs > 0 && `Counted: ${count(runs, "run")} that completed, stopped or failed. `,
    others.length > 0 && `Left out: ${others.join(", ")}.`,
  );
}

function tile(title, figure, note) {
  return el("div.card.tile", el("h3", title), el("strong", figure), el("p.hint", note));
}

function range({ low, high }, decimals) {
  return `likely ${percent(low, decimals)} to ${percent(high, decimals)}`;
}

function chains({ per_step, bands, length_matters }) {
  const p = +per_step.value;
  const reading = length_matters
    ? `If each step succeeds ${percent(p, 1)} of the time, ten in a row succeed ${percent(p ** 10)} of the time. Fewer steps help most.`
    : "So far, longer runs have not failed more often than shorter ones, so the line is only a rough guide.";
  const row = ({ shortest, longest, observed, predicted }) => [
    shortest === longest ? shortest : `${shortest} to ${longest}`,
    `${percent(observed.value)} (${observed.count} of ${observed.of})`,
    percent(predicted),
  ];
  return section(
    "Success by length of run",
    el(
      "div.card.padded.figure",
      el("p", reading),
      chainChart(p, bands),
      el(
        "p.legend",
        el("span.observed", "Observed, with its likely range"),
        el("span.expected", "Expected from one step's success (pⁿ)"),
      ),
      table(["Steps", "Observed", "Expected"], bands.map(row)),
    ),
  );
}

function stops(counts) {
  const lines = Object.entries(counts).map(([reason, runs]) => [whyStopped(reason), digits(runs)]);
  return (
    lines.length > 0 &&
    section("Why runs did not complete", el("div.card.padded", table(["Reason", "Runs"], lines)))
  );
}

function tools(all) {
  const line = ({ name, failures, rejected }) => [
    label(name),
    `${failures.count} of ${failures.of}`,
    digits(rejected),
  ];
  const lines = all.map(line);
  return (
    lines.length > 0 &&
    section("Tools", el("div.card.padded", table(["Tool", "Failed", "Not allowed"], lines)))
  );
}

function advice({ text, evidence }) {
  return el("div.told", el("p", text), el("p.hint", evidence));
}

function table(headings, lines) {
  const cells = (tag) => (line) =>
    el(
      "tr",
      line.map((cell) => el(tag, cell)),
    );
  return el("table", el("thead", cells("th")(headings)), el("tbody", lines.map(cells("td"))));
}
