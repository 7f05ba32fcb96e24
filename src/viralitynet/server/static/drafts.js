// The Drafts tab. Scores update on each keystroke; the slower panels are debounced.

import { $ } from "./common.js";
import { getCardState, initCards } from "./draft-cards.js";
import { getFormState, initForm, renderForm } from "./draft-form.js";
import { clearPanelCache, schedulePanelUpdate } from "./draft-panels.js";
import { updateScores } from "./draft-scores.js";

const DEBOUNCE_MS = 200;
let model, renderedKey;

const loadDrafts = () => JSON.parse(sessionStorage.getItem("drafts")) ?? { titles: ["", ""], selectedIndex: 0, fields: {} };
const saveDrafts = () => sessionStorage.setItem("drafts", JSON.stringify({ ...getCardState(), fields: getFormState() }));

function selectDraft() {
  saveDrafts();
  schedulePanelUpdate(model, 0);
}

function updateView() {
  saveDrafts();
  updateScores(model);
  schedulePanelUpdate(model, DEBOUNCE_MS);
}

/** Return the callback for when the tab opens or the model is polled. */
export function initDrafts() {
  const stored = loadDrafts();
  initCards(stored, { onEdit: updateView, onSelect: selectDraft });
  initForm(stored.fields, updateView);
  // The next successful poll repeats a request that failed.
  addEventListener("transienterror", () => (renderedKey = null));
  $("#verdict").onclick = ({ target }) => target.matches("button") && updateView();
  return (currentModel) => {
    model = currentModel;
    // A new local hour moves "Now". A history that grows each second is followed once a minute.
    const { history, ...cutoffs } = model.data_ends, now = new Date();
    const key = JSON.stringify([model.card, cutoffs, history?.slice(0, 16), now.toDateString(), now.getHours()]);
    if (key === renderedKey) return;
    renderedKey = key;
    renderForm(model, loadDrafts().fields);
    clearPanelCache();
    updateView();
  };
}
