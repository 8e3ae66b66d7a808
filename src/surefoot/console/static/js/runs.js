// The list of runs, newest first.

import { query, watch } from "./api.js";
import { button, el, empty, fill, rows } from "./dom.js";
import { parse } from "./exact.js";
import { inline } from "./values.js";
import {
  badge,
  dollars,
  duration,
  facts,
  label,
  runLink,
  stateName,
  when,
  whyStopped,
} from "./words.js";

const FILTERS = [undefined, "waiting", "running", "completed", "stopped", "failed", "cancelled"];
const AT_ONCE = 100;
const MOST = 1_000;

export function runsPage(parameters, signal) {
  let watching;
  const filters = FILTERS.map((state) =>
    el("a.chip", { href: `#/runs${query({ state })}` }, state ? stateName(state) : "All"),
  );
  const list = rows(
    el("ul.card.requests.runs"),
    (run) => run.id,
    (run) => el("li", runRow(run)),
  );
  const after = el("div");
  const element = el(
    "div.page",
    el("h1", "Runs"),
    el("nav.chips", { "aria-label": "State" }, filters),
    list,
    after,
  );

  function follow(state, limit) {
    watching?.abort();
    watching = new AbortController();
    const changed = ({ runs }) => {
      list.show(runs);
      if (!runs.length)
        fill(
          after,
          empty(
            "No runs here",
            state ? "No run is in this state now." : "Runs appear as soon as they start.",
          ),
        );
      else if (runs.length === MOST)
        fill(after, el("p.hint", "These are the latest. Temporal has the older ones."));
      else
        fill(
          after,
          runs.length === limit &&
            button(".wide", "Show more", () => follow(state, limit + AT_ONCE)),
        );
    };
    const refused = (error) => fill(after, empty("These runs cannot be listed", error.message));
    watch("runs", { state, limit }, { every: 3_000, signal: watching.signal, changed, refused });
  }

  function update({ state }) {
    filters.forEach((filter, index) =>
      filter.setAttribute("aria-current", FILTERS[index] === state),
    );
    follow(state, AT_ONCE);
  }

  signal.addEventListener("abort", () => watching.abort());
  update(parameters);
  return { element, update };
}

function runRow({ id, name, state, task, started_at, finished_at, stop_reason, usage }) {
  return el(
    "a.request",
    { href: runLink(id) },
    el("div.line", el("strong", label(name)), badge(state)),
    el("p.preview", { dir: "auto" }, readable(task)),
    facts(
      el("bdi", id),
      when(started_at),
      finished_at && `took ${duration(Date.parse(finished_at) - Date.parse(started_at))}`,
      usage?.cost_usd > 0 && dollars(usage.cost_usd),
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
