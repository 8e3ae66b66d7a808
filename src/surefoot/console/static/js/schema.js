// Reading a JSON Schema as far as a form needs to. The worker does the real validation.

import { stringify, typeOf } from "./exact.js";

const MOST_REFERENCES = 20;

/**
 * The one schema that suits `value`, with a single `type` (or none, if the form cannot tell)
 * and `nullable`. The type "decimal" is a number that travels as a string, as money does.
 */
export function shapeOf(given, root, value) {
  const schema = resolved(given, root);
  const options = alternatives(schema, root);
  const real = options.filter((option) => option.type !== "null");
  const nullable = real.length < options.length;
  const types = real.map((option) => option.type);
  const { title, description, default: usual } = schema;
  const about = { title, description, usual, nullable };
  if (real.length === 2 && types.includes("number") && types.includes("string")) {
    if (real.some((option) => option.pattern) || typeof value === "string") {
      if (!value || /^[-+]?[\d.]+(e[-+]?\d+)?$/i.test(value))
        return { ...real[types.indexOf("number")], ...about, type: "decimal" };
    }
  }
  const choices = real.map((option) => option.enum ?? ("const" in option ? [option.const] : null));
  if (choices.length && choices.every(Boolean))
    return { ...about, type: "choice", enum: choices.flat() };
  const fitting = real.length === 1 ? real : real.filter((option) => fits(option, value, root));
  const chosen = fitting[0] ?? real.find((option) => option.type === "string") ?? {};
  const type = chosen.type ?? (chosen.properties ? "object" : guessed(value));
  return { ...chosen, ...about, description: description ?? chosen.description, type };
}

/** Whether `null` fits, as it does where a tool does not say what it returns. */
export function admitsNothing(schema) {
  const { type, nullable } = shapeOf(schema, schema);
  return nullable || !(type || schema.anyOf || schema.oneOf);
}

/** The object's own member of this name: `constructor` is a name like any other. */
export function member(object, name) {
  return object && Object.hasOwn(object, name) ? object[name] : undefined;
}

function resolved(given, root) {
  let schema = typeOf(given) === "object" ? given : {};
  for (let hops = 0; hops < MOST_REFERENCES; hops += 1) {
    const { $ref, allOf, ...rest } = schema;
    if ($ref) schema = { ...target($ref, root), title: undefined, ...rest };
    else if (allOf?.length === 1) schema = { ...allOf[0], ...rest };
    else return schema;
  }
  return {};
}

function target(reference, root) {
  const [start, ...names] = reference.split("/");
  const plain = (name) => name.replaceAll("~1", "/").replaceAll("~0", "~");
  return start === "#" ? names.map(plain).reduce(member, root) : {};
}

function alternatives(schema, root) {
  if (Array.isArray(schema.type)) return schema.type.map((type) => ({ ...schema, type }));
  const listed = !schema.properties && (schema.anyOf ?? schema.oneOf);
  return listed ? listed.map((option) => resolved(option, root)) : [schema];
}

function fits(option, value, root) {
  const integer =
    option.type === "integer" && typeOf(value) === "number" && /^-?\d+$/.test(String(value));
  if (!integer && option.type !== typeOf(value)) return false;
  return Object.entries(option.properties ?? {}).every(([name, given]) => {
    const [property, held] = [resolved(given, root), member(value, name)];
    if (held === undefined) return !option.required?.includes(name);
    return !("const" in property) || stringify(property.const) === stringify(held);
  });
}

function guessed(value) {
  return value === null || value === undefined ? undefined : typeOf(value);
}
