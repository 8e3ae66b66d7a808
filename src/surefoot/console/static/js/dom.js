// Building the page. A string becomes a text node here and nowhere else, and is never markup.

// The same characters as `surefoot.records.base.visible`.
const HIDDEN =
  /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\p{Surrogate}\u{e0000}-\u{e007f}]/gu;

/** The text with escape codes, direction overrides and other unseen characters spelt out. */
export function visible(text) {
  return text.replace(HIDDEN, (character) => {
    const code = character.codePointAt(0);
    const [letter, width] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return character === "\r" ? "\\r" : `\\${letter}${code.toString(16).padStart(width, "0")}`;
  });
}

/** `el("a.button.quiet", { href, onclick }, "Text", child)`. The attributes may be left out. */
export function el(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name === "style") {
      for (const [property, given] of Object.entries(value))
        element.style.setProperty(property, given);
    } else if (isThere(value)) {
      element.setAttribute(name, value === true ? "" : visible(String(value)));
    }
  }
  return fill(element, ...rest);
}

/** Replaces the children. Lists are flattened, and `null`, `false` and `""` are left out. */
export function fill(element, ...children) {
  const present = children.flat(Infinity).filter(isThere);
  element.replaceChildren(...present.map((c) => (c instanceof Node ? c : visible(String(c)))));
  return element;
}

function isThere(value) {
  return value !== null && value !== undefined && value !== false && value !== "";
}

export function button(spec, text, onclick, attributes = {}) {
  return el(`button${spec}`, { type: "button", onclick, ...attributes }, text);
}

export function section(title, ...children) {
  return el("section", el("h2", title), children);
}

export function empty(title, text) {
  return el("div.empty", el("h2", title), el("p", text));
}

/** A part of the page that is drawn again only when its data changes, so that what is open stays. */
export function slot(draw) {
  const element = el("div.slot");
  let shown;
  element.show = (...data) => {
    const signature = JSON.stringify(data);
    if (signature !== shown) fill(element, draw(...data));
    shown = signature;
  };
  return element;
}

/** Like `slot`, row by row. A row that has not changed is not moved, and so keeps the focus. */
export function rows(element, keyOf, draw) {
  let known = new Map();
  element.show = (items) => {
    const next = new Map();
    for (const item of items) {
      const [key, signature] = [keyOf(item), JSON.stringify(item)];
      const old = known.get(key);
      next.set(key, old?.signature === signature ? old : { signature, row: draw(item, old?.row) });
    }
    for (const [key, { row }] of known) if (next.get(key)?.row !== row) row.remove();
    let place = element.firstChild;
    for (const { row } of next.values()) {
      if (row === place) place = row.nextSibling;
      else element.insertBefore(row, place);
    }
    known = next;
  };
  return element;
}

/** The first items in `list`, and a button for more of them. */
export function folded(list, items, draw, first = 20) {
  let shown = 0;
  const more = button(".link", "", () => add(100));
  function add(number) {
    list.append(...items.slice(shown, (shown += number)).map((item) => draw(item)));
    more.hidden = shown >= items.length;
    fill(more, `Show more (${(items.length - shown).toLocaleString("en")} left)`);
  }
  add(first);
  return more.hidden ? list : el("div", list, more);
}

export function saveAs(blob, name) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
