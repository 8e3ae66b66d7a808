// For whoever is on call: pauses, task queues, schedules, and the record of who did what.

import { watch } from "./api.js";
import { button, el, folded, section, slot } from "./dom.js";
import { pausesInForce, pauseWidely, pausing, resume, scopeOf } from "./pauses.js";
import { may, queueName, session } from "./session.js";
import { inline, isEmpty } from "./values.js";
import { badge, count, digits, facts, label, moment, runLink, when } from "./words.js";

const DID = {
  cancel: "cancelled",
  pause: "paused",
  resume: "resumed",
  retry: "retried",
  send: "sent a message to",
};

export function operationsPage(_, signal) {
  const [paused, schedules, record] = [slot(pauseList), slot(scheduleList), slot(recordOfAll)];
  const element = el("div.page", el("h1", "Operations"), paused, queueList(), schedules, record);
  const latest = { operations: [], pauses: [] };

  function changed(answer) {
    Object.assign(latest, answer);
    record.show(latest.operations, latest.pauses);
  }

  const showPauses = () => paused.show(pausesInForce());
  pausing.addEventListener("change", showPauses, { signal });
  showPauses();
  watch(
    "schedules",
    {},
    { every: 10_000, signal, changed: (all) => schedules.show(all.schedules) },
  );
  watch("operations", {}, { every: 4_000, signal, changed });
  watch("pauses", { resumed: true }, { every: 4_000, signal, changed });
  return { element };
}

function list(items, draw, otherwise) {
  if (!items.length) return el("p.card.padded.nothing", otherwise);
  return folded(el("ul.card.requests"), items, (item) => el("li.request", draw(item)));
}

function pauseList(pauses) {
  const row = (pause) => [
    el(
      "div.line.wrapping",
      el("strong", pause.run_id ? ["The run ", idLink(pause.run_id)] : capital(scopeOf(pause))),
      may("operate") && button(".small", "Resume…", () => resume(pause)),
    ),
    facts(pause.by && `Paused by ${pause.by}`, when(pause.at), pause.reason),
  ];
  return section(
    ["Pauses", may("operate") && button(".small", "Pause…", pauseWidely)],
    list(pauses, row, "Nothing is paused."),
  );
}

function queueList() {
  const row = ({ name, has_worker }) =>
    el("div.line", el("strong", name), badge(has_worker ? "served" : "unserved"));
  return section("Task queues", list(session.task_queues, row));
}

function scheduleList(schedules) {
  const row = (each) => [
    el("div.line", el("strong", each.id), each.paused && badge("paused")),
    !isEmpty(each.task) && el("p.preview", inline(each.task)),
    facts(
      label(each.name),
      queueName(each.task_queue),
      each.cron && [el("code", each.cron), ` in ${each.timezone}`],
      each.every && `every ${period(each.every)}`,
      !each.paused && each.next_at && `next at ${moment(each.next_at)}`,
      each.skipped > 0 && `${digits(each.skipped)} skipped, as a run was still open`,
      each.last_run_id && el("a", { href: runLink(each.last_run_id) }, "Its last run"),
    ),
  ];
  return section("Schedules", list(schedules, row, "There are no schedules."));
}

/** "P1DT2H" as "1 day 2 hours". */
function period(iso) {
  const units = { Y: "year", D: "day", H: "hour", M: "minute", S: "second" };
  return [...iso.matchAll(/([\d.]+)([YDHMS])/g)]
    .map(([, n, unit]) => count(n, units[unit]))
    .join(" ");
}

function recordOfAll(operations, pauses) {
  // The console records the pauses of single runs with its other actions.
  const wide = pauses
    .filter((pause) => !pause.run_id)
    .flatMap((pause) => [
      { ...pause, action: "pause", scope: scopeOf(pause) },
      ...(pause.resumed ? [{ ...pause.resumed, action: "resume", scope: scopeOf(pause) }] : []),
    ]);
  const all = [...operations, ...wide].sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  const row = (each) => {
    const { scope, run_ids, count: total } = each;
    const more = total > run_ids?.length && `and ${digits(total - run_ids.length)} more`;
    return [
      operationLine(each, scope ?? count(total, "run")),
      run_ids && facts(...run_ids.map(idLink), more),
    ];
  };
  return section("Who did what", list(all, row, "Nobody has acted on a run yet."));
}

export function recordOfRun(operations) {
  const row = (each) => operationLine(each, "this run");
  return operations.length > 0 && section("Who did what", list(operations.toReversed(), row));
}

function operationLine({ action, by, at, reason, text, error }, what) {
  return [
    el(
      "div.line.wrapping",
      el(
        "strong",
        `${by || "Someone"} ${error ? `tried to ${action === "send" ? "send a message to" : action}` : DID[action]} ${what}`,
      ),
      error && badge("error"),
    ),
    text && el("blockquote", text),
    facts(moment(at), reason, error),
  ];
}

const idLink = (id) => el("a", { href: runLink(id) }, el("bdi", id));
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
