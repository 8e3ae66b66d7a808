// Signing in, the header, the keys, and which page the address names.

import { connection, get, trouble, watch } from "./api.js";
import { fill } from "./dom.js";
import { historyPage } from "./history.js";
import { inboxPage } from "./inbox.js";
import { operationsPage } from "./operations.js";
import { watchPauses } from "./pauses.js";
import { showPerson } from "./person.js";
import { reliabilityPage } from "./reliability.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { session } from "./session.js";
import { signInPage, takeToken } from "./signin.js";
import { openRequests, waiting, watchRequests } from "./waiting.js";
import { digits, keepTime, names } from "./words.js";

const PAGES = new Map([
  ["inbox", inboxPage],
  ["history", historyPage],
  ["operations", operationsPage],
  ["runs", runsPage],
  ["run", runPage],
  ["reliability", reliabilityPage],
]);
const RETRY = 3_000;

const main = document.querySelector("main");
let visit = null,
  page = null;

async function start() {
  stop();
  // Out of the address, so that the token is in no bookmark and no copied link.
  if (location.hash.startsWith("#token=")) {
    takeToken(location.hash);
    history.replaceState(null, "", "#/inbox");
  }
  try {
    greet(await get("session"));
  } catch (refusal) {
    fill(main, signInPage(refusal, start)).querySelector("input")?.focus();
    if (![401, 403].includes(refusal.status)) setTimeout(start, RETRY);
    return;
  }
  stop();
  visit = new AbortController();
  document.body.classList.add("admitted");
  watch("session", {}, { every: 20_000, signal: visit.signal, changed: greet });
  watchRequests(visit.signal);
  watchPauses(visit.signal);
  showTrouble();
  route();
}

function stop() {
  visit?.abort();
  page?.life.abort();
  visit = page = null;
  document.body.classList.remove("admitted");
}

function greet(answer) {
  Object.assign(session, answer);
  showPerson();
  showTrouble();
}

function showTrouble() {
  const text = trouble() ?? noWorker();
  const banner = document.getElementById("trouble");
  if (banner.textContent !== text) fill(banner, text).hidden = !text;
}

function noWorker() {
  const idle = session.task_queues.filter((queue) => !queue.has_worker).map((queue) => queue.name);
  if (!idle.length || !visit) return "";
  const where = session.task_queues.length > 1 ? ` on ${names(idle)}` : "";
  return `No agent is running${where} at the moment. Decisions are saved, and take effect when one is.`;
}

function route() {
  const [, given, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const name = PAGES.has(given) ? given : "inbox";
  const parameters = Object.fromEntries(new URLSearchParams(search));
  for (const link of document.querySelectorAll("[data-page]")) {
    link.setAttribute("aria-current", link.dataset.page.startsWith(name) ? "page" : "false");
  }
  scrollTo(0, 0);
  if (page?.name === name && page.update) {
    page.update(parameters);
    return;
  }
  page?.life.abort();
  const life = new AbortController();
  page = { name, life, ...PAGES.get(name)(parameters, life.signal) };
  fill(main, page.element);
}

function press(event) {
  // Enter that is held down must not go on to press the button that comes next.
  if (event.repeat && event.key === "Enter" && event.target.matches("button"))
    event.preventDefault();
  const typing = event.target.closest("input, textarea, select, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const control = [...main.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (!control) {
    page?.key?.(key);
    return;
  }
  event.preventDefault();
  control.focus();
  if (!control.hasAttribute("data-decides")) control.click();
}

function showCount() {
  const { length } = openRequests() ?? [];
  fill(document.getElementById("waiting"), digits(length)).hidden = !length;
  document.title = length ? `(${length}) Surefoot` : "Surefoot";
}

addEventListener("hashchange", () =>
  visit && !location.hash.startsWith("#token=") ? route() : start(),
);
addEventListener("keydown", press);
connection.addEventListener("trouble", showTrouble);
connection.addEventListener("signedout", () => visit && start());
waiting.addEventListener("change", showCount);
keepTime();
start();
