// The history of decisions, newest first.

import { download, watch } from "./api.js";
import { button, el, empty, fill, rows, slot } from "./dom.js";
import { callBadge, editLine } from "./fates.js";
import { filterForm, gaps, PAGE_SIZE, pager } from "./filters.js";
import { queueName } from "./session.js";
import { isEmpty, phrase, previewOf } from "./values.js";
import { keyOf } from "./waiting.js";
import {
  count,
  facts,
  headline,
  label,
  moment,
  outcome,
  outcomeTone,
  requestLink,
} from "./words.js";

export function historyPage(first, signal) {
  let watching, parameters;
  const hint = "Person, task or any argument";
  const form = filterForm("history", "Search the decisions", hint, signal);
  const list = rows(el("ul.card.requests.decisions"), keyOf, (each) => el("li", decisionRow(each)));
  const [missing, before, after] = [slot(gaps), slot(summary), slot(ending)];
  const problem = el("p.notice.bad", { role: "alert", hidden: true });
  const element = el("div.page", el("h1", "History"), form, missing, before, problem, list, after);

  async function save(format) {
    if (!form.isApplied()) return;
    problem.hidden = true;
    try {
      await download("history/export", { ...parameters, format }, `decisions.${format}`);
    } catch (error) {
      fill(problem, error.message).hidden = false;
    }
  }

  function summary(total) {
    const exports = [
      button(".small", "Export CSV", () => save("csv")),
      button(".small", "Export JSON Lines", () => save("jsonl")),
    ];
    return (
      total > 0 && el("div.toolbar", facts(count(total, "request")), el("div.buttons", exports))
    );
  }

  function ending(total, given, error) {
    if (error) return empty("The decisions cannot be listed", error);
    if (total) return pager("history", given, total);
    return Object.keys(given).length
      ? empty("No decisions match", "Try other words, or fewer filters.")
      : empty("No decisions yet", "Each request appears here once someone has decided it.");
  }

  function update(given) {
    parameters = given;
    form.show(given);
    watching?.abort();
    watching = new AbortController();
    const changed = ({ decisions, total, names, coverage }, error) => {
      if (names) form.offer(names);
      missing.show(coverage);
      before.show(total);
      list.show(decisions);
      after.show(total, given, error);
    };
    const refused = (error) => changed({ decisions: [], total: 0 }, error.message);
    const options = { every: 5_000, signal: watching.signal, changed, refused };
    watch("history", { ...given, limit: PAGE_SIZE }, options);
  }

  signal.addEventListener("abort", () => watching.abort());
  update(first);
  return { element, update };
}

function decisionRow(line) {
  const { run_id, id, preview, by, edits, call, reason, answer, queued, ignored } = line;
  const verdict =
    line.outcome === "open" && by.length
      ? `${outcome("approved", by)}, and still open`
      : outcome(line.outcome, by);
  return el(
    "a.request",
    { href: requestLink(run_id, id) },
    el("div.line", el("strong", { dir: "auto" }, headline(line)), call && callBadge(call)),
    !isEmpty(preview) && previewOf(preview),
    el(
      "p",
      el(`span.state.${outcomeTone(line.outcome)}`, verdict),
      (reason || !isEmpty(answer)) && el("bdi.hint", ` “${reason || phrase(answer)}”`),
    ),
    edits.map(editLine),
    call?.error && el("p.preview", call.error),
    facts(
      moment(line.at),
      label(line.name),
      queueName(line.task_queue),
      queued > 0 && `${count(queued, "decision")} queued`,
      ignored > 0 && `${count(ignored, "decision")} did not count`,
    ),
  );
}
