// One request: what will be done, why, what led there, and the way to decide it.

import { watch } from "./api.js";
import { decisionPanel } from "./decide.js";
import { button, el, empty, fill, section, slot } from "./dom.js";
import { currentName } from "./person.js";
import { member } from "./schema.js";
import { stepRow } from "./steps.js";
import { isEmpty, show, showArguments } from "./values.js";
import { markSettled } from "./waiting.js";
import {
  badge,
  count,
  facts,
  headline,
  label,
  names,
  outcome,
  runLink,
  temporalLink,
  when,
} from "./words.js";

const TONES = {
  approved: "good",
  answered: "good",
  happened: "good",
  not_happened: "good",
  rejected: "bad",
};

export function requestPage(which, signal, next) {
  const head = slot(heading);
  const what = slot(subject);
  const story = slot(background);
  const foot = el("div.foot");
  const back = el("a.back", { href: "#/inbox" }, "← Inbox");
  const element = el("article", el("div.body", back, head, what, story), foot);
  let seen,
    panel,
    tried = false,
    refusal = null;

  function changed(view) {
    // What a person is reading is never swapped under their hand: they ask for the new details.
    const ownEdit = tried && view.request.approved_by[0] === currentName();
    if (seen && !view.decided && !ownEdit && view.request.revision !== seen.request.revision) {
      panel = null;
      fill(
        foot,
        outdated(view, () => draw(view)),
      );
    } else {
      draw(view);
    }
  }

  function draw(view) {
    const { request, decided, name, description, effect } = view;
    const [first, revised] = [!seen, request.revision !== seen?.request.revision];
    seen = view;
    head.show(request, name, description, !decided);
    what.show(request, effect, !decided);
    story.show({
      ...view,
      request: { run_id: request.run_id, caller: request.caller },
      decided: null,
    });
    if (decided) {
      const hadFocus = foot.contains(document.activeElement) || tried;
      markSettled(request);
      fill(foot, settled(request, decided, next, refusal));
      if (hadFocus) foot.querySelector("button").focus();
    } else if (panel && !revised) {
      panel.update(request);
    } else {
      panel = decisionPanel(request, { sending: () => (tried = true), sent, next });
      fill(foot, panel.element);
    }
    if (first && !document.activeElement.matches("input"))
      head.querySelector("h1").focus({ preventScroll: true });
  }

  function sent(status) {
    refusal = status;
    if (seen.decided) draw(seen);
    else refresh();
  }

  const refused = (error) =>
    fill(element, el("div.body", back, empty("This request cannot be found", error.message)));
  const refresh = watch("request", which, { every: 1_500, signal, changed, refused });
  return element;
}

function heading(request, name, description, open) {
  const expires = open && request.expires_at && ["expires ", when(request.expires_at)];
  const escalates = open &&
    request.escalates_at && [
      `${request.escalated ? "escalated" : "escalates"} to ${names(request.escalates_to)} `,
      when(request.escalates_at),
    ];
  return el(
    "header",
    facts(badge(request.kind), label(name), ["asked ", when(request.requested_at)], escalates, expires),
    el("h1", { tabindex: -1, dir: "auto" }, headline(request).slice(0, 300)),
    description && el("div.lede", show(description.split("\n\n")[0])),
  );
}

function subject(request, effect, open) {
  const { kind, title, args, reason, details, revision } = request;
  const form = kind === "approval" ? request.form : null;
  if (kind === "question") {
    const whole = [title.length > 300 && title, details].filter(Boolean).join("\n\n");
    return whole && el("div.card.padded", show(whole));
  }
  const describe = (name) => member(form?.properties, name)?.description?.slice(0, 200);
  const values = el(
    "div.card.arguments",
    isEmpty(args) ? el("div.nothing", "It needs no details.") : showArguments(args, describe),
  );
  if (kind === "in_doubt") {
    const advice =
      "This was started, but no answer came back. Look in the system that it acts on, and say what you find.";
    return [
      open && el("p.notice.warn", advice),
      section("What was tried", values),
      section(
        "What is known",
        el("div.card.padded", show([reason, details].filter(Boolean).join("\n"))),
      ),
    ];
  }
  return [
    details && el("div.notice.warn", el("strong", "Read this first. "), show(details)),
    section(
      [
        open ? "What will be done" : "Details",
        open && effect === "irreversible" && el("span.badge.bad", "Cannot be undone"),
      ],
      values,
      revision > 0 && el("p.hint", "A person has changed these details since the agent asked."),
    ),
    reason && section("Why the agent wants this", el("blockquote", show(reason))),
  ];
}

function background({ request, task, messages, steps, earlier_steps, temporal_url }) {
  const told = (title, value) => !isEmpty(value) && el("div.told", el("h3", title), show(value));
  const earlier =
    earlier_steps > 0 &&
    el("a.earlier", { href: runLink(request.run_id) }, count(earlier_steps, "earlier step"));
  const parts = [
    told("The task", task),
    told("On behalf of", request.caller),
    messages.map((message) => told("Someone added", message)),
    earlier,
    steps.map((step) => stepRow(request.run_id, step)),
  ]
    .flat()
    .filter(Boolean);
  return [
    parts.length > 0 && section("What led here", el("div.card.steps", parts)),
    facts(
      el("a", { href: runLink(request.run_id) }, "See the whole run"),
      temporalLink(temporal_url),
    ),
  ];
}

function outdated({ request }, showNew) {
  const text = `${names(request.approved_by) || "Someone"} changed the details while you were looking.`;
  return el(
    "div.verdict.warn",
    { role: "alert" },
    el("strong", text),
    button(".primary", "Show the new details", showNew),
  );
}

function settled(request, decided, next, refusal) {
  const people =
    decided.outcome === "approved" ? request.approved_by : [decided.by].filter(Boolean);
  const said = decided.outcome === "answered" ? decided.value : decided.reason;
  return el(
    `div.verdict.${TONES[decided.outcome] ?? "plain"}`,
    { role: "status" },
    el(
      "div",
      el("strong", outcome(decided.outcome, people)),
      " ",
      when(decided.at),
      !isEmpty(said) && el("div", show(said)),
      refusal === 409 &&
        !people.includes(currentName()) &&
        el("p", "Your own decision changed nothing."),
    ),
    button(".primary", "Next request", next),
  );
}
