// Requests for the panels below the drafts. A panel is fetched only when its request changes.

import { $, callApi, coalesceCalls, h, isHeadlineModel, isReadable, render } from "./common.js";
import { getActiveCard, getCards, getName, getTitle, hasTitle, highlightPhrases } from "./draft-cards.js";
import { readForm, selectCommunity, selectTime } from "./draft-form.js";
import { renderExplanation } from "./explanation.js";
import { markSelectedHour, renderHeatmap } from "./heatmap.js";
import { renderCommunities, renderTrending } from "./suggestions.js";

const WEEK_MS = 7 * 86400e3;
const NO_HOURS = { hours: [], hours_note: "This draft has no score, so no hour is suggested." };
let explanations = new WeakMap(); // card -> {key, response}
const renderedKeys = new Map(); // panel -> the request that it shows
let debounceTimer, editVersion = 0;
let heatmapStart = null; // null is now

export function clearPanelCache() {
  renderedKeys.clear();
  explanations = new WeakMap();
}

async function fetchExplanation(card, request) {
  const key = JSON.stringify(request);
  let entry = explanations.get(card);
  if (entry?.key !== key) explanations.set(card, (entry = { key, response: await callApi("explain", request) }));
  highlightPhrases(card, isReadable(entry.response) ? entry.response.words : []);
  return entry.response;
}

/** The map starts now if that week contains `time`. Otherwise it moves only when `time` leaves it. */
function updateHeatmapStart(time) {
  const isInWeek = (start) => Date.parse(time) >= start && Date.parse(time) < start + WEEK_MS;
  if (heatmapStart && time && isInWeek(Date.parse(heatmapStart))) return;
  heatmapStart = !time || isInWeek(Date.now()) ? null : time.replace(/:\d\d:\d\d/, ":00:00");
}

/** Return `{panel, request, load, show}` for each panel that applies, in the order of loading. */
function listPanels(model, card, { deadline, ...form }) {
  const draft = card && { title: getTitle(card), ...form }, { subreddit, ...story } = draft ?? {};
  const explanation = { panel: $("#explanation"), request: draft, load: () => fetchExplanation(card, draft), show: renderExplanation };
  if (isHeadlineModel(model)) return [explanation];
  return [
    explanation,
    {
      panel: $("#week"), request: draft && { ...draft, at: heatmapStart, deadline },
      load: async (body) => (isReadable(await explanation.load()) ? callApi("week", body) : NO_HOURS),
      show: (panel, week) => renderHeatmap(panel, week, selectTime),
    },
    model.communities.length > 1 && {
      panel: $("#communities"), request: draft && story,
      load: (body) => callApi("communities", body), show: (panel, response) => renderCommunities(panel, response, selectCommunity),
    },
    { panel: $("#trending"), request: `trending?${new URLSearchParams(form.at ? { at: form.at } : {})}`, load: callApi, show: renderTrending },
  ].filter(Boolean);
}

function renderMessage(panel, message) {
  renderedKeys.delete(panel);
  render(panel, h("p.empty", message)).ariaBusy = false;
}

async function loadPanel({ panel, request, load, show }) {
  if (!request) return renderMessage(panel, panel.dataset.placeholder);
  try {
    show(panel, await load(request));
    renderedKeys.set(panel, JSON.stringify(request));
    panel.ariaBusy = false;
  } catch (error) {
    renderMessage(panel, error.message);
  }
}

const updatePanels = coalesceCalls(async (model) => {
  const version = editVersion, form = await readForm(model).catch(() => null), card = form && getActiveCard();
  for (const subtitle of document.querySelectorAll("#drafts-view .subtitle")) render(subtitle, card && getName(card));
  $("#communities").parentNode.hidden = model.communities.length < 2;
  $("#trending").parentNode.hidden = !model.data_ends.trends;
  if (form) updateHeatmapStart(form.at);
  const panels = listPanels(model, card, form ?? {}).filter(({ panel }) => !panel.parentNode.hidden);
  if (!form) return panels.forEach(({ panel }) => renderMessage(panel, "This needs a valid time above."));
  const isOutdated = ({ panel, request }) => !request || renderedKeys.get(panel) !== JSON.stringify(request);
  for (const entry of panels) entry.panel.ariaBusy = isOutdated(entry);
  markSelectedHour($("#week"), form.at);
  // A later edit has scheduled another run, so the remaining requests would only delay its scores.
  for (const entry of panels.filter(isOutdated)) if (version === editVersion) await loadPanel(entry);
  markSelectedHour($("#week"), form.at);
  const { deadline, ...fields } = form;
  for (const other of getCards().filter(hasTitle)) {
    if (version === editVersion) await fetchExplanation(other, { title: getTitle(other), ...fields }).catch(() => highlightPhrases(other, []));
  }
});

export function schedulePanelUpdate(model, delayMs) {
  editVersion += 1;
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(updatePanels, delayMs, model);
}
