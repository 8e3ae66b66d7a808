// A form made from a JSON Schema. A field that nobody touched gives back the very value it was given.

import { listProblem } from "./constraints.js";
import { button, el, fill } from "./dom.js";
import { stringify, typeOf } from "./exact.js";
import { inputFor, Mistake } from "./inputs.js";
import { member, shapeOf } from "./schema.js";
import { phrase } from "./values.js";
import { label } from "./words.js";

const MOST_DEPTH = 8;
const MOST_CHARACTERS = 50_000;
const MOST_VALUES = 400;

let fieldsMade = 0;

/** `read()` gives the value. If it throws a `Mistake`, the field at fault says so and has the focus. */
export function form(schema, value, title) {
  const shape = shapeOf(schema, schema, value);
  const place = { root: schema, depth: 0 };
  if (shape.type === "object" && !isOpenEnded(shape, value)) return members(shape, value, place);
  return field(schema, value, title, true, place);
}

/** The members of `edited` that differ from the original's. */
export function changes(original, edited) {
  const differs = ([name, value]) => stringify(value) !== stringify(member(original, name));
  return Object.fromEntries(Object.entries(edited).filter(differs));
}

function field(schema, value, name, required, place) {
  const shape = shapeOf(schema, place.root, value);
  const title = shape.title ?? name;
  const inner = { ...place, depth: place.depth + 1 };
  if (isTooLarge(value)) {
    const note = el("p.hint", "This is too large to edit here. It stays as it is.");
    return { element: el("fieldset", el("legend", title), note), read: () => value };
  }
  const build = { object: members, array: items }[shape.type];
  const agrees = value == null || typeOf(value) === shape.type;
  if (build && agrees && !isOpenEnded(shape, value) && place.depth < MOST_DEPTH) {
    return group(shape, value, title, required, (start) => build(shape, start, inner));
  }
  return single({ ...shape, alone: schema === place.root }, value, title, required);
}

function isOpenEnded(shape, value) {
  return shape.type === "object" && !shape.properties && !Object.keys(value ?? {}).length;
}

function isTooLarge(value) {
  const text = stringify(value) ?? "";
  return (
    text.length > MOST_CHARACTERS ||
    (typeof value !== "string" && text.split(",").length > MOST_VALUES)
  );
}

function single(shape, value, title, required) {
  const id = `field-${(fieldsMade += 1)}`;
  const { control, read: typed } = inputFor(shape, value);
  const start = control.value;
  const note = el("p.note", { id: `${id}-note` });
  const optional = !required && value === undefined;
  const element = el(
    "div.field",
    el("label", { for: id }, title, optional && el("span.hint", " (optional)")),
    shape.description && el("p.hint", shape.description),
    control,
    note,
  );
  control.id = id;
  control.setAttribute("aria-describedby", note.id);
  control.addEventListener("input", () => {
    const edited = value !== undefined && control.value !== start;
    control.removeAttribute("aria-invalid");
    element.classList.toggle("edited", edited);
    fill(note, edited && ["Was: ", el("bdi", phrase(value).slice(0, 300))]);
  });

  function read() {
    const isUntouched = control.value === start && !control.validity.badInput;
    if (isUntouched && (value !== undefined || optional)) return value;
    try {
      const given = typed();
      if (given === undefined && !shape.nullable) throw new Mistake("Fill this in.");
      return given ?? null;
    } catch (mistake) {
      control.setAttribute("aria-invalid", "true");
      fill(note, mistake.message);
      control.focus();
      throw mistake;
    }
  }
  return { element, read };
}

/** An object or a list. One that may be absent is built only on request, so recursion ends. */
function group(shape, value, title, required, build) {
  const element = el("fieldset");
  const absent = value == null && !required ? value : null;
  const removable = shape.nullable || (!required && value === undefined);
  let inner;

  function draw(present) {
    inner = present ? build(value ?? undefined) : null;
    const toggle = () => {
      draw(!present);
      element.querySelector("input, select, textarea, button").focus();
    };
    fill(
      element,
      el("legend", title),
      shape.description && el("p.hint", shape.description),
      inner?.element,
      (removable || !present) &&
        button(".link", present ? "Leave this out" : "Not set. Add it", toggle),
    );
  }
  draw(value != null || (required && !shape.nullable));
  return { element, read: () => (inner ? inner.read() : absent) };
}

function members(shape, value, place) {
  const names = new Set([...Object.keys(value ?? {}), ...Object.keys(shape.properties ?? {})]);
  const fields = [...names].map((name) => {
    const schema = member(shape.properties, name) ?? shape.additionalProperties;
    return [
      name,
      field(schema, member(value, name), label(name), shape.required?.includes(name), place),
    ];
  });
  const read = () =>
    Object.fromEntries(
      fields.map(([name, each]) => [name, each.read()]).filter(([, v]) => v !== undefined),
    );
  return {
    element: el(
      "div.fields",
      fields.map(([, each]) => each.element),
    ),
    read,
  };
}

function items(shape, value, place) {
  const list = el("div.fields");
  const fields = new Set();
  let made = 0;

  function add(item) {
    const schema = shape.prefixItems?.[made] ?? shape.items;
    const title = `Item ${(made += 1)}`;
    const each = field(schema, item, title, true, place);
    const remove = () => {
      fields.delete(each);
      row.remove();
      more.focus();
    };
    const row = el(
      "div.item",
      each.element,
      button(".link", "Remove", remove, { "aria-label": `Remove ${title}` }),
    );
    fields.add(each);
    list.append(row);
    return row;
  }
  const more = button(".link", "Add an item", () =>
    add().querySelector("input, select, textarea, button").focus(),
  );
  for (const item of value ?? []) add(item);
  const note = el("p.state.bad", { role: "alert" });

  function read() {
    const given = [...fields].map((each) => each.read());
    const problem = stringify(given) !== stringify(value) && listProblem(shape, given);
    fill(note, problem);
    if (!problem) return given;
    more.focus();
    throw new Mistake(problem);
  }
  return { element: el("div", list, note, more), read };
}
