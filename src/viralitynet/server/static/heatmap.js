// The heat map of dates by hours. Arrow keys move the focus, and Enter selects an hour.

import { $, formatPercent, h, render } from "./common.js";

const HOURS = [...Array(24).keys()], MAX_BEST_HOURS = 3;
const KEY_OFFSETS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const formatDay = ({ weekday, at }) => `${weekday.slice(0, 3)} ${Number(at.slice(8, 10))}`;
const formatHour = (hour) => `${formatDay(hour)}, ${hour.at.slice(11, 16)}`;

/** Select the cell that contains `localTime`, which is ISO 8601 or null. */
export function markSelectedHour(panel, localTime) {
  for (const cell of panel.querySelectorAll("[data-hour]")) cell.ariaSelected = Boolean(localTime?.startsWith(cell.dataset.hour));
}

export function renderHeatmap(panel, { hours, best_hours: bestHours, best_hour_soon: soonHour, deadline, hours_note: note }, onSelect) {
  if (!hours.length) return render(panel, h("p.empty", note));
  const max = Math.max(...hours.map((hour) => hour.probability));
  // The scale spans at least a quarter of the maximum, so that a flat week looks flat.
  const min = Math.min(0.75 * max, ...hours.map((hour) => hour.probability));
  const readout = h("span.readout", "Pick an hour to use it.");
  const focusedHour = panel.contains(document.activeElement) && document.activeElement.dataset.hour;

  function createCell(hour) {
    if (!hour) return h("td"); // outside the 168 hours, after the deadline, or skipped by daylight saving time
    const label = `${formatHour(hour)}: ${formatPercent(hour.probability)}`, showLabel = () => render(readout, label);
    return h("td", {
      "--size": (hour.probability - min) / (max - min || 1), tabindex: -1, "aria-label": label, "data-hour": hour.at.slice(0, 13),
      onclick: () => onSelect(hour.at), onfocus: showLabel, onpointerenter: showLabel,
    });
  }

  function onkeydown(event) {
    const cell = event.target, offsets = KEY_OFFSETS[event.key];
    if (!offsets && event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    if (!offsets) return cell.click();
    const [rowOffset, columnOffset] = offsets;
    const next = $("table", panel).rows[cell.parentNode.rowIndex + rowOffset]?.cells[cell.cellIndex + columnOffset];
    if (!next?.hasAttribute("tabindex")) return;
    [cell.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  }

  const rows = [...Map.groupBy(hours, formatDay)].map(([day, dayHours]) => h(
    "tr",
    h("th", { scope: "row" }, day),
    HOURS.map((index) => createCell(dayHours.find(({ hour }) => hour === index))),
  ));
  const header = HOURS.filter((hour) => hour % 3 === 0).map((hour) => h("th", { colspan: 3 }, String(hour).padStart(2, "0")));
  const createChip = (hour, prefix) =>
    h("button", { onclick: () => onSelect(hour.at) }, prefix, `${formatHour(hour)} · `, h("b", formatPercent(hour.probability)));
  const topHours = bestHours.slice(0, MAX_BEST_HOURS);
  render(
    panel,
    deadline && h("p.hint", "Only the hours up to your deadline are shown."),
    h("table.heatmap", { role: "grid", "aria-label": "Chance by day and hour", onkeydown },
      h("thead", h("tr", h("td"), header)), h("tbody", rows)),
    h("p.legend", readout, formatPercent(min), h("i"), formatPercent(max)),
    h("div.chips", { role: "group", "aria-label": "Best hours" }, topHours.map((hour) => createChip(hour)),
      soonHour && !topHours.some(({ at }) => at === soonHour.at) && createChip(soonHour, "Within a day: ")),
  );
  const tabStop = $(`[data-hour="${focusedHour}"]`, panel) ?? $("[data-hour]", panel);
  tabStop.tabIndex = 0;
  if (focusedHour) tabStop.focus({ preventScroll: true });
}
