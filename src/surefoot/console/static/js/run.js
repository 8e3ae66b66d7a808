// One run, live.

import { query, watch } from "./api.js";
import { button, el, empty, fill, folded, section, slot } from "./dom.js";
import { requestRow } from "./inbox.js";
import { liveText } from "./live.js";
import { ACTIONS, operate } from "./operate.js";
import { recordOfRun } from "./operations.js";
import { byWhom, ownPause, pausing, refreshPauses } from "./pauses.js";
import { planSections } from "./plan.js";
import { may, queueName } from "./session.js";
import { writeRow } from "./steps.js";
import { timeline } from "./timeline.js";
import { searchTree } from "./tree.js";
import { isEmpty, show } from "./values.js";
import {
  count,
  digits,
  dollars,
  duration,
  facts,
  label,
  moment,
  runLink,
  stateBadges,
  temporalLink,
  tone,
  when,
  whyStopped,
} from "./words.js";

const WAITS = {
  event: "An event",
  outage: "An outage",
  pause: "A pause",
  key: "Another call with the same key",
  quota: "A quota",
  child: "Child runs",
};

export function runPage({ run_id }, signal) {
  const toggled = [];
  const head = slot(heading);
  const end = slot(ending);
  const needs = slot(pendingRequests);
  const given = slot(task);
  const budget = slot(meters);
  const opened = new Set();
  const plans = slot((all, waitingAt) =>
    planSections(
      all.filter((plan) => plan.steps.length),
      waitingAt,
      opened,
    ),
  );
  const trees = slot((all) =>
    all.map((tree, index) => searchTree(tree, (toggled[index] ??= new Map()))),
  );
  const steps = timeline(run_id);
  const below = slot((all) => children(run_id, all));
  const effects = slot((all, edits) => writes(run_id, all, edits));
  const [actions, waits, heard, record] = [controls, waitList, arrivals, recordOfRun].map(slot);
  const live = liveText(run_id, signal);
  const back = el("a.back", { href: "#/runs" }, "← Runs");
  const parts = [
    [back, head, actions, given, end, needs, waits, live, budget],
    [plans, trees, steps, below, effects, heard, record],
  ];
  const element = el("div.page", parts);
  let latest;

  function changed(run) {
    if (!element.contains(head)) fill(element, parts);
    latest = run;
    head.show({ ...run, steps: null, plans: null, searches: null, task: null, output: null });
    given.show(run.task, run.caller);
    needs.show(run.pending);
    end.show(run.state, run.stop_reason, run.account, run.advice, run.output, run.stalled);
    showControls();
    waits.show(run.waits);
    live.show(run.steps);
    heard.show(run.arrivals);
    budget.show(run.budget);
    plans.show(
      run.plans,
      run.steps.filter((step) => step.waits.some((wait) => !wait.outcome)).map((step) => step.path),
    );
    trees.show(run.searches);
    steps.show(run);
    below.show(run.children);
    effects.show(run.writes, run.edits);
  }

  function showControls() {
    const own = ownPause(run_id);
    if (latest)
      actions.show(possible(latest, own), !latest.finished_at && own, latest.cancel_queued);
  }

  function controls(offered, pause, cancelQueued) {
    const act = async (action) => {
      await operate(action, [run_id]);
      for (const refresh of [refreshRun, refreshRecord, refreshPauses]) refresh();
    };
    const buttons = offered.map((action) =>
      button(".small", `${ACTIONS[action].verb}…`, () => act(action)),
    );
    return [
      cancelQueued &&
        el("p.notice.warn", "A cancel is queued. It takes effect when the agent is running again."),
      pause &&
        el(
          "p.notice.wait",
          `This run is paused${byWhom(pause)}. It takes no further step until it is resumed.`,
        ),
      may("operate") && offered.length > 0 && el("div.buttons", buttons),
    ];
  }

  const refused = (error) => fill(element, back, empty("This run cannot be found", error.message));
  const refreshRun = watch("run", { run_id }, { every: 1_000, signal, changed, refused });
  const recorded = ({ operations }) => record.show(operations);
  const refreshRecord = watch(
    "operations",
    { run_id },
    { every: 5_000, signal, changed: recorded, refused },
  );
  pausing.addEventListener("change", showControls, { signal });
  const clock = setInterval(
    () => latest && !latest.finished_at && !document.hidden && steps.show(latest),
    1_000,
  );
  signal.addEventListener("abort", () => clearInterval(clock));
  return { element };
}

