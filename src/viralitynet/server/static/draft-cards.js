// The cards of the drafts: adding, selecting, editing, removing and restoring.

import { $, h, render } from "./common.js";

const MAX_DRAFTS = 6, DOUBLE_CLICK_MS = 500;
const MIN_HIGHLIGHT_SIZE = 0.25; // relative to the largest effect
const phrasesByCard = new WeakMap();
let listeners, selectedCard, lastRemovalTime = -Infinity;

export const getCards = () => [...document.querySelectorAll(".draft")];
export const getName = (card) => $(".name", card).textContent;
export const getTitle = (card) => $("textarea", card).value.trim();
export const hasTitle = (card) => /[^\s\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\u2800]/u.test(getTitle(card));
/** The card that the panels describe: the selected one, or else the first with a title. */
export const getActiveCard = () => [selectedCard, ...getCards()].find(hasTitle);
export const getCardState = () =>
  ({ titles: getCards().map((card) => $("textarea", card).value), selectedIndex: getCards().indexOf(selectedCard) });

/** Copy the title behind its text area, and highlight those of `phrases` that it still contains. */
export function highlightPhrases(card, phrases = phrasesByCard.get(card) ?? []) {
  phrasesByCard.set(card, phrases);
  const text = $("textarea", card).value, maxEffect = Math.max(1e-9, ...phrases.map(({ effect }) => Math.abs(effect))), parts = [];
  let offset = 0;
  for (const phrase of phrases) {
    const start = text.indexOf(phrase.text, offset), size = Math.abs(phrase.effect) / maxEffect;
    if (start < 0 || !phrase.text) continue;
    const mark = h(phrase.effect >= 0 ? "mark.positive" : "mark.negative", { "--size": size }, phrase.text);
    parts.push(text.slice(offset, start), size < MIN_HIGHLIGHT_SIZE ? phrase.text : mark);
    offset = start + phrase.text.length;
  }
  render($(".highlights", card), parts, text.slice(offset));
}

function selectCard(target) {
  selectedCard = target;
  getCards().forEach((card, index, cards) => {
    const name = `Draft ${String.fromCharCode(65 + index)}`, id = `draft-${index}`;
    card.classList.toggle("selected", card === target);
    $("textarea", card).id = id;
    Object.assign($(".name", card), { textContent: name, htmlFor: id });
    Object.assign($(".remove", card), { ariaLabel: `Remove ${name}`, hidden: cards.length === 1 });
  });
  $("#add-draft").disabled = getCards().length >= MAX_DRAFTS;
}

function focusCard(card) {
  $("textarea", card).focus();
  selectCard(card);
  listeners.onSelect();
}

function removeCard(card, { detail: clickCount, timeStamp }) {
  // The next card's button moves under the pointer, where it would receive a second click.
  if (clickCount > 1 || (clickCount && timeStamp - lastRemovalTime < DOUBLE_CLICK_MS)) return;
  lastRemovalTime = timeStamp;
  const index = getCards().indexOf(card), sibling = card.nextElementSibling ?? card.previousElementSibling;
  function restoreCard() {
    $("#drafts").insertBefore(card, getCards()[index] ?? null);
    $("#undo-removal").hidden = true;
    focusCard(card);
    listeners.onEdit();
  }
  if (hasTitle(card)) Object.assign($("#undo-removal"), { hidden: false, onclick: restoreCard });
  card.remove();
  focusCard(sibling);
  listeners.onEdit();
}

function addCard(title = "") {
  const card = $("#draft-template").content.firstElementChild.cloneNode(true), input = $("textarea", card);
  input.value = title;
  render($(".outcome", card), $(".draft .outcome")?.textContent);
  highlightPhrases(card);
  input.oninput = () => {
    selectCard(card);
    if (input.value.includes("\n")) input.value = input.value.replace(/\n+/g, " ");
    highlightPhrases(card);
    listeners.onEdit();
  };
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) event.preventDefault();
  };
  // Focus alone does not select a card, so that Tab can pass the other drafts on its way to the panels.
  input.onkeyup = ({ key }) => key !== "Tab" && key !== "Shift" && card !== selectedCard && focusCard(card);
  card.onclick = ({ target }) => !target.matches(".remove") && (target === input || getSelection().isCollapsed) && focusCard(card);
  $(".remove", card).onclick = (event) => removeCard(card, event);
  return $("#drafts").appendChild(card);
}

/** `callbacks.onEdit` runs when a title or the set of cards changes, and `callbacks.onSelect` when a card is selected. */
export function initCards({ titles, selectedIndex }, callbacks) {
  listeners = callbacks;
  for (const title of titles) addCard(title);
  selectCard(getCards()[selectedIndex] ?? getCards()[0]);
  $("#add-draft").onclick = () => {
    focusCard(addCard());
    $("#undo-removal").hidden ||= getCards().length >= MAX_DRAFTS;
  };
}
