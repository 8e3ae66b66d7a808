// The inbox: the list of open requests, beside the one that is being looked at.

import { button, el, empty, fill, rows, slot } from "./dom.js";
import { requestPage } from "./request.js";
import { inline, isEmpty, phrase } from "./values.js";
import { keyOf, openRequests, waiting } from "./waiting.js";
import { badge, digits, facts, headline, label, requestLink, when } from "./words.js";

const AT_ONCE = 50;
const sideBySide = matchMedia("(min-width: 56rem)");

export function inboxPage(parameters, signal) {
  let selected,
    opened,
    matching = [],
    place = 0,
    room = AT_ONCE;
  const search = el("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the inbox",
    "data-key": "/",
    oninput: draw,
  });
  const list = rows(el("ul.requests"), keyOf, (request) => el("li", requestRow(request)));
  const more = button(".wide", "", showMore, { hidden: true });
  const none = slot((total, found) => {
    if (!total)
      return empty("Nothing is waiting", "When an agent needs a person, its request appears here.");
    return !found && empty("Nothing matches", "Try other words.");
  });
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
    el("div.queue", heading, el("div.listing", list, more, none), keys),
    detail,
  );

  function showMore() {
    room += AT_ONCE;
    draw();
  }

  function draw() {
    const all = openRequests();
    if (!all) return;
    const wanted = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    matching = wanted.length ? all.filter((request) => mentions(request, wanted)) : all;
    if (!selected && matching.length && sideBySide.matches && document.activeElement !== search) {
      location.replace(requestLink(matching[0].run_id, matching[0].id));
    }
    if (position() >= 0) place = position();
    room = Math.max(room, position() + 1);
    list.show(matching.slice(0, room));
    none.show(all.length, matching.length);
    element.classList.toggle("bare", !all.length && !selected);
    more.hidden = matching.length <= room;
    fill(more, `Show more (${digits(matching.length - room)} left)`);
    [...list.children].forEach((row, index) => {
      row.firstChild.setAttribute("aria-current", index === position());
    });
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
    element.classList.toggle("reading", Boolean(selected));
    fill(detail, selected && requestPage(selected, opened.signal, next));
    detail.scrollTop = 0;
    draw();
    list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }

  function key(pressed) {
    const to = { j: neighbour(1), k: neighbour(-1) }[pressed];
    if (to) open(to);
  }

  signal.addEventListener("abort", () => opened.abort());
  waiting.addEventListener("change", draw, { signal });
  update(parameters);
  return { element, update, key };
}

export function requestRow(request) {
  const { run_id, id, quorum, approved_by, preview, expires_at } = request;
  return el(
    "a.request",
    { href: requestLink(run_id, id) },
    el("div.line", el("strong", { dir: "auto" }, headline(request)), badge(request.kind)),
    !isEmpty(preview) && el("p.preview", inline(preview)),
    facts(
      label(request.name),
      when(request.requested_at),
      quorum > 1 && request.kind === "approval" && `${approved_by.length} of ${quorum} approvals`,
      expires_at && ["expires ", when(expires_at)],
    ),
  );
}

function mentions(request, wanted) {
  const { name, title, id, run_id, preview, caller, approvers } = request;
  const text = [
    label(name),
    headline(request),
    title,
    id,
    run_id,
    phrase([preview, caller, approvers].filter(Boolean)),
  ];
  const searched = text.join(" ").toLowerCase();
  return wanted.every((word) => searched.includes(word));
}
