// What someone sees who may not use the console yet.

import { el, empty } from "./dom.js";
import { recall, remember } from "./stored.js";

/** From the token itself, or from a link that carries it. */
export function takeToken(text) {
  const token = text.trim().replace(/^.*#token=/, "");
  // Anything else could not go in a header.
  if (/^[!-~]+$/.test(token)) remember("token", token);
}

export function signInPage(refusal, again) {
  if (refusal.status !== 401) return empty("The console cannot be opened", refusal.message);
  const input = el("input", {
    id: "token",
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    takeToken(input.value);
    again();
  };
  return el(
    "form.card.signin",
    { onsubmit },
    el("h1", "Sign in"),
    recall("token") &&
      el("p.notice.warn", "That token is not the right one, or is no longer valid."),
    el(
      "p",
      "Open the link that was printed when the console started, or paste its token here. Whoever runs the console has it.",
    ),
    el("div.field", el("label", { for: "token" }, "Token"), input),
    el("button.primary", "Sign in"),
  );
}
