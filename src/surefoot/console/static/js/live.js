// What a run's model is writing, and what its tools last said, before their steps have ended.

import { stream } from "./api.js";
import { el, fill, section } from "./dom.js";
import { label } from "./words.js";

const LAST_CHARACTERS = 4_000;
const PAUSE = 2_000;

/** It keeps a connection only while a step runs and the page is in view: a browser has few. */
export function liveText(runId, signal) {
  const element = el("div.slot");
  const said = new Map();
  let running = [],
    listening = null;

  function hear({ type, step, attempt, offset, text }) {
    const before = said.get(step);
    if (type === "progress") {
      said.set(step, { text });
    } else {
      // The server counts characters, and JavaScript would count some of them twice.
      const goesOn = before?.attempt === attempt && before.end === offset;
      const start = goesOn ? before.text : offset > 0 ? "…" : "";
      said.set(step, { attempt, end: offset + [...text].length, text: start + text });
    }
    draw();
  }

  function draw() {
    const told = running
      .filter((step) => said.get(step.number)?.text)
      .map(({ number, kind, name, path }) => {
        const { text } = said.get(number);
        const title = [...path, kind === "model" ? "The model is writing" : label(name)];
        const end = text.length > LAST_CHARACTERS ? `…${text.slice(-LAST_CHARACTERS)}` : text;
        return el("div.told", el("h3", title.join(" › ")), el("p.text", { dir: "auto" }, end));
      });
    fill(element, told.length > 0 && section("Right now", el("div.card.steps.live", told)));
  }

  async function listen(until) {
    while (!until.aborted) {
      await stream("live", { run_id: runId }, until, hear);
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
    }
  }

  function connect() {
    if (!running.length || document.hidden) {
      listening?.abort();
      listening = null;
    } else if (!listening) {
      listening = new AbortController();
      listen(AbortSignal.any([listening.signal, signal]));
    }
  }

  document.addEventListener("visibilitychange", connect, { signal });
  element.show = (steps) => {
    running = steps.filter((step) => step.status === "running");
    connect();
    draw();
  };
  return element;
}
