// Who is acting: the person whom a proxy has signed in, or else whoever they say they are.

import { connection } from "./api.js";
import { labelled, openDialog } from "./dialog.js";
import { button, el, fill } from "./dom.js";
import { may, session } from "./session.js";
import { forget, recall, remember } from "./stored.js";
import { names } from "./words.js";

const RIGHTS = { view: "view", decide: "decide requests", operate: "operate runs" };

const chip = document.getElementById("person");

chip.addEventListener("click", () => (session.user ? showAccount() : askName(true)));

export function showPerson() {
  chip.hidden = false;
  fill(chip, currentName() ?? "Your name");
}

export function currentName() {
  return session.user ?? recall("name");
}

/** Gives `null` if the person backs out. */
export function askName(withAccount = false) {
  const input = el("input", {
    required: true,
    maxlength: 200,
    pattern: ".*\\S.*",
    autocomplete: "name",
  });
  input.value = currentName() ?? "";
  const dialog = openDialog(
    "Who are you?",
    el(
      "form",
      { method: "dialog" },
      labelled("Your name", input, "It is kept with everything that you decide or do."),
      withAccount && rights(),
      el(
        "div.buttons",
        el("button.primary", { value: "save" }, "Continue"),
        button("", "Cancel", () => dialog.close()),
        withAccount && button(".refuse", "Sign out", signOut),
      ),
    ),
  );

  function signOut() {
    dialog.close();
    forget("token");
    forget("name");
    connection.dispatchEvent(new Event("signedout"));
  }

  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const name = dialog.returnValue === "save" ? input.value.trim() : null;
      if (name) remember("name", name);
      showPerson();
      resolve(name);
    });
  });
}

function showAccount() {
  const { user, sign_out_url } = session;
  const dialog = openDialog(
    `Signed in as ${user}`,
    rights(),
    sign_out_url
      ? el("p", el("a", { href: sign_out_url }, "Sign out"))
      : el("p.hint", "To sign out, use your team's sign-in page."),
    el(
      "div.buttons",
      button("", "Close", () => dialog.close()),
    ),
  );
}

function rights() {
  const held = Object.keys(RIGHTS).filter(may);
  return el("p.hint", `You may ${names(held.map((right) => RIGHTS[right]))}.`);
}
