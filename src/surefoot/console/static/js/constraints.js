// What a schema asks of a value beyond its type, in words for someone who is not a programmer.
// Each function gives what is wrong, or nothing.

import { count } from "./words.js";

const DAY = /^(\d{4})-(\d\d)-(\d\d)$/;
const CLOCK =
  /^([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(?<zone>Z|[+-]([01]\d|2[0-3]):?[0-5]\d)?$/i;
const PERIOD = /^-?P(?=.)([\d.]+[YMWD])*(T([\d.]+[HMS])+)?$|^\d+:[0-5]\d:[0-5]\d$/;

export const A_DAY = "Enter a day that exists, with its month and a year of four digits.";

const FORMATS = {
  date: (text) => !isDay(text) && A_DAY,
  "date-time": moment,
  time: (text) => !CLOCK.test(text) && "Enter a time of day such as 14:00.",
  duration: (text) => !PERIOD.test(text) && "Enter hours, minutes and seconds, such as 01:30:00.",
  email: (text) =>
    !/^[^\s@]+@[^\s@]+\.[^\s@]+$/.test(text) && "Enter an address such as ana@example.com.",
  uri: (text) => !URL.canParse(text) && "Enter a whole address, such as https://example.com/page.",
  uuid: (text) =>
    !/^[\da-f]{32}$/i.test(text.replaceAll("-", "")) &&
    "Enter all 32 characters of the ID, which are 0 to 9 and a to f.",
};

export const EXAMPLES = { "date-time": "2031-05-17 14:00Z", time: "14:00", duration: "01:30:00" };

export function textProblem({ format, minLength, maxLength, pattern }, text, original) {
  const { length } = [...text];
  if (length < minLength) return `Enter at least ${count(minLength, "character")}.`;
  if (length > maxLength)
    return `Use at most ${count(maxLength, "character")}. This has ${length}.`;
  if (pattern && !matches(pattern, text))
    return `This is not in the form that is needed${original ? `, which is that of “${original.slice(0, 100)}”` : ""}.`;
  return Object.hasOwn(FORMATS, format ?? "") && FORMATS[format](text, original);
}

export function numberProblem(shape, text) {
  const { type, minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf } = shape;
  const number = Number(text);
  // Beyond 15 digits, the comparisons here would be of rounded numbers. The worker's are exact.
  const isExact = text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "").length <= 15;
  if (type === "number" && !(Number.isFinite(number) && (isExact || String(number) === text)))
    return "This has too many digits. Use 15 at most.";
  if (number < minimum) return `Enter ${minimum} or more.`;
  if (number > maximum) return `Enter ${maximum} or less.`;
  if (!isExact) return null;
  if (number <= exclusiveMinimum) return `Enter a number greater than ${exclusiveMinimum}.`;
  if (number >= exclusiveMaximum) return `Enter a number less than ${exclusiveMaximum}.`;
  const times = number / multipleOf;
  return (
    Math.abs(times - Math.round(times)) > 1e-9 * Math.max(1, Math.abs(times)) &&
    `Enter a multiple of ${multipleOf}.`
  );
}

export function listProblem({ minItems, maxItems, uniqueItems }, items) {
  if (items.length < minItems) return `This needs at least ${count(minItems, "item")}.`;
  if (items.length > maxItems) return `This takes at most ${count(maxItems, "item")}.`;
  const different = new Set(items.map((item) => JSON.stringify(item))).size;
  return uniqueItems && different < items.length && "Two items are the same. Remove one.";
}

function moment(text, original) {
  const [day, clock] = [text.slice(0, 10), CLOCK.exec(text.slice(11))];
  if (!(DAY.test(day) && /[T ]/i.test(text.charAt(10)) && clock))
    return `Enter a date and a time, such as ${EXAMPLES["date-time"]}. The Z means UTC.`;
  if (!isDay(day)) return "There is no such day.";
  const zone = CLOCK.exec(original?.slice(11) ?? "")?.groups.zone;
  return zone && !clock.groups.zone && `End it with the time zone, which was ${zone}.`;
}

function isDay(text) {
  const date = new Date(`${text}T00:00Z`);
  return (
    DAY.test(text) && text >= "1000" && !Number.isNaN(+date) && date.toISOString().startsWith(text)
  );
}

/** A pattern that this browser cannot read is left to the worker. */
function matches(pattern, text) {
  // Python's \w, \d and \b take in every script, and JavaScript's do not.
  if (/\\[wdb]/i.test(pattern) && /[^\0-\x7f]/.test(text)) return true;
  try {
    return new RegExp(pattern, "u").test(text);
  } catch {
    return true;
  }
}
