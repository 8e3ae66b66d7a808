// JSON that keeps every digit. JSON.parse would turn 9007199254740993 into ...992.

/** A number that JavaScript would round or respell, as it was written. */
export class Exact {
  constructor(text) {
    this.text = text;
  }

  toString() {
    return this.text;
  }

  valueOf() {
    return Number(this.text);
  }
}

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
// Random, so that no text in the data can pass for a number.
const MARK = `#${crypto.getRandomValues(new Uint32Array(4)).join("-")}#`;

export function number(text) {
  return String(Number(text)) === text ? Number(text) : new Exact(text);
}

export function parse(text) {
  const marked = text.replace(TOKEN, (token) =>
    token[0] !== '"' && number(token) instanceof Exact ? `"${MARK}${token}"` : token,
  );
  if (marked.length === text.length) return JSON.parse(text);
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK)
      ? new Exact(value.slice(MARK.length))
      : value,
  );
}

export function stringify(value, indent) {
  const marked = JSON.stringify(value, (_, v) => (v instanceof Exact ? MARK + v.text : v), indent);
  return marked?.replace(new RegExp(`"${MARK}([^"]*)"`, "g"), "$1");
}

/** The value's type as JSON Schema names it, with integers among the numbers. */
export function typeOf(value) {
  if (value === null) return "null";
  if (value instanceof Exact) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}
