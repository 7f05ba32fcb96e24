// Entry point of the start page. It shows the server's state, so a reopened tab finds its job.

import { $, callApi, coalesceCalls, createNotice, render } from "./common.js";
import { renderJob } from "./start-job.js";
import { renderModels } from "./start-models.js";
import { initSetup } from "./start-setup.js";

const POLL_INTERVAL_MS = 700;
let changeCount = 0, isInitialized = false;

function renderProblems(...notices) {
  // A screen reader announces this region whenever it is replaced.
  if (notices.map((notice) => notice.textContent).join("") !== $("#errors").textContent) render($("#errors"), notices);
}

function renderState(state) {
  if (!isInitialized) initSetup(sendChange, state.limits);
  isInitialized = true;
  [$("#login").hidden, $("#content").hidden] = [true, false];
  $("#drafts-link").hidden = !state.selected;
  $("#setup").hidden = Boolean(state.job);
  $("#setup-title").textContent = state.models.length ? "Train another model" : "Train your first model";
  renderProblems(...Object.values(state.problems).map((message) => createNotice("warning", null, message)));
  renderJob(state, sendChange);
  renderModels(state, sendChange);
}

/** POST a change, and render and return the new state. */
async function sendChange(route, body) {
  const state = await callApi(route, body);
  changeCount++;
  renderState(state);
  return state;
}

const pollState = coalesceCalls(async () => {
  try {
    const countBefore = changeCount, state = await callApi("workspace");
    if (countBefore === changeCount) renderState(state); // Otherwise it may predate the change.
  } catch (error) {
    if (error.code !== "invalid_token") return renderProblems(createNotice("error", null, error.message));
    renderProblems(...(sessionStorage.getItem("token") ? [createNotice("error", "That token is not right.")] : []));
    if ($("#login").hidden) {
      [$("#login").hidden, $("#content").hidden] = [false, true];
      $("#token").focus();
    }
  }
});

$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("#token").value.trim());
  pollState();
};
setInterval(pollState, POLL_INTERVAL_MS);
pollState();
