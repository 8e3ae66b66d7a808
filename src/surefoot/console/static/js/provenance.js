// Where each of a call's values came from. What is untrusted, or was found nowhere, stands out.

import { el, folded } from "./dom.js";
import { typeOf } from "./exact.js";
import { label, names } from "./words.js";

const MOST_PLACES = 3;
const PLACES = {
  task: () => "the task",
  message: () => "a message",
  caller: () => "the caller's details",
  code: () => "the program",
  edit: (name) => `an edit by ${name}`,
  answer: (name) => `an answer by ${name}`,
  result: (name) => `the result of “${label(name)}”`,
  error: (name) => `an error of “${label(name)}”`,
  event: (name) => `the event “${name}”`,
  model: () => "the model's own text",
  unknown: () => "steps that are no longer kept",
};

const isUntrusted = (places) => places.length > 0 && !places.some((place) => place.trusted);

export function hasUntrusted(provenance) {
  return Object.values(provenance).some(isUntrusted);
}

/** The notes under one argument. Those of a list or an object name the values that they are about. */
export function sources(provenance, name, value) {
  const own = Object.entries(provenance).filter(([path]) => `${path}.`.startsWith(`${name}.`));
  const doubtful = own.filter(([, places]) => !places.some((place) => place.trusted));
  const trusted = own.flatMap(([, places]) => places.filter((place) => place.trusted));
  const untraced = leaves(value) - own.filter(([path]) => !path.endsWith(" (key)")).length;
  const note = ([path, places]) => {
    const part = path === name ? "" : `${spelt(path.slice(name.length + 1))}: `;
    return places.length
      ? el("p.source.bad", part, el("strong", "Not trusted."), ` Found only in ${where(places)}.`)
      : el("p.source.warn", part, el("strong", "No source."), " Made up, or worked out.");
  };
  doubtful.sort(([, a], [, b]) => b.length - a.length);
  return [
    doubtful.length > 0 && folded(el("div"), doubtful, note, 5),
    trusted.length > 0 &&
      el("p.hint", `${doubtful.length ? "The rest is from" : "From"} ${where(trusted)}`),
    untraced > 0 &&
      Object.keys(provenance).length > 0 &&
      el("p.source.warn", own.length ? "Not all of this was traced." : "This was not traced."),
  ];
}

function where(places) {
  const all = [...new Set(places.map(({ kind, name }) => PLACES[kind]?.(name ?? "") ?? kind))];
  return names([...all.slice(0, MOST_PLACES), ...(all.length > MOST_PLACES ? ["elsewhere"] : [])]);
}

/** `0.sku` as "Item 1 › SKU". */
function spelt(path) {
  const part = (each) => (/^\d+$/.test(each) ? `Item ${Number(each) + 1}` : label(each));
  return path.split(".").map(part).join(" › ");
}

function leaves(value) {
  if (!["array", "object"].includes(typeOf(value))) return value === null ? 0 : 1;
  return Object.values(value).reduce((sum, item) => sum + leaves(item), 0);
}
