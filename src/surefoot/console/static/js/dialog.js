// A modal dialog, and the fields that go in one.

import { el, fill } from "./dom.js";

let fieldsMade = 0;

/** It is removed once it closes, which it also does if the person goes to another page. */
export function openDialog(title, ...content) {
  const heading = el("h2", { id: "dialog-title" }, title);
  const dialog = el("dialog", { "aria-labelledby": heading.id }, heading, content);
  const open = new AbortController();
  dialog.addEventListener("close", () => {
    open.abort();
    dialog.remove();
  });
  addEventListener("hashchange", () => dialog.close(), { signal: open.signal });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A control with its label. `complain(text)` says what is wrong with it, or with `""` that nothing is. */
export function labelled(title, control, hint) {
  control.id = `control-${(fieldsMade += 1)}`;
  const note = el("p.note", { id: `${control.id}-note` });
  control.setAttribute("aria-describedby", note.id);
  const element = el(
    "div.field",
    el("label", { for: control.id }, title),
    hint && el("p.hint", hint),
    control,
    note,
  );
  element.complain = (text) => {
    if (text) control.setAttribute("aria-invalid", "true");
    else control.removeAttribute("aria-invalid");
    fill(note, text);
  };
  return element;
}