function heading(run) {
  const { name, status, run_id, follows, parent, started_at, finished_at } = run;
  const { retry_of, forked_from, forked_at, superseded_by, missing_steps } = run;
  const link = (id, text) => id && el("a", { href: runLink(id) }, text);
  return el(
    "header",
    el("div.title", el("h1", label(name)), stateBadges(run.display_state)),
    status && !finished_at && !run.waits.length && el("p.lede", status),
    facts(
      el("bdi", run_id),
      queueName(run.task_queue),
      ["started ", when(started_at)],
      finished_at && `took ${duration(Date.parse(finished_at) - Date.parse(started_at))}`,
      link(follows, "Follows an earlier run"),
      link(retry_of, "A retry of an earlier run"),
      !retry_of && link(forked_from, `A fork of an earlier run, from its step ${forked_at}`),
      link(superseded_by, "Open its retry"),
      link(parent, "Part of another run"),
      missing_steps > 0 && `its first ${count(missing_steps, "step")} no longer kept`,
      temporalLink(run.temporal_url),
    ),
  );
}

function possible({ finished_at, state, superseded_by, missing_steps, cancel_queued }, pause) {
  if (cancel_queued) return pause ? ["resume"] : [];
  if (!finished_at) return [pause ? "resume" : "pause", "send", "cancel"];
  return state === "completed" || superseded_by || missing_steps ? [] : ["retry"];
}

function waitList(waits) {
  const row = ({ kind, text, since, until }) =>
    el(
      "li.request",
      el("strong", `Waiting for ${text}`),
      facts(WAITS[kind], ["since ", when(since)], until && ["gives up ", when(until)]),
    );
  return waits.length > 0 && section("Waiting", folded(el("ul.card.requests"), waits, row));
}

function arrivals(all) {
  const row = ({ at, kind, name, value }) => {
    const title = {
      message: "A message",
      event: `The event “${name}”`,
      ignored: `${name ? `The event “${name}”` : "An event"} was ignored`,
      timed_out: `The event “${name}” did not come in time`,
    }[kind];
    return el("div.told", el("h3", `${title} · ${moment(at)}`), !isEmpty(value) && show(value));
  };
  return (
    all.length > 0 &&
    section("Messages and events", folded(el("div.card.steps"), all.toReversed(), row))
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
  const row = (request) => el("li", requestRow(request));
  return (
    pending.length > 0 &&
    section("Waiting for a person", folded(el("ul.card.requests"), pending, row))
  );
}

function ending(state, reason, account, advice, output, stalled) {
  if (stalled) {
    const meaning =
      "This run cannot go on with the code that is deployed. Nothing is lost: it goes on once an engineer rolls the change back. A cancel takes effect only then. Otherwise, terminate it in Temporal, and retry it here.";
    return section(
      "Stalled",
      el("p.notice.bad", meaning),
      el("div.card.padded.report", show(stalled)),
    );
  }
  if (state === "completed") {
    return [
      advice &&
        el(
          "p.notice.warn",
          `It completed, but not all of its changes are accounted for. ${advice}`,
        ),
      !isEmpty(output) && section("Result", el("div.card.padded", show(output))),
    ];
  }
  return (
    account &&
    section(
      "Report",
      el(`p.notice.${tone(state)}`, el("strong", `${whyStopped(reason)}.`), ` ${advice}`),
      el("div.card.padded.report", show(account)),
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

function writes(runId, all, edits) {
  // What needs a person's attention comes first.
  const worrying = (write) => ["unknown", "undo_failed"].includes(write.state);
  const sorted = all.toSorted((a, b) => worrying(b) - worrying(a) || a.step - b.step);
  const row = (write) => writeRow(runId, write, edits[write.step]);
  return all.length > 0 && section("What it changed", folded(el("div.card.steps"), sorted, row));
}

function children(runId, all) {
  const link = (id) => el("a", { href: runLink(id) }, el("bdi", id));
  const row = ({ name, run_id, count: total, tally, finished_at }) => {
    const ended = Object.entries(tally.statuses);
    const left = total - ended.reduce((sum, [, n]) => sum + n, 0);
    return el(
      "li.request",
      el("div.line", el("strong", label(name))),
      facts(
        run_id ? link(run_id) : count(total, "run"),
        ...ended.map(([status, n]) => `${digits(n)} ${status}`),
        left > 0 && `${digits(left)} ${finished_at ? "not started" : "not counted yet"}`,
      ),
      tally.failures.map((failure) => el("p.preview", link(failure.run_id), ` ${failure.why}`)),
    );
  };
  const listed = el("a.hint", { href: `#/runs${query({ parent: runId })}` }, "List them all");
  return (
    all.length > 0 && section(["Child runs", listed], folded(el("ul.card.requests"), all, row))
  );
}
