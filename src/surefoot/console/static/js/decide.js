// The buttons and forms with which a request is decided.

import { post } from "./api.js";
import { button, el, fill, slot } from "./dom.js";
import { deed } from "./fates.js";
import { changes, form } from "./form.js";
import { Mistake } from "./inputs.js";
import { askName, currentName } from "./person.js";
import { admitsNothing } from "./schema.js";
import { may } from "./session.js";
import { signingAdvice } from "./signing.js";
import { headline, names } from "./words.js";

const UNSURE =
  "No answer came, so your decision may or may not have arrived. It is safe to send it again.";
const QUEUED =
  "Your decision is saved. It takes effect when the agent is running again, unless someone decided before you or the run is cancelled.";

/**
 * Each attempt to decide calls `sending()`, then `sent` with the status of its refusal or `null`.
 * `warning` is an element that stays in view with the buttons.
 */
export function decisionPanel(first, { sending, sent, next, warning }) {
  let { request } = first,
    waiting = 0,
    isSaved = false,
    inForm = false;
  const votes = slot(whoDecides);
  const queue = slot(queuedNotice);
  const problem = el("p.notice.bad", { role: "alert", hidden: true });
  const controls = el("fieldset.controls");
  const element = el("div.panel", warning, votes, queue, controls, problem);

  async function send(decision) {
    const by = currentName() ?? (await askName());
    if (!by || controls.disabled) return;
    const focused = document.activeElement;
    let refusal = null;
    controls.disabled = problem.hidden = true;
    sending();
    try {
      const { receipt } = await post("decisions", {
        run_id: request.run_id,
        id: request.id,
        by,
        ...decision,
      });
      inForm = false;
      if (receipt === "queued") saved();
      else if (hasApproved()) start(true);
    } catch (error) {
      refusal = error.status;
      fill(problem, error.status ? error.message : UNSURE).hidden = false;
      controls.disabled = false;
      focused.focus();
      problem.scrollIntoView({ block: "nearest" });
    }
    sent(refusal);
  }

  function saved() {
    put(
      false,
      el(
        "div.verdict.plain",
        { role: "status" },
        el("span", QUEUED),
        button("", "Next request", next),
      ),
    );
    isSaved = true;
  }

  function put(isForm, ...content) {
    isSaved = false;
    inForm = isForm;
    controls.disabled = false;
    problem.hidden = true;
    element.classList.toggle("open", isForm);
    fill(controls, content);
  }

  /** A step between a button and its decision. `decision()` may throw a `Mistake`. */
  function ask({ title, hint, fields, confirm, style = "primary", decision, cancel = true }) {
    const submit = el(`button.${style}`, confirm);
    const onsubmit = (event) => {
      event.preventDefault();
      try {
        send(decision());
      } catch (error) {
        if (!(error instanceof Mistake)) throw error;
      }
    };
    const onkeydown = (event) => {
      if (event.key === "Escape" && cancel) start(true);
      // Enter at the end of a field is a habit, and must not be enough to send money.
      if (event.key === "Enter" && event.target.matches("input, select")) {
        event.preventDefault();
        submit.focus();
      }
    };
    const buttons = el(
      "div.buttons",
      submit,
      cancel ? button("", "Back", () => start(true)) : rejectButton("Decline"),
    );
    put(
      true,
      el(
        "form",
        { onsubmit, onkeydown, novalidate: true },
        title && el("h2", title),
        hint && el("p.hint", hint),
        fields,
        buttons,
      ),
    );
    if (cancel) {
      controls.querySelector("input, select, textarea, button").focus({ preventScroll: true });
      element.scrollIntoView({ block: "nearest" });
    }
  }

  function approve(args) {
    return { approved: true, revision: request.revision, ...(args && { args }) };
  }

  /** The arguments, or their schemas, without those that may not be edited. */
  function editable(named) {
    const allows = (name) => request.editable === true || (request.editable || []).includes(name);
    return Object.fromEntries(Object.entries(named ?? {}).filter(([name]) => allows(name)));
  }

  function edit() {
    const properties = request.form?.properties && editable(request.form.properties);
    const fields = form({ ...request.form, properties }, editable(request.args));
    const decision = () => {
      const changed = changes(request.args, fields.read());
      return approve(Object.keys(changed).length ? changed : null);
    };
    ask({
      title: `Change the details of “${headline(request)}”`,
      hint: afterAnEdit(request),
      fields: fields.element,
      confirm: "Approve with these details",
      decision,
    });
  }

  function rejectButton(verb) {
    const reject = () => {
      const reason = el("textarea", { id: "reason", rows: 2, maxlength: 10_000 });
      const hint = el("p.hint", "The agent is told, and may try another way.");
      const fields = el(
        "div.field",
        el("label", { for: "reason" }, "Why not?", el("span.hint", " (optional)")),
        hint,
        reason,
      );
      ask({
        fields,
        confirm: verb,
        style: "danger",
        decision: () => ({ approved: false, reason: reason.value }),
      });
    };
    return keyed(".refuse", verb, "r", reject);
  }

  function happened() {
    const result =
      request.form && request.form.type !== "null" && form(request.form, undefined, "Its result");
    const isNeeded = result && first.needs_result && !admitsNothing(request.form);
    const advice = isNeeded
      ? " It needs the result for that. Copy it from the system in which you looked."
      : " Fill in the result if you have it, or leave it all empty.";
    let touched = isNeeded;
    const fields = result && el("div", { oninput: () => (touched = true) }, result.element);
    ask({
      title: "It went through",
      hint: `The agent goes on as if all had gone well.${result ? advice : ""}`,
      fields,
      confirm: "Confirm that it went through",
      decision: () => ({ happened: true, ...(touched && { result: result.read() }) }),
    });
  }

  function notHappened() {
    const isEarly = Date.parse(request.may_land_until) > Date.now();
    const hint = [
      "The agent may ask to do it again. If the first try did go through, it would then be done twice.",
      isEarly &&
        ` It may still go through until ${new Date(request.may_land_until).toLocaleString()}, and this counts only after that.`,
    ];
    ask({
      title: "It did not go through",
      hint,
      confirm: "Confirm that it did not",
      decision: () => ({ happened: false }),
    });
  }

  function answer() {
    const given = form(request.form ?? {}, undefined, "Your answer");
    ask({
      fields: given.element,
      confirm: "Send answer",
      cancel: false,
      decision: () => ({ answer: given.read() }),
    });
  }

  function hasApproved() {
    const fold = (name) => name?.trim().toLowerCase();
    return request.approved_by.map(fold).includes(fold(currentName()));
  }

  function buttons() {
    if (request.kind === "in_doubt")
      return [button("", "It went through", happened), button("", "It did not", notHappened)];
    if (request.kind === "question") {
      return [
        keyed(".primary", "Yes", "y", () => send({ answer: true }), true),
        keyed("", "No", "n", () => send({ answer: false }), true),
      ];
    }
    return [
      hasApproved()
        ? button(".primary", "Next request", next)
        : keyed(".primary", "Approve", "a", () => send(approve()), true),
      Object.keys(editable({ ...request.form?.properties, ...request.args })).length > 0 &&
        keyed("", "Edit", "e", edit),
      rejectButton("Reject"),
    ];
  }

  function start(focus) {
    if (!may("decide"))
      put(false, el("p.hint", "You may look at this request, but not decide it."));
    else if (request.signed) put(true, signingAdvice(request));
    else if (request.kind === "question" && request.form?.type !== "boolean") answer();
    else put(false, el("div.buttons", buttons()));
    // Not a button, or a key that is still held down would press it.
    if (focus) controls.focus();
  }

  function update({ request: latest, decisions }) {
    const queued = decisions.filter((decision) => decision.outcome === "queued");
    // A saved decision that has left the request open was refused, or is one vote of several.
    const isJudged = isSaved && waiting > 0 && !queued.length;
    waiting = queued.length;
    queue.show(queued);
    const counted = latest.approved_by.length !== request.approved_by.length;
    request = latest;
    votes.show(request.kind, request.quorum, request.approved_by, request.approvers);
    if ((counted || isJudged) && !inForm) start(controls.disabled);
  }

  controls.tabIndex = -1;
  update(first);
  start(false);
  return { element, update };
}

