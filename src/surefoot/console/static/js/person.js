// Who is deciding: the person whom a proxy has signed in, or else whoever they say they are.

import { button, el, fill } from "./dom.js";
import { recall, remember } from "./stored.js";

const chip = document.getElementById("person");
let signedIn = null;

chip.addEventListener("click", askName);

export function setSignedIn(user) {
  signedIn = user;
  chip.hidden = false;
  chip.disabled = Boolean(user);
  fill(chip, currentName() ?? "Your name");
}

export function currentName() {
  return signedIn ?? recall("name");
}

/** Gives `null` if the person backs out. */
export function askName() {
  const input = el("input", {
    id: "name",
    required: true,
    maxlength: 200,
    pattern: ".*\\S.*",
    autocomplete: "name",
  });
  input.value = currentName() ?? "";
  const dialog = el(
    "dialog",
    { "aria-labelledby": "name-title" },
    el(
      "form",
      { method: "dialog" },
      el("h2", { id: "name-title" }, "Who is deciding?"),
      el(
        "div.field",
        el("label", { for: "name" }, "Your name"),
        el("p.hint", "It is kept with each decision."),
        input,
      ),
      el(
        "div.buttons",
        el("button.primary", { value: "save" }, "Continue"),
        button("", "Cancel", () => dialog.close()),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const name = dialog.returnValue === "save" ? input.value.trim() : null;
      if (name) remember("name", name);
      setSignedIn(signedIn);
      dialog.remove();
      resolve(name);
    });
  });
}
