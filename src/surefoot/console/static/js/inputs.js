// The form's single values. Each input has `control` and `read()`, which gives `undefined` if empty.

import { A_DAY, EXAMPLES, numberProblem, textProblem } from "./constraints.js";
import { el, visible } from "./dom.js";
import { number, parse, stringify } from "./exact.js";
import { member } from "./schema.js";
import { phrase } from "./values.js";

/** What a person typed cannot be used. */
export class Mistake extends Error {}

const DECIMAL = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const A_NUMBER = "Enter a number such as 1250.75, with a point and no commas.";

export function inputFor(shape, value) {
  switch (shape.type) {
    case "choice":
      return choice(shape.enum, shape, value);
    case "boolean":
      return choice([true, false], shape, value);
    case "integer":
      return numeric(
        shape,
        value,
        /^-?(0|[1-9]\d*)$/,
        "Enter a whole number, in digits only.",
        number,
      );
    case "number":
      return numeric(shape, value, DECIMAL, A_NUMBER, number);
    case "decimal":
      return numeric(shape, value, DECIMAL, A_NUMBER, String);
    case "string":
      return words(shape, value);
    default:
      return json(value);
  }
}

function choice(offered, shape, value) {
  const isGiven = (option) => stringify(option) === stringify(value);
  const options = value == null || offered.some(isGiven) ? offered : [value, ...offered];
  const name = (option) => (typeof option === "boolean" ? (option ? "Yes" : "No") : phrase(option));
  const control = el(
    "select",
    (value == null || shape.nullable) &&
      el("option", { value: "none" }, shape.nullable ? "Not set" : "Choose…"),
    options.map((option, index) =>
      el("option", { value: index, selected: isGiven(option) }, name(option)),
    ),
  );
  return { control, read: () => options[control.value] };
}

// Not type="number": a browser rounds that, and changes it at a turn of the mouse wheel.
function numeric(shape, value, pattern, advice, convert) {
  const positive = (shape.minimum ?? shape.exclusiveMinimum ?? -1) >= 0;
  const control = typed(el("input.number", { inputmode: positive && "decimal" }), shape, value);
  const read = () => {
    const text = control.value.trim();
    if (!text) return undefined;
    if (!pattern.test(text)) throw new Mistake(advice);
    refuse(numberProblem(shape, text));
    return convert(text);
  };
  return { control, read };
}

function words(shape, value) {
  const isDate = shape.format === "date" && (!value || /^\d{4}-\d\d-\d\d$/.test(value));
  const isLong =
    value == null
      ? shape.alone && !shape.format
      : value.length > 50 || String(value).includes("\n");
  const control = isLong
    ? el("textarea", { rows: value ? 5 : 2, dir: "auto" })
    : el("input", { type: isDate ? "date" : "text", dir: "auto" });
  typed(control, shape, value);
  control.placeholder ||= member(EXAMPLES, shape.format) ?? "";
  const read = () => {
    // A browser gives a day that does not exist as an empty field.
    if (control.validity.badInput) throw new Mistake(A_DAY);
    const entered = shape.format ? control.value.trim() : control.value;
    const text = unspelt(entered, value) || (value && !shape.nullable ? "" : undefined);
    if (text !== undefined) refuse(textProblem(shape, text, value && String(value)));
    return text;
  };
  return { control, read };
}

function refuse(problem) {
  if (problem) throw new Mistake(problem);
}

/** Gives back the unseen characters that were spelt out, so that an edit changes nothing else. */
function unspelt(text, original) {
  const given = String(original ?? "");
  const unseen = [...new Set(given)].filter((each) => !given.includes(visible(each)));
  return unseen.reduce((so, each) => so.replaceAll(visible(each), each), text);
}

function typed(control, shape, value) {
  control.value = value == null ? "" : visible(String(value));
  control.autocomplete = "off";
  if (value === undefined && shape.usual != null)
    control.placeholder = visible(phrase(shape.usual));
  return control;
}

function json(value) {
  const control = el("textarea.code", {
    rows: 3,
    spellcheck: "false",
    placeholder: "Text, or JSON",
  });
  control.value = value == null ? "" : visible(stringify(value, 2));
  const read = () => {
    const text = control.value.trim();
    try {
      return text ? parse(text) : undefined;
    } catch {
      if (/^[[{"]/.test(text))
        throw new Mistake("A bracket, a comma or a quotation mark is missing or out of place.");
      return text;
    }
  };
  return { control, read };
}
