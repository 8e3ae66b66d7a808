// One run, live.

import { watch } from "./api.js";
import { el, empty, fill, section, slot } from "./dom.js";
import { requestRow } from "./inbox.js";
import { planGraph } from "./plan.js";
import { timeline } from "./timeline.js";
import { searchTree } from "./tree.js";
import { inline, isEmpty, show } from "./values.js";
import {
  badge,
  digits,
  dollars,
  duration,
  facts,
  label,
  names,
  runLink,
  temporalLink,
  tone,
  when,
  whyStopped,
} from "./words.js";

const MOST_LISTED = 20;

export function runPage({ run_id }, signal) {
  const toggled = [];
  const head = slot(heading);
  const end = slot(ending);
  const needs = slot(pendingRequests);
  const given = slot(task);
  const budget = slot(meters);
  const plans = slot((all, waitingAt) =>
    all.filter((plan) => plan.steps.length).map((plan) => planGraph(plan, waitingAt)),
  );
  const trees = slot((all) =>
    all.map((tree, index) => searchTree(tree, (toggled[index] ??= new Map()))),
  );
  const steps = timeline(run_id);
  const below = slot(children);
  const effects = slot(writes);
  const back = el("a.back", { href: "#/runs" }, "← Runs");
  const parts = [back, head, given, needs, end, budget, plans, trees, steps, below, effects];
  const element = el("div.page", parts);
  let latest;

  function changed(run) {
    if (!element.contains(head)) fill(element, parts);
    latest = run;
    head.show({ ...run, steps: null, plans: null, searches: null, task: null, output: null });
    given.show(run.task, run.caller);
    needs.show(run.pending);
    end.show(run.state, run.stop_reason, run.report, run.output, run.stalled);
    budget.show(run.budget);
    plans.show(
      run.plans,
      run.steps.filter((step) => step.status === "waiting").map((step) => step.path),
    );
    trees.show(run.searches);
    steps.show(run);
    below.show(run.children);
    effects.show(run.writes);
  }

  const refused = (error) => fill(element, back, empty("This run cannot be found", error.message));
  watch("run", { run_id }, { every: 1_000, signal, changed, refused });
  const clock = setInterval(
    () => latest && !latest.finished_at && !document.hidden && steps.show(latest),
    1_000,
  );
  signal.addEventListener("abort", () => clearInterval(clock));
  return { element };
}

function heading(run) {
  const { name, state, status, run_id, follows, parent, started_at, finished_at } = run;
  return el(
    "header",
    el("div.title", el("h1", label(name)), badge(state)),
    status && !finished_at && el("p.lede", status),
    facts(
      el("bdi", run_id),
      ["started ", when(started_at)],
      finished_at && `took ${duration(Date.parse(finished_at) - Date.parse(started_at))}`,
      follows && el("a", { href: runLink(follows) }, "Follows an earlier run"),
      parent && el("a", { href: runLink(parent) }, "Part of another run"),
      temporalLink(run.temporal_url),
    ),
  );
}

function task(value, caller) {
  const told = (title, what) => !isEmpty(what) && el("div.told", el("h3", title), show(what));
  return (
    !(isEmpty(value) && isEmpty(caller)) &&
    el("div.card.steps", told("The task", value), told("On behalf of", caller))
  );
}

function pendingRequests(pending) {
  const listed = pending.slice(0, MOST_LISTED).map((request) => el("li", requestRow(request)));
  return (
    pending.length > 0 &&
    section("Waiting for a person", el("ul.card.requests", listed), rest(pending, "in the inbox"))
  );
}

function ending(state, reason, report, output, stalled) {
  if (stalled) {
    const advice =
      "This run is paused by a change to its code. Nothing is lost: it goes on once an engineer rolls the change back.";
    return section(
      "Paused",
      el("p.notice.warn", advice),
      el("div.card.padded.report", show(stalled)),
    );
  }
  if (state === "completed")
    return !isEmpty(output) && section("Result", el("div.card.padded", show(output)));
  return (
    report &&
    section(
      "Report",
      el(`p.notice.${tone(state)}`, `${whyStopped(reason)}.`),
      el("div.card.padded.report", show(report)),
    )
  );
}

function meters({ usage, max_turns, max_tokens, max_cost_usd, deadline_at }) {
  if (!usage.turns && !deadline_at) return null;
  const tokens = usage.input_tokens + usage.output_tokens;
  return section(
    "Budget used",
    el(
      "div.tiles",
      meter("Turns", usage.turns, max_turns, digits),
      meter(usage.estimated ? "Tokens, estimated" : "Tokens", tokens, max_tokens, digits),
      (usage.cost_usd ?? max_cost_usd) !== null &&
        meter("Cost", usage.cost_usd ?? 0, max_cost_usd, dollars),
      deadline_at && el("div.card.tile", el("h3", "Deadline"), el("strong", when(deadline_at))),
    ),
  );
}

function meter(title, used, most, spell) {
  const share = most && Math.min(used / most, 1);
  const level = el(share > 0.8 ? "span.warn" : "span.good", {
    style: { width: `${100 * share}%` },
  });
  return el(
    "div.card.tile",
    el("h3", title),
    el("p", el("strong", spell(used)), most && el("span.hint", ` of ${spell(most)}`)),
    most && el("div.meter", level),
  );
}

function writes(all) {
  // What needs a person's attention must not be among those left out.
  const worrying = (write) => ["unknown", "undo_failed"].includes(write.state);
  const listed = [...all].sort((a, b) => worrying(b) - worrying(a)).slice(0, MOST_LISTED);
  const row = ({ tool, args, state, approved_by, note }) =>
    el(
      "li.request",
      el("div.line", el("strong", label(tool)), badge(state)),
      el("p.preview", inline(args)),
      facts(approved_by.length > 0 && `Approved by ${names(approved_by)}`, note),
    );
  return (
    all.length > 0 &&
    section(
      "What it changed",
      el("ul.card.requests", listed.map(row)),
      rest(all, "in the timeline"),
    )
  );
}

function children(all) {
  const link = (id) => el("a", { href: runLink(id) }, el("bdi", id));
  const row = ({ name, run_id, count, tally }) =>
    el(
      "li.request",
      el("div.line", el("strong", label(name))),
      facts(
        run_id ? link(run_id) : `${digits(count)} runs`,
        ...Object.entries(tally.statuses).map(([status, n]) => `${digits(n)} ${status}`),
      ),
      tally.failures.map((failure) => el("p.preview", link(failure.run_id), ` ${failure.why}`)),
    );
  return (
    all.length > 0 &&
    section(
      "Child runs",
      el("ul.card.requests", all.slice(0, MOST_LISTED).map(row)),
      rest(all, "in the list of runs"),
    )
  );
}

function rest(all, where) {
  return (
    all.length > MOST_LISTED &&
    el("p.hint", `${digits(all.length - MOST_LISTED)} more are ${where}.`)
  );
}
