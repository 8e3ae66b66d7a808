// The inbox: the list of open requests, beside the one that is being looked at.

import { watch } from "./api.js";
import { button, el, empty, fill, rows, slot } from "./dom.js";
import { gaps } from "./filters.js";
import { ownPause, pausing } from "./pauses.js";
import { requestPage } from "./request.js";
import { queueName } from "./session.js";
import { isEmpty, previewOf } from "./values.js";
import { isUnsettled, keyOf, openRequests, unreadableRuns, waiting } from "./waiting.js";
import { badge, digits, facts, headline, label, requestLink, when } from "./words.js";

const AT_ONCE = 50;
const TYPING_PAUSE = 200;
const sideBySide = matchMedia("(min-width: 56rem)");

export function inboxPage(parameters, signal) {
  let selected,
    revealed,
    opened,
    searching,
    timer,
    found = null,
    matching = [],
    place = 0,
    room = AT_ONCE;
  const search = el("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the inbox",
    "data-key": "/",
    oninput: () => {
      clearTimeout(timer);
      timer = setTimeout(find, TYPING_PAUSE);
    },
  });
  const list = rows(el("ul.requests"), keyOf, (request) => el("li", requestRow(request)));
  const more = button(".wide", "", showMore, { hidden: true });
  const none = slot((total, matches) => {
    if (!total)
      return empty("Nothing is waiting", "When an agent needs a person, its request appears here.");
    return !matches && empty("Nothing matches", "Try other words.");
  });
  const missing = slot(gaps);
  const detail = el("div.detail");
  const heading = el("header", el("h1", { tabindex: -1 }, "Inbox"), search);
  const keys = el(
    "p.keys",
    el("kbd", "J"),
    el("kbd", "K"),
    " next and previous ",
    el("kbd", "/"),
    " search",
  );
  const element = el(
    "div.inbox",
    el("div.queue", heading, el("div.listing", missing, list, more, none), keys),
    detail,
  );

  function showMore() {
    room += AT_ONCE;
    draw();
  }

  /** The server searches, since a line has only the beginning of the arguments. */
  function find() {
    searching?.abort();
    searching = new AbortController();
    const q = search.value.trim();
    let isFirst = true;
    const changed = ({ requests, coverage }) => {
      found = requests;
      if (found) missing.show(coverage);
      // What can be decided is always what the list shows as selected.
      if (isFirst && selected && found && !has(found)) {
        history.replaceState(null, "", "#/inbox");
        update({});
      }
      isFirst = false;
      draw();
    };
    if (q) watch("requests", { q }, { every: 3_000, signal: searching.signal, changed });
    else changed({ requests: null });
  }

  function has(requests) {
    return requests.some((request) => keyOf(request) === keyOf(selected));
  }

  function draw() {
    const all = openRequests();
    if (!all) return;
    matching = found?.filter(isUnsettled) ?? all;
    // One that stops matching while it is being read, as after an edit, stays in the list.
    if (selected && !has(matching))
      matching = [...all.filter((request) => has([request])), ...matching];
    const isSearching = found || document.activeElement === search;
    if (!selected && matching.length && sideBySide.matches && !isSearching && !isLeaving()) {
      location.replace(requestLink(matching[0].run_id, matching[0].id));
    }
    if (position() >= 0) place = position();
    room = Math.max(room, position() + 1);
    const marked = (request) => ({ ...request, paused: Boolean(ownPause(request.run_id)) });
    list.show(matching.slice(0, room).map(marked));
    if (!found) missing.show({ unreadable: unreadableRuns() });
    none.show(all.length, matching.length);
    element.classList.toggle("bare", !all.length && !selected);
    more.hidden = matching.length <= room;
    fill(more, `Show more (${digits(matching.length - room)} left)`);
    [...list.children].forEach((row, index) => {
      row.firstChild.setAttribute("aria-current", index === position());
    });
    if (selected !== revealed && position() >= 0) {
      list.children[position()].scrollIntoView({ block: "nearest" });
      revealed = selected;
    }
  }

  function position() {
    return selected ? matching.findIndex((request) => keyOf(request) === keyOf(selected)) : -1;
  }

  /** The request that is `by` rows away, counting from where a settled one used to be. */
  function neighbour(by) {
    const gone = position() < 0;
    return matching[gone ? place + Math.min(by, 0) : position() + by];
  }

  function open(request) {
    location.hash = request ? requestLink(request.run_id, request.id) : "#/inbox";
  }

  function next() {
    open(neighbour(1) ?? matching.find((request) => keyOf(request) !== keyOf(selected)));
  }

  function update({ run_id, id }) {
    opened?.abort();
    opened = new AbortController();
    selected = run_id && id ? { run_id, id } : null;
    if (selected && found && !has(found)) {
      search.value = "";
      find();
    }
    element.classList.toggle("reading", Boolean(selected));
    fill(detail, selected && requestPage(selected, opened.signal, next));
    detail.scrollTop = 0;
    draw();
  }

  function key(pressed) {
    const to = { j: neighbour(1), k: neighbour(-1) }[pressed];
    if (to) open(to);
  }

  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    searching?.abort();
    opened.abort();
  });
  waiting.addEventListener("change", draw, { signal });
  pausing.addEventListener("change", draw, { signal });
  update(parameters);
  return { element, update, key };
}

/** The address changes a moment before the page is told. */
function isLeaving() {
  return !["", "#", "#/", "#/inbox", "#/inbox?"].includes(location.hash);
}

export function requestRow(request) {
  const { run_id, id, quorum, approved_by, preview, expires_at } = request;
  const flags = [
    request.untrusted && el("span.badge.bad", "Untrusted value"),
    request.twins > 0 && el("span.badge.warn", "Asked more than once"),
    request.queued > 0 && el("span.badge.active", "Decision queued"),
    request.cancel_queued && badge("cancel_queued"),
    request.paused && badge("paused"),
    request.escalated && el("span.badge.warn", "Escalated"),
  ].filter(Boolean);
  return el(
    "a.request",
    { href: requestLink(run_id, id) },
    el("div.line", el("strong", { dir: "auto" }, headline(request)), badge(request.kind)),
    !isEmpty(preview) && previewOf(preview),
    flags.length > 0 && el("p.badges", flags),
    facts(
      label(request.name),
      queueName(request.task_queue),
      when(request.requested_at),
      quorum > 1 && request.kind === "approval" && `${approved_by.length} of ${quorum} approvals`,
      expires_at && ["expires ", when(expires_at)],
    ),
  );
}
