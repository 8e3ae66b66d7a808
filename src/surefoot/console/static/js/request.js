// One request: what will be done, why, what led there, and the way to decide it.

import { watch } from "./api.js";
import { decisionPanel } from "./decide.js";
import { button, el, empty, fill, section, slot } from "./dom.js";
import { callOutcome, decisionList, editList } from "./fates.js";
import { currentName } from "./person.js";
import { hasUntrusted, sources } from "./provenance.js";
import { sourceNotice } from "./rejections.js";
import { member } from "./schema.js";
import { stepRow } from "./steps.js";
import { quotaList, quotaWarning, terms, twinNotice } from "./terms.js";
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
  outcomeTone,
  runLink,
  temporalLink,
  when,
} from "./words.js";

export function requestPage(which, signal, next) {
  const head = slot(heading);
  const what = slot(subject);
  const story = slot(background);
  const [result, edited, sentSoFar] = [slot(callOutcome), slot(editList), slot(decisionList)];
  const [twins, rules, quotas] = [
    slot(twinNotice),
    slot((request) => request && terms(request)),
    slot(quotaList),
  ];
  const [origin, warning] = [slot(sourceNotice), slot(quotaWarning)];
  const parts = [head, origin, twins, result, edited, what, sentSoFar, rules, quotas, story];
  const whileOpen = new AbortController();
  const foot = el("div.foot");
  const back = el("a.back", { href: "#/inbox" }, "← Inbox");
  const element = el("article", el("div.body", back, parts), foot);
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
    origin.show(view.source);
    what.show(request, effect, !decided);
    result.show(view.call);
    edited.show(view.edits);
    sentSoFar.show(view.decisions, !decided);
    rules.show(!decided && request);
    const { task, messages, steps, earlier_steps, temporal_url } = view;
    const about = { run_id: request.run_id, caller: request.caller };
    story.show({ request: about, task, messages, steps, earlier_steps, temporal_url });
    if (decided) {
      whileOpen.abort();
      showRelated({ twins: [], twin_count: 0, quotas: [] });
      const hadFocus =
        foot.contains(document.activeElement) ||
        (tried && document.activeElement === document.body);
      markSettled(request);
      fill(foot, settled(request, decided, next, refusal));
      if (hadFocus) foot.querySelector("button").focus();
    } else if (view.cancel_queued) {
      panel = null;
      fill(foot, cancelling(next));
    } else if (panel && !revised) {
      panel.update(view);
    } else {
      panel = decisionPanel(view, { sending: () => (tried = true), sent, next, warning });
      fill(foot, panel.element);
    }
    if (first && !document.activeElement.matches("input"))
      head.querySelector("h1").focus({ preventScroll: true });
  }

  function showRelated(related) {
    twins.show(related.twins, related.twin_count);
    quotas.show(related.quotas);
    warning.show(related.quotas);
  }

  function sent(status) {
    refusal = status;
    if (seen.decided) draw(seen);
    else refresh();
  }

  const refused = (error) =>
    fill(element, el("div.body", back, empty("This request cannot be found", error.message)));
  const refresh = watch("request", which, { every: 1_500, signal, changed, refused });
  const open = AbortSignal.any([signal, whileOpen.signal]);
  watch("related", which, { every: 4_000, signal: open, changed: showRelated });
  return element;
}

function heading(request, name, description, open) {
  const expires = open && request.expires_at && ["expires ", when(request.expires_at)];
  return el(
    "header",
    facts(badge(request.kind), label(name), ["asked ", when(request.requested_at)], expires),
    el("h1", { tabindex: -1, dir: "auto" }, headline(request).slice(0, 300)),
    description && el("div.lede", show(description.split("\n\n")[0])),
  );
}

function subject(request, effect, open) {
  const { kind, title, args, reason, details, provenance } = request;
  const form = kind === "approval" ? request.form : null;
  if (kind === "question") {
    const whole = [title.length > 300 && title, details].filter(Boolean).join("\n\n");
    return whole && el("div.card.padded", show(whole));
  }
  const describe = (name) => member(form?.properties, name)?.description?.slice(0, 200);
  const annotate = (name, value) => sources(provenance, name, value);
  const values = el(
    "div.card.arguments",
    isEmpty(args)
      ? el("div.nothing", "It needs no details.")
      : showArguments(args, describe, annotate),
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
    open &&
      hasUntrusted(provenance) &&
      el(
        "p.notice.bad",
        el("strong", "A value below is not trusted."),
        " It comes from text that an outsider or the model could have written. Check it elsewhere.",
      ),
    details && el("div.notice.warn", el("strong", "Read this first. "), show(details)),
    section(
      [
        open ? "What will be done" : "Details",
        open && effect === "irreversible" && el("span.badge.bad", "Cannot be undone"),
      ],
      values,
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

function cancelling(next) {
  return el(
    "div.verdict.warn",
    { role: "status" },
    el(
      "div",
      el("strong", "A cancel of this run is queued."),
      " It takes effect when the agent is running again. This request can no longer be decided.",
    ),
    button(".primary", "Next request", next),
  );
}

function settled(request, decided, next, refusal) {
  const people =
    decided.outcome === "approved" ? request.approved_by : [decided.by].filter(Boolean);
  const said = decided.outcome === "answered" ? decided.value : decided.reason;
  return el(
    `div.verdict.${outcomeTone(decided.outcome)}`,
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
