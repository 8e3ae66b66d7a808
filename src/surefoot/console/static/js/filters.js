// The search form and the pages of a list. Both keep their state in the address, so it can be shared.

import { query } from "./api.js";
import { labelled } from "./dialog.js";
import { el, fill } from "./dom.js";
import { session } from "./session.js";
import { count, digits, label, moment } from "./words.js";

export const PAGE_SIZE = 50;
const TYPING_PAUSE = 250;

/** `show(parameters)` fills it in, and `offer(names)` gives it the agents and flows to choose from. */
export function filterForm(page, searchLabel, placeholder, signal) {
  const controls = {
    q: el("input", { type: "search", placeholder, "aria-label": searchLabel, "data-key": "/" }),
    name: el("select"),
    caller: el("input", { autocomplete: "off" }),
    since: el("input", { type: "datetime-local" }),
    until: el("input", { type: "datetime-local" }),
    task_queue: el("select"),
  };
  const times = {
    since: labelled("From", controls.since),
    until: labelled("Until", controls.until),
  };
  const queues = session.task_queues.map((queue) => queue.name);
  const more = el(
    "details",
    el("summary", "More filters"),
    el(
      "div.columns",
      labelled("Agent or flow", controls.name),
      labelled("On behalf of", controls.caller),
      Object.values(times),
      queues.length > 1 && labelled("Task queue", controls.task_queue),
    ),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_PAUSE);
  };
  const element = el(
    "form.filters",
    { role: "search", novalidate: true, onsubmit, oninput, onfocusout: check },
    controls.q,
    more,
  );
  let current = {},
    offered = [],
    timer = null;

  function check() {
    const { since, until } = controls;
    const isBad = (control) => control.validity.badInput || control.value.length > 16;
    const advice = "Enter a date that exists, and a time.";
    const backwards = since.value && until.value && since.value > until.value;
    times.since.complain(isBad(since) ? advice : "");
    times.until.complain(isBad(until) ? advice : backwards ? "This is before “From”." : "");
    return !(isBad(since) || isBad(until) || backwards);
  }

  function apply() {
    clearTimeout(timer);
    timer = null;
    if (!check() || signal.aborted) return;
    const given = Object.entries(controls).map(([name, { value }]) => [
      name,
      value ? (name in times ? new Date(value).toISOString() : value) : null,
    ]);
    location.replace(
      `#/${page}${query({ ...current, ...Object.fromEntries(given), offset: null })}`,
    );
  }

  function choices(control, all, chosen, spell) {
    const values = [...new Set([...all, chosen].filter(Boolean))];
    const option = (value) => Object.assign(el("option", spell(value)), { value });
    fill(control, Object.assign(el("option", "All"), { value: "" }), values.map(option));
    control.value = chosen ?? "";
  }

  element.show = (parameters) => {
    current = parameters;
    // What is still being typed is newer than the address.
    if (timer) return;
    for (const name of ["q", "caller"]) controls[name].value = parameters[name] ?? "";
    for (const name in times) {
      if (controls[name] !== document.activeElement) controls[name].value = local(parameters[name]);
    }
    choices(controls.name, offered, parameters.name, label);
    choices(controls.task_queue, queues, parameters.task_queue, String);
    check();
    more.open ||= Object.keys(controls).some((name) => name !== "q" && parameters[name]);
  };
  element.offer = (names) => {
    if (String(names) !== String(offered))
      choices(controls.name, names, controls.name.value, label);
    offered = names;
  };
  /** Whether the list is the one that the form describes. If not, the focus goes to what is wrong. */
  element.isApplied = () => {
    if (!check()) element.querySelector("[aria-invalid]").focus();
    return !timer && check();
  };
  return element;
}

function local(instant) {
  const time = new Date(instant);
  if (Number.isNaN(+time)) return "";
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function pager(page, parameters, total) {
  const offset = Number(parameters.offset ?? 0);
  const link = (text, to) =>
    el(
      "a.chip",
      { href: `#/${page}${query({ ...parameters, offset: to > 0 ? to : null })}` },
      text,
    );
  const last = Math.min(offset + PAGE_SIZE, total);
  return (
    (total > PAGE_SIZE || offset > 0) &&
    el(
      "nav.pager",
      { "aria-label": "Pages of the list" },
      offset > 0 && link("Newer", offset - PAGE_SIZE),
      last > offset &&
        el("span.hint", `${digits(offset + 1)} to ${digits(last)} of ${digits(total)}`),
      last < total && link("Older", last),
    )
  );
}

/** What a search could not look at. */
export function gaps(coverage) {
  const { unread, unreadable, since } = coverage ?? {};
  const sentences = [
    unread > 0 && `Still reading ${count(unread, "run")}, so some matches may be missing.`,
    unreadable > 0 && `${count(unreadable, "run")} cannot be read. The console's log says why.`,
    since && `Runs that ended before ${moment(since)} are not listed.`,
  ].filter(Boolean);
  return sentences.length > 0 && el("p.notice.warn", sentences.join(" "));
}
