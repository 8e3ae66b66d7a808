// Talking to the console's server.

import { saveAs } from "./dom.js";
import { parse, stringify } from "./exact.js";
import { recall } from "./stored.js";

const NO_ANSWER = "The console's server does not answer. If this goes on, reload the page.";
const PATIENCE = 60_000;
const HIDDEN_PAUSE = 30_000;

export class Refusal extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Sends "signedout", and "trouble" when what `trouble()` says may have changed. */
export const connection = new EventTarget();
const troubles = new Map();

export function trouble() {
  return troubles.values().next().value;
}

export function query(parameters) {
  const given = Object.entries(parameters).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => [name, each]),
  );
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function get(name, parameters = {}) {
  return parse((await send(name + query(parameters))).text);
}

export async function post(name, body) {
  const headers = { "Content-Type": "application/json" };
  return parse((await send(name, { method: "POST", headers, body: stringify(body) })).text);
}

/** Saves the answer as a file. */
export async function download(name, parameters, filename) {
  saveAs((await send(name + query(parameters), {}, true)).blob, filename);
}

/** Calls `heard` with each server-sent event, until the stream ends or breaks. */
export async function stream(name, parameters, signal, heard) {
  try {
    const options = { headers: credentials(), signal, redirect: "error" };
    const { body } = await fetch(`api/${name}${query(parameters)}`, options);
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const events = (rest + read.value).split("\n\n");
      rest = events.pop();
      for (const event of events) if (event.startsWith("data: ")) heard(JSON.parse(event.slice(6)));
    }
  } catch {
    // The page's other calls tell of any trouble.
  }
}

function credentials() {
  const token = recall("token");
  return token ? { Authorization: `Bearer ${token}` } : {};
}

async function send(path, options = {}, isFile = false) {
  const headers = { ...options.headers, ...credentials() };
  let response, text;
  try {
    const signal = AbortSignal.timeout(PATIENCE);
    response = await fetch(`api/${path}`, { ...options, headers, signal, redirect: "error" });
    if (isFile && response.headers.has("Content-Disposition"))
      return { blob: await response.blob() };
    text = await response.text();
  } catch {
    throw new Refusal(0, NO_ANSWER);
  }
  if (response.status === 304) return null;
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Refusal(0, NO_ANSWER);
  if (response.ok) return { text, tag: response.headers.get("ETag") };
  if (response.status === 401) connection.dispatchEvent(new Event("signedout"));
  throw new Refusal(response.status, JSON.parse(text).error ?? NO_ANSWER);
}

/**
 * Calls `changed` with each new answer until `signal` aborts, and returns a function that asks now.
 * A slow answer stretches the pause, so that an open page never keeps the server busy.
 */
export function watch(name, parameters, { every, signal, changed, refused }) {
  let last, timer, busy, again;

  async function ask() {
    clearTimeout(timer);
    again = busy;
    if (busy || signal.aborted) return;
    busy = true;
    const began = performance.now();
    await look();
    busy = false;
    const pause = Math.max(document.hidden ? HIDDEN_PAUSE : every, 4 * (performance.now() - began));
    timer = setTimeout(ask, again ? 0 : Math.min(pause, HIDDEN_PAUSE));
  }

  async function look() {
    try {
      const headers = last?.tag ? { "If-None-Match": last.tag } : {};
      const answer = await send(name + query(parameters), { headers });
      report(null);
      if (signal.aborted || !answer) return;
      const isNew = answer.text !== last?.text;
      last = answer;
      if (isNew) changed(parse(answer.text));
    } catch (error) {
      if (!(error instanceof Refusal)) reportError(error);
      else if (!refused || ![400, 404].includes(error.status)) report(error.message);
      else if (!signal.aborted) refused(error);
    }
  }

  function report(message) {
    if (message && !signal.aborted) troubles.set(ask, message);
    else troubles.delete(ask);
    connection.dispatchEvent(new Event("trouble"));
  }

  signal.addEventListener("abort", () => report(null));
  document.addEventListener("visibilitychange", () => document.hidden || ask(), { signal });
  ask();
  return ask;
}
