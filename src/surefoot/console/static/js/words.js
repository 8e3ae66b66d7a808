// How things are said to people who are not engineers.

import { query } from "./api.js";
import { el } from "./dom.js";

const STATES = {
  running: ["Running", "active"],
  waiting: ["Waiting for a person", "wait"],
  completed: ["Completed", "good"],
  stopped: ["Stopped", "warn"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "plain"],
  paused: ["Paused", "wait"],
  stalled: ["Stalled", "bad"],
  terminated: ["Terminated", "bad"],
  unsettled: ["Changes to check", "warn"],
  retried: ["Retried", "plain"],
  interrupted: ["Interrupted", "plain"],
  held: ["Not begun", "wait"],
  asked_again: ["Asked again", "wait"],
  queued: ["Queued", "wait"],
  cancel_queued: ["Cancel queued", "warn"],
  counted: ["Counted", "good"],
  ignored: ["Did not count", "bad"],
  served: ["Has a worker", "good"],
  unserved: ["No worker", "bad"],
  ok: ["Done", "good"],
  done: ["Done", "good"],
  error: ["Failed", "bad"],
  rejected: ["Not allowed", "bad"],
  unknown: ["Outcome unknown", "warn"],
  undone: ["Undone", "plain"],
  skipped: ["Skipped", "plain"],
  ahead: ["Not started", "plain"],
  stands: ["Done", "good"],
  not_happened: ["Did not happen", "plain"],
  undo_failed: ["Could not be undone", "bad"],
  approval: ["Approval", "wait"],
  in_doubt: ["Check needed", "warn"],
  question: ["Question", "active"],
};

const STOPS = {
  max_turns: "It used all the turns that it is allowed",
  loop: "It was going round in circles",
  budget: "It used up its budget",
  deadline: "It ran out of time",
  history_limit: "It grew too long to go on",
  check_failed: "None of its answers passed the check",
  plan_failed: "None of its plans worked",
  search_exhausted: "Its search found no answer",
  model_error: "Its model gave no usable reply",
  in_doubt: "Nobody knows whether one of its actions went through",
  hook: "One of its own rules stopped it",
  error: "Something went wrong in its code",
  tool_error: "One of its tools failed",
  rejected: "A step that it needed was rejected",
  already_done: "What it was to do had already been done",
  quota: "It would have gone over a quota",
  guardrail: "One of its guardrails stopped it",
  refused: "It could not be started",
  cancelled: "Someone cancelled it",
  terminated: "Someone ended it in Temporal",
};

const OUTCOMES = {
  approved: "Approved",
  rejected: "Rejected",
  answered: "Answered",
  happened: "Marked as happened",
  not_happened: "Marked as not happened",
  open: "Still open",
  expired: "Nobody decided in time",
  withdrawn: "No longer needed",
};

const OUTCOME_TONES = {
  approved: "good",
  answered: "good",
  happened: "good",
  not_happened: "good",
  rejected: "bad",
  open: "wait",
};

const SPANS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];
const relative = new Intl.RelativeTimeFormat("en");
const whole = new Intl.NumberFormat("en");
const calendar = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  year: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  timeZoneName: "short",
});
const together = new Intl.ListFormat("en");

/** `order_id` and `orderId` as "Order ID". */
export function label(name) {
  const words = name
    .replace(/([a-z])([A-Z])(?=[a-z])/g, (_, before, after) => `${before} ${after.toLowerCase()}`)
    .replace(/(?<lead>[^_])_(?=[^_])/g, "$<lead> ")
    .replace(/\b(id|url|usd|eur|sku|iban|sql|api)\b/g, (word) => word.toUpperCase());
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export const stateName = (state) => STATES[state]?.[0] ?? label(state);
export const tone = (state) => STATES[state]?.[1] ?? "plain";
export const badge = (state) => el(`span.badge.${tone(state)}`, stateName(state));
export const whyStopped = (reason) => STOPS[reason] ?? label(reason ?? "");
export const names = (people) => together.format(people);
export const count = (number, noun) => `${digits(number)} ${noun}${+number === 1 ? "" : "s"}`;
export const digits = (number) => whole.format(number);
export const dollars = (amount) => `$${(+amount).toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
export const requestLink = (run_id, id) => `#/inbox${query({ run_id, id })}`;
export const runLink = (run_id) => `#/run${query({ run_id })}`;

export const outcomeTone = (how) => OUTCOME_TONES[how] ?? "plain";
export const moment = (instant) => calendar.format(new Date(instant));

/** A run that has left changes to check is never green. */
export function stateBadges({ name, unsettled_writes, retried }, hasOwnPause = false) {
  const check = unsettled_writes > 0 && `${count(unsettled_writes, "change")} to check`;
  const state =
    check && name === "completed"
      ? el("span.badge.warn", `Completed, ${check}`)
      : [badge(name), check && el("span.badge.warn", check)];
  const paused = hasOwnPause && name !== "paused" && badge("paused");
  return el("span.badges", state, paused, retried && badge("retried"));
}

export function outcome(how, people) {
  return (OUTCOMES[how] ?? label(how)) + (people.length ? ` by ${names(people)}` : "");
}

export function headline({ kind, tool, title }) {
  if (kind === "question") return title;
  return kind === "in_doubt" ? `Did “${label(tool)}” go through?` : label(tool);
}

export function duration(milliseconds) {
  if (milliseconds < 100) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 59_500)
    return `${(milliseconds / 1000).toFixed(milliseconds < 9_950 ? 1 : 0)} s`;
  const [unit, size] = SPANS.find(([, each]) => milliseconds >= 2 * each) ?? SPANS.at(-1);
  return count(Math.round(milliseconds / size), unit);
}

/** "5 minutes ago" or "in 2 hours", which `keepTime` keeps true. */
export function when(instant) {
  const title = new Date(instant).toLocaleString();
  return el("time", { datetime: instant, title }, fromNow(instant));
}

export function keepTime() {
  setInterval(() => {
    for (const time of document.querySelectorAll("time")) time.textContent = fromNow(time.dateTime);
  }, 15_000);
}

function fromNow(instant) {
  const ahead = new Date(instant) - Date.now();
  const span = SPANS.find(([, size]) => Math.abs(ahead) >= size);
  if (span) return relative.format(Math.trunc(ahead / span[1]), span[0]);
  return ahead > 5_000 ? "in under a minute" : "just now";
}

/** Short facts on one line, with dots between them. */
export function facts(...parts) {
  return el(
    "p.facts",
    parts.filter(Boolean).map((part) => el("span", part)),
  );
}

export function temporalLink(url) {
  const attributes = { href: url, target: "_blank", rel: "noreferrer" };
  return /^https?:/.test(url) && el("a", attributes, "Open in Temporal ↗");
}
