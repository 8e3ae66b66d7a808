// A search as a tree. In a large one, only the path that was taken is open at first.

import { el, section } from "./dom.js";
import { count } from "./words.js";

const ALL_OPEN_UP_TO = 40;
const STATES = { chosen: "Chosen", pruned: "Dropped", failed: "Did not pass" };

/** `toggled` holds what the person has opened and closed, and outlives each drawing. */
export function searchTree({ path, nodes }, toggled) {
  const below = new Map();
  for (const node of nodes) {
    if (!below.has(node.parent)) below.set(node.parent, []);
    below.get(node.parent).push(node);
  }
  const branches = (parent) => el("ul", (below.get(parent) ?? []).map(branch));

  function branch(node) {
    if (!below.has(node.id)) return el("li", el("div.leaf", line(node)));
    const usual = nodes.length <= ALL_OPEN_UP_TO || node.parent === null || node.state === "chosen";
    const open = toggled.get(node.id) ?? usual;
    const ontoggle = () => {
      if (details.open !== open || toggled.has(node.id)) toggled.set(node.id, details.open);
      if (details.open && details.children.length === 1) details.append(branches(node.id));
    };
    const details = el(
      "details",
      { open, ontoggle },
      el("summary", line(node)),
      open && branches(node.id),
    );
    return el("li", details);
  }

  const about = [...path, `${count(nodes.length - 1, "option")} considered`].join(" · ");
  return section(
    ["Search", el("span.hint", about)],
    el("div.card.padded.scroll.tree", branches(null)),
  );
}

function line({ text, value, visits, state }) {
  return el(
    `span.option.${state}`,
    el("bdi", text || "Start"),
    STATES[state] && el("span.state", STATES[state]),
    value !== null && el("span.score", `score ${+(+value).toFixed(2)}`),
    visits > 0 && el("span.score", count(visits, "visit")),
  );
}
