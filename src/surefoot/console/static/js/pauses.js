// The pauses in force, the banner that tells of them, and the dialogs that set and lift wide ones.

import { post, watch } from "./api.js";
import { labelled } from "./dialog.js";
import { el, fill } from "./dom.js";
import { confirm } from "./operate.js";
import { queueName, session } from "./session.js";
import { count, digits, label } from "./words.js";

// The same as `check_name` takes.
const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.:/ -]{0,199}$/u;

let inForce = [],
  refresh = () => {};

/** Sends "change". */
export const pausing = new EventTarget();
export const pausesInForce = () => inForce;
export const ownPause = (runId) => inForce.find((pause) => pause.run_id === runId);
export const refreshPauses = () => refresh();

export function watchPauses(signal) {
  const changed = ({ pauses }) => {
    inForce = pauses;
    showBanner();
    pausing.dispatchEvent(new Event("change"));
  };
  signal.addEventListener("abort", () => changed({ pauses: [] }));
  refresh = watch("pauses", {}, { every: 4_000, signal, changed });
}

function showBanner() {
  const wide = inForce.filter((pause) => !pause.run_id);
  const [first] = wide.length ? wide : inForce;
  const others = inForce.length - 1;
  const text =
    wide.length || !others
      ? first &&
        `Paused: ${scopeOf(first)}${byWhom(first, 120)}.${others ? ` ${digits(others)} more.` : ""}`
      : `Paused: ${count(inForce.length, "run")}.`;
  const link = el("a", { href: "#/operations" }, "Details");
  fill(document.getElementById("paused"), first && [text, " ", link]).hidden = !first;
}

export function scopeOf({ run_id, name, tool, task_queue }) {
  if (run_id) return `the run ${run_id}`;
  const what = tool ? `the tool “${label(tool)}”` : "all changes";
  const queue = queueName(task_queue);
  return `${what}${name ? ` of “${label(name)}”` : ""}${queue ? ` on ${queue}` : ""}`;
}

export function byWhom({ by, reason }, most = Infinity) {
  const why = reason.length > most ? `${reason.slice(0, most)}…` : reason;
  return `${by ? `, by ${by}` : ""}${why ? ` (${why})` : ""}`;
}

export async function resume(pause) {
  const { task_queue, name, tool, run_id } = pause;
  await confirm({
    title: "Resume",
    effect: `This lifts the pause of ${scopeOf(pause)}. The calls that it held are made at once, unless another pause holds them.`,
    act: async (who) => {
      const lifted = await post("pauses", {
        action: "resume",
        task_queue,
        name,
        tool,
        run_id,
        ...who,
      });
      refresh();
      return el("p.notice.good", lifted.pause ? "Resumed." : "Someone had already resumed it.");
    },
  });
}

export async function pauseWidely() {
  const queues = session.task_queues.map((queue) => queue.name);
  const queue = el(
    "select",
    queues.map((name) => el("option", name)),
  );
  const [name, tool] = [0, 1].map(() => el("input", { autocomplete: "off", spellcheck: "false" }));
  const fields = [
    labelled("Only this agent or flow", name, "Its name in the code. Leave it empty for all."),
    labelled(
      "Only this tool",
      tool,
      "Its name in the code, such as pay_supplier. Leave it empty for all.",
    ),
  ];
  const scope = () => ({
    task_queue: queues[queue.selectedIndex],
    name: name.value.trim() || null,
    tool: tool.value.trim() || null,
  });
  const held = el("p.notice.wait");
  const oninput = () => fill(held, `This will hold ${scopeOf(scope())}.`);
  oninput();
  await confirm({
    title: "Pause",
    style: "danger",
    effect:
      "Open and future runs go on thinking and reading, but wait before each change that the pause covers, until someone resumes. A call that has begun finishes.",
    fields: el(
      "div.fields",
      { oninput },
      queues.length > 1 && labelled("Task queue", queue),
      fields,
      held,
    ),
    check: () => {
      const isBad = [name, tool].map(({ value }) => value.trim() && !NAME.test(value.trim()));
      isBad.forEach((bad, index) =>
        fields[index].complain(bad ? "This cannot be a name. Spell it as the code does." : ""),
      );
      return !isBad.some(Boolean);
    },
    act: async (who) => {
      const chosen = scope();
      const { unseen } = await post("pauses", { action: "pause", ...chosen, ...who });
      refresh();
      const doubt = (each) =>
        el(
          "p.notice.warn",
          `No run here has used the name “${each}”. If it is misspelt, this pause holds nothing.`,
        );
      return [el("p.notice.good", `Paused: ${scopeOf(chosen)}.`), unseen.map(doubt)];
    },
  });
}
