// Signing in, the header, the keys, and which page the address names.

import { connection, get, trouble, watch } from "./api.js";
import { fill } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { setSignedIn } from "./person.js";
import { reliabilityPage } from "./reliability.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { signInPage, takeToken } from "./signin.js";
import { openRequests, waiting, watchRequests } from "./waiting.js";
import { digits, keepTime } from "./words.js";

const PAGES = new Map([
  ["inbox", inboxPage],
  ["runs", runsPage],
  ["run", runPage],
  ["reliability", reliabilityPage],
]);
const NO_WORKER =
  "No agent is running at the moment. Decisions are saved, and take effect when one is.";
const RETRY = 3_000;

const main = document.querySelector("main");
let session = null,
  page = null,
  hasWorker = true;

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
  session = new AbortController();
  document.body.classList.add("admitted");
  watch("session", {}, { every: 20_000, signal: session.signal, changed: greet });
  watchRequests(session.signal);
  route();
}

function stop() {
  session?.abort();
  page?.life.abort();
  session = page = null;
  document.body.classList.remove("admitted");
}

function greet({ user, has_worker }) {
  setSignedIn(user);
  hasWorker = has_worker;
  showTrouble();
}

function showTrouble() {
  const text = trouble() ?? (hasWorker ? "" : NO_WORKER);
  const banner = document.getElementById("trouble");
  if (banner.textContent !== text) fill(banner, text).hidden = !text;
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
  session && !location.hash.startsWith("#token=") ? route() : start(),
);
addEventListener("keydown", press);
connection.addEventListener("trouble", showTrouble);
connection.addEventListener("signedout", () => session && start());
waiting.addEventListener("change", showCount);
keepTime();
start();
