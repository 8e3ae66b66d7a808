// What has become of a request: its edits, each decision that was sent, and the call.

import { el, folded, section } from "./dom.js";
import { isEmpty, phrase, show } from "./values.js";
import { badge, facts, label, moment, stateName, tone } from "./words.js";

const CALLS = {
  stands: "It went through.",
  ok: "It went through.",
  running: "It is being done now.",
  held: "It has not begun.",
  asked_again: "It has not begun, because it needs another approval.",
  error: "It failed, and changed nothing.",
  rejected: "It was not done, because a later check refused it.",
  cancelled: "It was not done, because the run ended first.",
  unknown: "Nobody knows yet whether it went through.",
  not_happened: "It was begun, and then found not to have gone through.",
  undone: "It went through, and was later undone.",
  undo_failed: "It went through, and an attempt to undo it failed.",
};

export const callBadge = ({ status }) => badge(status);

export function callOutcome(call) {
  if (!call) return null;
  const { status, result, error, wait } = call;
  const told = (title, value) => !isEmpty(value) && el("div.told", el("h3", title), show(value));
  const parts = [told("What went wrong", error), told("Result", result)].filter(Boolean);
  return section(
    "What came of it",
    el(
      `p.notice.${tone(status)}`,
      CALLS[status] ?? stateName(status),
      wait && ` It waits for ${wait.text}.`,
    ),
    parts.length > 0 && el("div.card.steps", parts),
  );
}

export function editLine({ by, name, old, new: now }) {
  const change = [el("del", el("bdi", phrase(old))), " to ", el("ins", el("bdi", phrase(now)))];
  return el("p.hint", `${by} changed ${label(name)} from `, change);
}

export function editList(edits) {
  const row = ({ by, at, name, old, new: now }) =>
    el(
      "li.request",
      el("p", el("strong", label(name)), el("span.hint", ` changed by ${by}, ${moment(at)}`)),
      el(
        "div.change",
        el("div", el("h3", "Was"), show(old)),
        el("div", el("h3", "Became"), show(now)),
      ),
    );
  return (
    edits.length > 0 && section("What was edited", folded(el("ul.card.requests.edits"), edits, row))
  );
}

/** "ana approved it". */
export function deed({ by, approved, edit, happened, answer }) {
  const who = by ?? "Someone";
  if (approved) return `${who} approved it${isEmpty(edit) ? "" : " with changes"}`;
  if (approved === false) return `${who} rejected it`;
  if (happened !== null) return `${who} said that it ${happened ? "went" : "did not go"} through`;
  return answer === null
    ? `${who} sent a decision`
    : `${who} answered “${phrase(answer).slice(0, 100)}”`;
}

/** One decision that settled the request is told by the verdict, and needs no list. */
export function decisionList(decisions, isOpen) {
  const fate = ({ outcome }) =>
    outcome === "queued"
      ? isOpen
        ? "queued"
        : "ignored"
      : outcome === "ignored"
        ? outcome
        : "counted";
  const why = (each) =>
    each.outcome === "queued" && !isOpen ? "The request was closed by then." : each.ignored_because;
  const row = (each) =>
    el(
      "li.request",
      el("div.line.wrapping", el("strong", deed(each)), badge(fate(each))),
      fate(each) !== "counted" && !isEmpty(each.edit) && show(each.edit),
      why(each) && el("p.state.bad", why(each)),
      facts(moment(each.at), each.reason.slice(0, 300), each.signature && "signed"),
    );
  const isTold = decisions.length < 2 && decisions.every((each) => fate(each) === "counted");
  const sorted = decisions.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return !isTold && section("Decisions sent", folded(el("ul.card.requests.sent"), sorted, row));
}
