// Observed success by number of steps, beside the curve p^n.

import { el, fill, svg } from "./dom.js";

const HEIGHT = 280;
const MARGIN = { top: 12, right: 16, bottom: 44, left: 44 };
const CURVE_POINTS = 60;

export function percent(share, decimals = 0) {
  const text = (100 * share).toFixed(decimals);
  // Nearly always is not always.
  return share < 1 && +text === 100 ? `over ${100 - 10 ** -decimals}%` : `${+text}%`;
}

/** Drawn at its real width, so that its text is as large on a phone as anywhere. */
export function chainChart(p, bands) {
  const element = el("div.chart", { style: { height: `${HEIGHT}px` } });
  new ResizeObserver(() => fill(element, draw(p, bands, element.clientWidth))).observe(element);
  return element;
}

function draw(p, bands, width) {
  const longest = Math.max(10, bands.at(-1).longest + 1);
  const tick = [1, 2, 5, 10]
    .map((n) => n * 10 ** Math.floor(Math.log10(longest / 6)))
    .find((n) => longest / n <= 7);
  const most = Math.ceil(longest / tick) * tick;
  const x = (steps) => MARGIN.left + (steps / most) * (width - MARGIN.left - MARGIN.right);
  const y = (share) => MARGIN.top + (1 - share) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const evenly = (parts, end) =>
    Array.from({ length: parts + 1 }, (_, index) => (index * end) / parts);
  return svg(
    "svg",
    {
      width,
      height: HEIGHT,
      role: "img",
      "aria-label": "Success by length of run. The table below has the figures.",
    },
    evenly(4, 1).map((share) => [
      svg("line.grid", { x1: x(0), x2: x(most), y1: y(share), y2: y(share) }),
      svg("text", { x: x(0) - 8, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    evenly(most / tick, most).map((steps) =>
      svg("text", { x: x(steps), y: y(0) + 18, "text-anchor": "middle" }, steps),
    ),
    svg("text", { x: x(most / 2), y: HEIGHT - 4, "text-anchor": "middle" }, "Steps in the run"),
    svg("polyline.expected", {
      points: evenly(CURVE_POINTS, most)
        .map((n) => `${x(n)},${y(p ** n)}`)
        .join(" "),
    }),
    bands.map(({ steps, observed }) => [
      svg("line.range", { x1: x(steps), x2: x(steps), y1: y(observed.low), y2: y(observed.high) }),
      svg(
        "circle.observed",
        { cx: x(steps), cy: y(observed.value), r: 5 },
        svg("title", `${observed.count} of ${observed.of} runs`),
      ),
    ]),
  );
}
