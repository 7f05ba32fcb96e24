// An SVG chart of observed rates against predicted ones.

import { formatPercent, render, setAttributes } from "./common.js";

const createSvg = (tag, attributes, ...children) =>
  render(setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);

/** `outcome` labels the y axis, such as "Went viral". */
export function createCalibrationChart(bins, outcome) {
  const maxRate = Math.max(...bins.flatMap((bin) => [bin.predicted, bin.observed]));
  const step = [0.01, 0.02, 0.05, 0.1, 0.2].find((size) => 5 * size >= maxRate);
  const ticks = Array.from({ length: Math.max(1, Math.ceil(maxRate / step)) + 1 }, (_, index) => index * step), end = ticks.at(-1);
  const x = (rate) => 56 + (380 * rate) / end, y = (rate) => 290 - (276 * rate) / end;
  const labels = bins.map((bin) => `${formatPercent(bin.predicted)} predicted, ${formatPercent(bin.observed)} ${outcome.toLowerCase()}`);
  return createSvg(
    "svg", { class: "chart", viewBox: "0 0 460 336", role: "img", "aria-label": labels.join("; ") },
    ticks.map((rate) => [
      createSvg("line", { class: "grid", x1: x(0), x2: x(end), y1: y(rate), y2: y(rate) }),
      createSvg("text", { x: x(0) - 8, y: y(rate) + 4, class: "y-tick" }, `${Math.round(100 * rate)}%`),
      createSvg("text", { x: x(rate), y: 308 }, `${Math.round(100 * rate)}%`),
    ]),
    createSvg("line", { class: "ideal", x1: x(0), y1: y(0), x2: x(end), y2: y(end) }),
    createSvg("polyline", { points: bins.map((bin) => `${x(bin.predicted)},${y(bin.observed)}`).join(" ") }),
    bins.map((bin, index) => createSvg("circle", { cx: x(bin.predicted), cy: y(bin.observed), r: 4.5 }, createSvg("title", {}, labels[index]))),
    createSvg("text", { x: 246, y: 330 }, "Predicted chance"),
    createSvg("text", { transform: "translate(12 152) rotate(-90)" }, outcome),
  );
}
