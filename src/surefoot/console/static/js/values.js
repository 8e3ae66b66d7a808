// JSON as labelled values. However large it is, only a screenful is drawn until more is asked for.

import { button, el, fill, saveAs } from "./dom.js";
import { stringify, typeOf } from "./exact.js";
import { digits, label } from "./words.js";

const FIRST_CHARACTERS = 2_000;
const MORE_CHARACTERS = 20_000;
const VALUES_AT_ONCE = 200;
const MOST_COLUMNS = 4;
const NOTHING = { string: "Empty", array: "None", object: "None", null: "Not set" };

export function show(value, room = { left: VALUES_AT_ONCE }) {
  room.left -= 1;
  const type = typeOf(value);
  if (isEmpty(value)) return el("span.nothing", NOTHING[type]);
  if (type === "boolean") return el("span", value ? "Yes" : "No");
  if (type === "number") return el("span.number", String(value));
  if (type === "string") return text(value);
  if (type === "object") return paged(el("dl.values"), Object.entries(value), pair, room, value);
  if (isTable(value)) return table(value, room);
  return paged(el("ol.items"), value, (item, left) => el("li", show(item, left)), room, value);
}

/** A call's arguments, each with what its tool says about it, such as the unit, and its notes. */
export function showArguments(args, describe, annotate) {
  const described = (entry, room) => pair(entry, room, describe(entry[0]), annotate(...entry));
  return paged(el("dl.values"), Object.entries(args), described, { left: VALUES_AT_ONCE }, args);
}

export function isEmpty(value) {
  const type = typeOf(value);
  return value === null || value === "" || (["array", "object"].includes(type) && !hasKeys(value));
}

function hasKeys(value) {
  for (const _ in value) return true;
  return false;
}

/** A call's arguments in a list. They wrap, so that a long text is cut off and a number never. */
export function previewOf(args) {
  return el("p.preview.wrapped", inline(args));
}

/** A short value on one line: "Order ID 17 · Amount 12.50". */
export function inline(value) {
  if (typeOf(value) !== "object") return el("bdi", phrase(value));
  return Object.entries(value)
    .filter(([, item]) => !isEmpty(item))
    .map(([name, item]) =>
      el(
        hasNumber(item) ? "span.pair.whole" : "span.pair",
        name !== "…" && [el("bdi.name", label(name)), " "],
        el("bdi", phrase(item)),
      ),
    );
}

/** A `Decimal` comes as a string. */
function hasNumber(value) {
  const type = typeOf(value);
  if (type === "object") return Object.values(value).some(hasNumber);
  return type === "number" || (type === "string" && /^-?\d+(\.\d+)?$/.test(value));
}

export function phrase(value) {
  const type = typeOf(value);
  if (isEmpty(value)) return NOTHING[type].toLowerCase();
  if (type === "boolean") return value ? "yes" : "no";
  if (type === "array" || type === "object") return Object.values(value).map(phrase).join(", ");
  return String(value);
}

function pair([name, value], room, hint, notes) {
  const nested = ["array", "object"].includes(typeOf(value)) && !isEmpty(value);
  const term = el(
    "dt",
    { title: name.slice(0, 200) },
    text(label(name)),
    hint && el("span.hint", hint),
  );
  return el(nested ? "div.nested" : "div", term, el("dd", show(value, room), notes));
}

function text(value) {
  const element = el("span.text", { dir: "auto" });
  if (value.length <= FIRST_CHARACTERS) return fill(element, value);
  let shown = 0;
  return unfolding(element, value, FIRST_CHARACTERS, MORE_CHARACTERS, (characters) => {
    // Never between the two halves of one character.
    const end = shown + characters + (value.codePointAt(shown + characters - 1) > 0xffff);
    element.append(el("span", value.slice(shown, end)));
    shown = Math.min(end, value.length);
    return value.length - shown && `${digits(value.length - shown)} characters`;
  });
}

function paged(list, items, draw, firstRoom, whole, outer = list) {
  let shown = 0;
  return unfolding(outer, whole, firstRoom, null, (given) => {
    const room = given ?? { left: VALUES_AT_ONCE };
    while (shown < items.length && room.left > 0) list.append(draw(items[shown++], room));
    return items.length - shown && `${digits(items.length - shown)} of ${digits(items.length)}`;
  });
}

/** `add` draws some more into `element`, and says how much is left. */
function unfolding(element, whole, first, later, add) {
  const left = add(first);
  if (!left) return element;
  const note = el("span", `${left} not shown`);
  const more = () => {
    const rest = add(later);
    if (rest) fill(note, `${rest} not shown`);
    else bar.remove();
  };
  const bar = el(
    "p.more",
    note,
    button(".link", "Show more", more),
    button(".link", "Save all", () => save(whole)),
  );
  return el("div", element, bar);
}

function save(value) {
  const [content, name] =
    typeof value === "string" ? [value, "value.txt"] : [stringify(value, 2), "value.json"];
  saveAs(new Blob([content], { type: "application/octet-stream" }), name);
}

function isTable(items) {
  const columns = (item) => (typeOf(item) === "object" ? Object.keys(item) : []);
  const isShort = (cell) =>
    !["array", "object"].includes(typeOf(cell)) && String(cell).length <= 60;
  const first = columns(items[0]);
  const fits = (item) =>
    JSON.stringify(columns(item)) === heading && Object.values(item).every(isShort);
  const heading = JSON.stringify(first);
  return (
    first.length > 1 && first.length <= MOST_COLUMNS && first.every(isShort) && items.every(fits)
  );
}

function table(items, room) {
  const body = el("tbody");
  const head = el(
    "thead",
    el(
      "tr",
      Object.keys(items[0]).map((name) => el("th", label(name))),
    ),
  );
  const row = (item, left) =>
    el(
      "tr",
      Object.values(item).map((cell) => el("td", show(cell, left))),
    );
  return paged(body, items, row, room, items, el("div.scroll", el("table", head, body)));
}
