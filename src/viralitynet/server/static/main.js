// Entry point: the login form, the tabs and the data age.

import { $, callApi, coalesceCalls, createNotice, formatDate, formatDateWithAge, h, isHeadlineModel, render, renderLiveRegion } from "./common.js";
import { initDrafts } from "./drafts.js";
import { renderModel } from "./model.js";
import { initQueue } from "./queue.js";
import { initScoring } from "./uploads.js";

const POLL_INTERVAL_MS = 3000;
const tabs = [...document.querySelectorAll("[role=tab]")];
const getVisibleTabs = () => tabs.filter((tab) => tab.checkVisibility());
let views, model;

function showSelectedTab() {
  if (!views) return;
  const selected = getVisibleTabs().find((tab) => `#${tab.name}` === location.hash) ?? tabs[0];
  for (const tab of tabs) {
    tab.ariaSelected = tab === selected;
    tab.tabIndex = tab === selected ? 0 : -1;
    $(`#${tab.name}-view`).hidden = tab !== selected;
  }
  views[selected.name](model);
}

function renderDataAge({ detail: { data_ends: cutoffs, simulated } }) {
  if (!cutoffs) return;
  const { history, posts, trends } = cutoffs;
  render(
    $("#data-age"),
    simulated && h("span.badge.warning", "Simulated data"),
    h("span", posts && `Data to ${formatDateWithAge(history ?? posts)}`, trends && ` · trends to ${formatDate(trends)}`),
  );
}

const renderProblems = (...notices) => renderLiveRegion($("#errors"), notices);

const pollModel = coalesceCalls(async () => {
  try {
    model = await callApi("model");
    $("#login").hidden = true;
    document.body.classList.toggle("headline-model", isHeadlineModel(model));
    $("#model-switch").hidden = !model.model_name;
    render($("#model-name"), model.model_name);
    renderProblems(...Object.entries(model.problems).map(([source, message]) =>
      createNotice("warning", `Still using the earlier ${source}.`, message)));
    views ??= { drafts: initDrafts(), queue: initQueue(), score: initScoring(), model: renderModel };
    showSelectedTab();
  } catch (error) {
    if (error.code === "no_model") return location.replace("start");
    if (error.code !== "invalid_token") {
      return renderProblems(createNotice("error", null, error.message, h("button", { onclick: pollModel }, "Try again")));
    }
    renderProblems(...(sessionStorage.getItem("token") ? [createNotice("error", "That token is not right.")] : []));
    if ($("#login").hidden) {
      $("#login").hidden = false;
      $("#token").focus();
    }
  }
});

for (const tab of tabs) {
  tab.onclick = () => (location.hash = tab.name);
  tab.onkeydown = ({ key }) => {
    const visibleTabs = getVisibleTabs(), index = visibleTabs.indexOf(tab);
    const targetIndex = { ArrowLeft: index - 1, ArrowRight: (index + 1) % visibleTabs.length, Home: 0, End: -1 }[key];
    const target = targetIndex === undefined ? null : visibleTabs.at(targetIndex);
    target?.focus();
    target?.click();
  };
}
$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("#token").value.trim());
  pollModel();
};
addEventListener("hashchange", showSelectedTab);
addEventListener("visibilitychange", () => document.hidden || pollModel());
addEventListener("apiresponse", renderDataAge);
setInterval(() => document.hidden || pollModel(), POLL_INTERVAL_MS);
pollModel();
