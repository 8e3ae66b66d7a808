// One step of a run: a line that opens to show all that went in and came out.

import { get } from "./api.js";
import { el, fill } from "./dom.js";
import { editLine } from "./fates.js";
import { inline, isEmpty, previewOf, show } from "./values.js";
import {
  badge,
  count,
  digits,
  facts,
  label,
  names,
  outcome,
  requestLink,
  stateName,
  tone,
} from "./words.js";

export function stepRow(runId, step, { extra, open } = {}) {
  const body = el("div.opened");
  const ontoggle = () => row.open && load(body, runId, step);
  const title = { model: "Thinking", question: step.name }[step.kind] ?? label(step.name);
  const where = step.path.length > 0 && el("span.path", step.path.join(" › "));
  const summary = el(
    "summary",
    el(`span.dot.${tone(step.status)}`, { role: "img", "aria-label": stateName(step.status) }),
    el(
      "div.what",
      el(
        "p",
        el("strong", title),
        where,
        standing(step),
        step.reused && el("span.hint", "from the earlier run"),
      ),
      el("p.preview", gist(step)),
    ),
    extra,
  );
  const row = el(`details.step.${step.kind}`, { ontoggle, open }, summary, body);
  return row;
}

function standing({ status, waits }) {
  const last = waits.at(-1);
  // A call also waits for a pause, a quota or a service, and then no person is awaited.
  if (status === "waiting" && (!last || last.outcome)) status = "held";
  if (last?.outcome && status !== "running") {
    const also = ["error", "undone", "unknown", "interrupted", "held"].includes(status)
      ? `, ${status === "held" ? "but" : "then"} ${stateName(status).toLowerCase()}`
      : "";
    return el(`span.state.${tone(status)}`, outcome(last.outcome, last.by) + also);
  }
  return status !== "ok" && el(`span.state.${tone(status)}`, stateName(status));
}

function gist({ kind, args, result, error, calls }) {
  if (kind === "model")
    return (
      error ??
      ((!isEmpty(result) && inline(result)) ||
        (calls.length > 0 && `Chose ${names(calls.map(label))}`))
    );
  const after = error ?? (!isEmpty(result) && inline(result));
  const before = !isEmpty(args) && inline(args);
  return [before, before && after && el("span.arrow", " → "), after];
}

/** A change that the run made, which opens as its step does. */
export function writeRow(runId, { step, tool, args, state, approved_by, note, reused }, edits = []) {
  const body = el("div.opened");
  const ontoggle = () => row.open && load(body, runId, { number: step, name: tool, waits: [] });
  const about = [
    approved_by.length > 0 && `Approved by ${names(approved_by)}`,
    reused && "made by the earlier run",
    note,
  ];
  const what = el(
    "div.what",
    el("p", el("strong", label(tool)), edits.length > 0 && el("span.badge.wait", "Edited")),
    previewOf(args),
    edits.map(editLine),
    facts(...about),
  );
  const row = el("details.write", { ontoggle }, el("summary", what, badge(state)), body);
  return row;
}

async function load(body, runId, step) {
  const requests = step.waits.map((wait) =>
    el(
      "a",
      { href: requestLink(runId, wait.request_id) },
      wait.outcome ? "See the decision" : "Decide this",
    ),
  );
  if (step.kind === "question") return fill(body, facts(...requests));
  if (!body.firstChild) fill(body, el("p.hint", "Loading…"));
  try {
    const whole = await get("step", { run_id: runId, number: step.number });
    const tokens =
      whole.usage && `${digits(whole.usage.input_tokens + whole.usage.output_tokens)} tokens`;
    const attempts = whole.attempts > 1 && count(whole.attempts, "attempt");
    return fill(
      body,
      parts(whole),
      facts(`Step ${step.number}`, step.name, tokens, attempts, ...requests),
    );
  } catch (error) {
    return fill(body, el("p.notice.bad", error.message));
  }
}

function parts({ args, result, error, reply }) {
  const part = (title, value) => !isEmpty(value ?? null) && [el("h3", title), show(value)];
  return [
    part("Given", args),
    part("Result", result),
    part("It said", reply?.content),
    reply?.tool_calls.map((call) => part(`It chose ${label(call.name)}`, call.args)),
    part("What went wrong", error),
  ];
}
