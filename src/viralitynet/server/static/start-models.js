// The list of models: switch, refresh and delete.

import { $, formatDateWithAge, h, render } from "./common.js";
import { runAction, uploadFile, watchFileInput } from "./start-api.js";
import { createMessages } from "./start-job.js";

let renderedKey;

function createRefreshControl(model, card, limits, isBusy, sendChange) {
  const attributes = { "aria-describedby": `name-${model.id}`, ...(isBusy && { disabled: "" }) };
  const refresh = (preview) => sendChange("jobs/refresh", { model_id: model.id, upload_id: preview?.id });
  const refreshButton = h("button", { ...attributes, onclick: () => runAction(card, refresh) }, "Refresh");
  if (model.data.feeds.length) return refreshButton;
  const input = watchFileInput(h("input", { type: "file", hidden: "" }), (file) =>
    runAction(card, async () => refresh(await uploadFile(file, limits, model.data.sheet))));
  const label = model.data.kind === "posts" ? "Add newer posts" : "Replace the file";
  const needsTrends = model.messages.some(({ code }) => code === "trends_failed");
  return [needsTrends && refreshButton, h("button", { ...attributes, onclick: () => input.click() }, label), input];
}

function createModelCard(model, { selected, job, limits }, sendChange) {
  const card = h(model.id === selected ? "li.card.selected" : "li.card"), body = { model_id: model.id };
  const isBusy = job?.status === "running";
  const createButton = (selector, label, action) =>
    h(selector, { "aria-describedby": `name-${model.id}`, onclick: () => runAction(card, action) }, label);
  const openModel = async () => {
    await sendChange("models/select", body);
    location.assign("./");
  };
  const deleteModel = async () => {
    if (!confirm(`Delete “${model.name}”${model.data.uploads.length ? " and its files" : ""}? This cannot be undone.`)) return;
    const { models } = await sendChange("models/delete", body);
    $(models.length ? "#models-title" : "#setup-title").focus();
  };
  return render(
    card,
    h("header", h("h3", { id: `name-${model.id}` }, model.name), model.id === selected && h("span.badge.success", "In use")),
    h("p.caption", `From ${model.source} · trained ${formatDateWithAge(model.trained)}`),
    h("p", model.summary),
    createMessages(model.messages.filter(({ severity }) => severity !== "note")),
    h(
      "div.actions",
      model.id === selected ? createButton("button.primary", "Open drafts", openModel) : createButton("button", "Use this model", openModel),
      createRefreshControl(model, card, limits, isBusy, sendChange),
      createButton("button", "Delete", deleteModel),
    ),
  );
}

export function renderModels(state, sendChange) {
  // A job that is done shows its model.
  const models = state.models.filter(({ id }) => !(state.job?.status === "done" && state.job.model_id === id));
  const key = JSON.stringify([models, state.selected, state.job?.status === "running"]);
  if (key === renderedKey) return;
  renderedKey = key;
  const hadFocus = $("#models").contains(document.activeElement);
  $("#models-section").hidden = !models.length;
  render($("#models"), models.toReversed().map((model) => createModelCard(model, state, sendChange)));
  if (hadFocus) $("#models-title").focus({ preventScroll: true });
}