/** The key presses the button, or only moves to it if pressing it would decide. */
function keyed(style, text, key, onclick, decides = false) {
  const content = [text, el("kbd", { "aria-hidden": "true" }, key.toUpperCase())];
  return button(style, content, onclick, { "data-key": key, "data-decides": decides });
}

function afterAnEdit({ quorum, tiered }) {
  const anew = "A change starts the count again, with your approval as the first";
  if (tiered)
    return `${anew}. The new details may need more approvals, or fewer. If they need only one, yours settles it.`;
  return quorum > 1 && `${anew} of ${quorum}.`;
}

function queuedNotice(queued) {
  const text = `${names(queued.slice(0, 3).map(deed))}${queued.length > 3 ? ", and there is more" : ""}`;
  return (
    queued.length > 0 &&
    el(
      "p.notice.active",
      { role: "status" },
      el("strong", `Queued: ${text}.`),
      " Decisions are taken in order, once the agent is running. A later one counts only if the request is still open then.",
    )
  );
}

function whoDecides(kind, quorum, approvedBy, approvers) {
  const missing = quorum - approvedBy.length;
  const sentences = [
    approvedBy.length > 0 && `Approved by ${names(approvedBy)}.`,
    kind === "approval" &&
      quorum > 1 &&
      (approvedBy.length ? `${missing} more must approve.` : `${quorum} people must approve.`),
    approvers && `Only ${names(approvers)} may decide.`,
  ].filter(Boolean);
  return sentences.length > 0 && el("p.votes", sentences.join(" "));
}
