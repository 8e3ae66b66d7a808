// A plan as a graph, from left to right. The steps of one column do not wait for each other.

import { el, section, svg } from "./dom.js";
import { inline, isEmpty } from "./values.js";
import { label, stateName, tone } from "./words.js";

const NODE = { width: 196, height: 74 };
const GAP = { x: 44, y: 14 };

/** The latest version of each plan, with those that it replaced folded away under it. */
export function planSections(plans, waitingAt, opened) {
  const byPath = Map.groupBy(plans, (plan) => JSON.stringify(plan.path));
  return [...byPath].map(([key, versions]) => {
    const earlier = versions
      .slice(0, -1)
      .reverse()
      .map((plan) => {
        const [about, graph] = planGraph(plan, [], true);
        const id = `${key}${plan.version}`;
        const ontoggle = ({ target }) => opened[target.open ? "add" : "delete"](id);
        return el(
          "details.replaced",
          { open: opened.has(id), ontoggle },
          el("summary", `Replaced: ${about}`),
          graph,
        );
      });
    const [about, graph] = planGraph(versions.at(-1), waitingAt, versions.length > 1);
    return section(["Plan", el("span.hint", about)], graph, earlier);
  });
}

function planGraph({ path, version, steps, states }, waitingAt, isOneOfSeveral) {
  const places = layOut(steps);
  const width = Math.max(0, ...[...places.values()].map(({ x }) => x)) + NODE.width;
  const height = Math.max(0, ...[...places.values()].map(({ y }) => y)) + NODE.height;
  const edges = steps.flatMap(({ id, after }) =>
    after
      .filter((before) => places.has(before))
      .map((before) => edge(places.get(before), places.get(id))),
  );
  const stateOf = ({ id }) => {
    const state = Object.hasOwn(states, id) ? states[id] : "ahead";
    const waits = waitingAt.some((at) => [...path, id].every((name, index) => at[index] === name));
    return state === "running" && waits ? "waiting" : state;
  };
  const done = steps.filter((step) => stateOf(step) === "done").length;
  const about = [
    ...path,
    isOneOfSeveral && `version ${version}`,
    `${done} of ${steps.length} steps done`,
  ];
  const graph = el(
    "div.graph",
    { role: "list", style: { width: `${width}px`, height: `${height}px` } },
    svg("svg", { width, height, "aria-hidden": "true" }, edges),
    steps.map((step) => node(step, stateOf(step), places.get(step.id))),
  );
  return [
    about.filter(Boolean).join(" · "),
    el("div.card.padded.scroll", { tabindex: 0, role: "group", "aria-label": "The plan" }, graph),
  ];
}

function layOut(steps) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const depths = new Map();
  const depth = (id) => {
    if (!byId.has(id)) return -1;
    if (!depths.has(id)) {
      // Set first, so that a flow's hand-made plan with a cycle in it is still drawn.
      depths.set(id, 0);
      depths.set(id, Math.max(-1, ...byId.get(id).after.map(depth)) + 1);
    }
    return depths.get(id);
  };
  const columns = [];
  for (const step of byId.values()) (columns[depth(step.id)] ??= []).push(step);

  const places = new Map();
  const level = ({ after }) => {
    const heights = after.filter((id) => places.has(id)).map((id) => places.get(id).y);
    return heights.reduce((sum, y) => sum + y, 0) / (heights.length || 1);
  };
  columns.filter(Boolean).forEach((column, index) => {
    let free = 0;
    for (const step of column.sort((a, b) => level(a) - level(b))) {
      const y = Math.max(free, level(step));
      places.set(step.id, { x: index * (NODE.width + GAP.x), y });
      free = y + NODE.height + GAP.y;
    }
  });
  return places;
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [
    from.x + NODE.width,
    from.y + NODE.height / 2,
    to.x - 2,
    to.y + NODE.height / 2,
  ];
  const bend = GAP.x / 2;
  const curve = `M${x1} ${y1} C${x1 + bend} ${y1} ${x2 - bend - 6} ${y2} ${x2 - 6} ${y2} H${x2}`;
  return svg("path", { d: `${curve} m-5 -4 l5 4 l-5 4` });
}

function node({ id, tool, args, task, after }, state, { x, y }) {
  const style = {
    left: `${x}px`,
    top: `${y}px`,
    width: `${NODE.width}px`,
    height: `${NODE.height}px`,
  };
  return el(
    `div.node.${tone(state)}`,
    {
      style,
      role: "listitem",
      title: `${id}${after.length ? `, after ${after.join(", ")}` : ""}: ${task ?? tool}`,
    },
    el("strong", tool ? label(tool) : "Work it out"),
    el("p.preview", task ?? (!isEmpty(args) && inline(args))),
    el("p.state", el("span.dot"), stateName(state), el("span.path", id)),
  );
}
