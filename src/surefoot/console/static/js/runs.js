// Finding runs, and acting on all that were found.

import { query, watch } from "./api.js";
import { button, el, empty, fill, rows, slot } from "./dom.js";
import { parse } from "./exact.js";
import { filterForm, gaps, PAGE_SIZE, pager } from "./filters.js";
import { ACTIONS, operateOnAll } from "./operate.js";
import { ownPause, pausing, refreshPauses } from "./pauses.js";
import { may, queueName } from "./session.js";
import { inline, isEmpty, phrase } from "./values.js";
import {
  count,
  dollars,
  duration,
  facts,
  label,
  runLink,
  stateBadges,
  stateName,
  when,
  whyStopped,
} from "./words.js";

const STATES = [
  ...[undefined, "waiting", "running", "paused", "stalled", "completed", "stopped"],
  ...["failed", "terminated", "cancelled", "unsettled"],
];

export function runsPage(first, signal) {
  let watching,
    parameters,
    listed = [];
  const form = filterForm("runs", "Search the runs", "ID, task or any argument", signal);
  const chips = el("nav.chips", { "aria-label": "State" });
  const list = rows(
    el("ul.card.requests.runs"),
    (run) => run.id,
    (run) => el("li", runRow(run)),
  );
  const [before, after] = [slot(summary), slot(ending)];
  const missing = slot(gaps);
  const element = el("div.page", el("h1", "Runs"), form, chips, missing, before, list, after);

  function summary(total, { parent }) {
    const act = (action) =>
      form.isApplied() && operateOnAll(action, parameters).then(ask).then(refreshPauses);
    const buttons = Object.entries(ACTIONS).map(([action, { verb }]) =>
      button(".small", `${verb}…`, () => act(action)),
    );
    return el(
      "div.toolbar",
      facts(
        total > 0 && count(total, "run"),
        parent && ["child runs of ", el("a", { href: runLink(parent) }, el("bdi", parent))],
        parent && el("a", { href: "#/runs" }, "Show all runs"),
      ),
      total > 0 &&
        may("operate") &&
        el("div.buttons", { role: "group", "aria-label": "For all these runs" }, buttons),
    );
  }

  function ending(total, given, error) {
    if (error) return empty("These runs cannot be listed", error);
    if (total) return pager("runs", given, total);
    if (!Object.keys(given).length)
      return empty("No runs yet", "Runs appear as soon as they start.");
    return [
      empty("No runs match", "Try other words, or fewer filters."),
      given.q &&
        el("p.centred", el("a", { href: runLink(given.q.trim()) }, "Look it up as a run's id")),
    ];
  }

  function showList() {
    const marked = (run) => ({ ...run, paused: !run.finished_at && Boolean(ownPause(run.id)) });
    list.show(listed.map(marked));
  }

  let ask;
  function update(given) {
    parameters = given;
    form.show(given);
    fill(
      chips,
      STATES.map((state) => chip(state, given)),
    );
    watching?.abort();
    watching = new AbortController();
    // The buttons must not stand beside a count that is that of the last filter.
    before.show(0, given);
    const show = ({ runs, total, names, coverage }, error) => {
      if (names) form.offer(names);
      missing.show(coverage && { ...coverage, unread: given.q ? coverage.unread : 0 });
      before.show(total, given);
      listed = runs;
      showList();
      after.show(total, given, error);
    };
    const refused = (error) => show({ runs: [], total: 0 }, error.message);
    const options = { every: 3_000, signal: watching.signal, changed: show, refused };
    ask = watch("runs", { ...given, limit: PAGE_SIZE }, options);
  }

  signal.addEventListener("abort", () => watching.abort());
  pausing.addEventListener("change", showList, { signal });
  update(first);
  return { element, update };
}

function chip(state, given) {
  const href = `#/runs${query({ ...given, state, offset: null })}`;
  const attributes = { href, "aria-current": String(state === given.state) };
  return el("a.chip", attributes, state ? stateName(state) : "All");
}

function runRow(run) {
  const { id, name, task, caller, started_at, finished_at, stop_reason, usage, waits } = run;
  return el(
    "a.request",
    { href: runLink(id) },
    el("div.line", el("strong", label(name)), stateBadges(run.display_state, run.paused)),
    el("p.preview", { dir: "auto" }, readable(task)),
    waits.length > 0 && el("p.preview", `Waiting for ${waits[0].text}`),
    facts(
      el("bdi", id),
      queueName(run.task_queue),
      !isEmpty(caller) && el("bdi", `for ${phrase(caller).slice(0, 80)}`),
      when(started_at),
      finished_at && `took ${duration(Date.parse(finished_at) - Date.parse(started_at))}`,
      usage?.cost_usd > 0 && dollars(usage.cost_usd),
      run.parent && "child run",
      stop_reason && whyStopped(stop_reason),
    ),
  );
}

/** A flow's task is listed as the beginning of its JSON. */
function readable(task) {
  try {
    return task === "null" ? "" : /^[[{]/.test(task) ? inline(parse(task)) : task;
  } catch {
    return task;
  }
}
