// A request that needs a signature is decided in a terminal, where the approver's key is.

import { button, el, fill } from "./dom.js";
import { currentName } from "./person.js";

export function signingAdvice(request) {
  // Only a name that no shell reads anything into goes in a command.
  const name = /^\w[\w.@-]*$/.test(currentName() ?? "") ? currentName() : "YOUR_NAME";
  const id = /^[\w-]+$/.test(request.id) ? request.id : "REQUEST_ID";
  const ways =
    request.kind === "in_doubt"
      ? [
          ["It went through", `resolve ${id} --happened`],
          ["It did not", `resolve ${id} --not-happened`],
        ]
      : [
          ["To approve", `approve ${id} --revision ${request.revision}`],
          ["To reject", `reject ${id}`],
        ];
  return [
    el("h2", "This needs your signature"),
    el(
      "p.hint",
      "It cannot be decided on this page. Run one of these in a terminal, with the path of your own key.",
    ),
    ways.map(([title, words]) =>
      command(title, `surefoot ${words} --by ${name} --key ~/.ssh/id_ed25519`),
    ),
  ];
}

function command(title, text) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    fill(target, "Copied");
  };
  return el(
    "div.command",
    el("h3", title),
    el(
      "code",
      text.split(" ").map((word, index) => [index > 0 && " ", el("span", word)]),
    ),
    navigator.clipboard && button(".link", "Copy", copy),
  );
}
