// The open requests of all runs, which both the inbox and the count in the header show.

import { watch } from "./api.js";

const settled = new Set();
let listed = null,
  unreadable = 0;

export const keyOf = ({ run_id, id }) => JSON.stringify([run_id, id]);
export const isUnsettled = (request) => !settled.has(keyOf(request));

/** Sends "change". */
export const waiting = new EventTarget();

/** `null` until the first answer has come. */
export function openRequests() {
  return listed?.filter(isUnsettled) ?? null;
}

/** How many runs cannot be read, and so may have requests that are not listed. */
export const unreadableRuns = () => unreadable;

/** Temporal's lists lag a little behind what a run itself says. */
export function markSettled(request) {
  settled.add(keyOf(request));
  waiting.dispatchEvent(new Event("change"));
}

export function watchRequests(signal) {
  const changed = ({ requests, coverage }) => {
    unreadable = coverage.unreadable;
    listed = requests;
    waiting.dispatchEvent(new Event("change"));
  };
  watch("requests", {}, { every: 2_000, signal, changed });
}
