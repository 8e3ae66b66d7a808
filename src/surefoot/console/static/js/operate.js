// Acting on runs. Each action says what will happen before it is confirmed, and then what did.

import { get, post } from "./api.js";
import { labelled, openDialog } from "./dialog.js";
import { button, el, fill, folded } from "./dom.js";
import { gaps } from "./filters.js";
import { askName, currentName } from "./person.js";
import { retryWarning } from "./rejections.js";
import { count, digits, runLink } from "./words.js";

const AT_ONCE = 25;
const UNSURE = "No answer came, so this may or may not have been done. Look before you try again.";

export const ACTIONS = {
  cancel: {
    verb: "Cancel",
    done: "Told to stop",
    style: "danger",
    effect:
      "A cancelled run stops, and its open requests and child runs with it. A change that has begun finishes first. Changes stand, unless the run was written to undo them.",
  },
  pause: {
    verb: "Pause",
    done: "Paused",
    effect:
      "A paused run takes no further step, and its child runs change nothing, until someone resumes it. A call that has begun finishes. Its requests can still be decided.",
  },
  resume: {
    verb: "Resume",
    done: "Resumed",
    effect:
      "A resumed run goes on at once, and makes the calls that were approved meanwhile. A pause of its agent, a tool or the task queue still holds it.",
  },
  retry: {
    verb: "Retry",
    done: "Retried",
    effect:
      "A retry is a new run that carries on from where the old one stopped, and may make changes. Finished steps are not repeated. A person is asked about any change that was undone or is in doubt.",
  },
  send: {
    verb: "Send a message",
    done: "Sent",
    effect:
      "The run's model reads the message at its next turn, and trusts it as it does the task. It cannot be taken back, and it decides no request.",
  },
};

const LEFT_OUT = {
  ended: "already ended",
  open: "still open",
  completed: "completed",
  paused: "already paused",
  not_paused: "with no pause of their own",
  retried: "already retried",
  deliberate: "ended by a person (filter by that state, or search for “rejected”, to include them)",
  child: "started by another run (filter by their agent or flow to include them)",
};

/** The server lists the runs first, and only those are acted on. */
export async function operateOnAll(action, filters) {
  try {
    const { run_ids, left_out, coverage } = await get("operations/preview", { ...filters, action });
    const others = Object.entries(left_out).map(([why, n]) => `${digits(n)} ${LEFT_OUT[why]}`);
    const note = others.length > 0 && el("p.hint", `Left out: ${others.join("; ")}.`);
    if (!run_ids.length) return await tell("This applies to none of these runs", note);
    const listed = folded(el("ul.ids"), run_ids, (id) => el("li", el("bdi", id)), 5);
    const about = [listed, note, filters.q && gaps(coverage)];
    return await operate(action, run_ids, count(run_ids.length, "run"), about);
  } catch (error) {
    return tell("The runs cannot be listed", el("p.notice.bad", error.message));
  }
}

/** Settles once the dialog has closed. */
export async function operate(action, runIds, what = "this run", about = null) {
  const { verb, effect, style, done } = ACTIONS[action];
  const message = el("textarea", { rows: 3, maxlength: 10_000 });
  const field = action === "send" && labelled("Message", message);
  const title = `${verb}${field ? " to" : ""} ${what}`;

  async function act(who, progress, stopped) {
    const outcomes = [];
    while (outcomes.length < runIds.length && !stopped.aborted) {
      const run_ids = runIds.slice(outcomes.length, outcomes.length + AT_ONCE);
      if (runIds.length > AT_ONCE)
        progress(
          `${digits(outcomes.length)} of ${digits(runIds.length)}. Closing this stops the rest.`,
        );
      try {
        outcomes.push(
          ...(await post("operations", { action, run_ids, text: message.value, ...who })).runs,
        );
      } catch (error) {
        if (error.status && !outcomes.length) throw error;
        outcomes.push(
          ...run_ids.map((run_id) => ({ run_id, error: error.status ? error.message : UNSURE })),
        );
        break;
      }
    }
    return report(done, outcomes, runIds.length);
  }

  function check() {
    const isBlank = field && !message.value.trim();
    if (field) field.complain(isBlank ? "Write the message." : "");
    if (isBlank) message.focus();
    return !isBlank;
  }

  const warning = action === "retry" && runIds.length === 1 && (await aboutRetry(runIds[0]));
  return confirm({ title, effect, style, fields: [warning, about, field], check, act });
}

async function aboutRetry(run_id) {
  try {
    return retryWarning(await get("run", { run_id }));
  } catch (error) {
    return el("p.notice.warn", `Why this run stopped could not be read. ${error.message}`);
  }
}

function report(done, outcomes, total) {
  const failed = outcomes.filter((each) => each.error);
  const [made, untried] = [outcomes.length - failed.length, total - outcomes.length];
  const link = (id, text = el("bdi", id)) => el("a", { href: runLink(id) }, text);
  return [
    made > 0 && el("p.notice.good", total > 1 ? `${done}: ${count(made, "run")}.` : `${done}.`),
    total === 1 && outcomes[0]?.retry && el("p", link(outcomes[0].retry, "Open the retry")),
    failed.length > 0 && [
      el("p.notice.bad", total > 1 ? `Not done: ${count(failed.length, "run")}.` : failed[0].error),
      total > 1 &&
        folded(el("ul.ids"), failed, (each) => el("li", link(each.run_id), ` ${each.error}`), 5),
    ],
    untried > 0 && el("p.notice.warn", `Not tried: ${count(untried, "run")}.`),
  ];
}

/**
 * Asks, and then calls `act({ by, reason }, progress, stopped)`, which gives what to show after.
 * `stopped` is a signal that aborts if the dialog is closed meanwhile.
 */
export async function confirm({ title, effect, style = "primary", fields, check, act }) {
  const by = currentName() ?? (await askName());
  if (!by) return;
  const reason = el("input", { maxlength: 1_000, autocomplete: "off" });
  const problem = el("p.notice.bad", { role: "alert", hidden: true });
  const status = el("p.hint", { role: "status", hidden: true });
  const submit = el(`button.${style}`, title);
  const closed = new AbortController();

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled || check?.() === false) return;
    const progress = (text) => (fill(status, text).hidden = !text);
    submit.disabled = problem.hidden = true;
    fill(back, "Close");
    progress("Working…");
    try {
      const shown = await act({ by, reason: reason.value }, progress, closed.signal);
      fill(form, el("div.fields", { role: "status" }, shown), el("div.buttons", back));
      fill(dialog.querySelector("h2"), `${title}: result`);
      back.focus();
    } catch (error) {
      progress("");
      fill(problem, error.status ? error.message : UNSURE).hidden = submit.disabled = false;
    }
  }

  // Enter at the end of a field is a habit, and must not be enough to stop a thousand runs.
  function onkeydown(event) {
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    event.preventDefault();
    submit.focus();
  }

  const back = button("", "Back", () => dialog.close());
  const form = el(
    "form",
    { onsubmit, onkeydown, novalidate: true },
    el("p", effect),
    fields,
    labelled("Reason (optional)", reason, `It goes on record, with the name ${by}.`),
    status,
    problem,
    el("div.buttons", submit, back),
  );
  const dialog = openDialog(`${title}?`, form);
  await whenClosed(dialog);
  closed.abort();
}

function tell(title, content) {
  const dialog = openDialog(
    title,
    content,
    el(
      "div.buttons",
      button("", "Close", () => dialog.close()),
    ),
  );
  return whenClosed(dialog);
}

function whenClosed(dialog) {
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}
