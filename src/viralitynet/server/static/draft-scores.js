// The scores, badges and notes on the cards, and the verdict below them. One request scores all drafts.

import {
  $, callApi, coalesceCalls, createNotice, formatClickGain, formatInteger, formatPercent, h, isHeadlineModel, isReadable, render, renderLiveRegion,
} from "./common.js";
import { getCards, getName, getTitle, hasTitle } from "./draft-cards.js";
import { readForm } from "./draft-form.js";

const SLOW_RESPONSE_MS = 2000;
const FLAG_LABELS = { nonsense: "Not a title", unknown_language: "Unknown language", too_long: "Too long", off_topic: "Off topic" };
const splitSentences = (note) => note?.split(/(?<=[.?]) (?=\p{Lu})/u) ?? [];

function createBadge(option, options, { call }) {
  if (!option.is_relevant) return h("span.badge.error", FLAG_LABELS[option.title_flag] ?? "Not ranked");
  if (options.some((other) => other !== option && other.rank === option.rank)) return h("span.badge", "Tie");
  if (call === "one option") return null;
  if (option.is_best && call !== "too close to call") return call === "clear" ? h("span.badge.success", "Best") : h("span.badge", "Highest");
  return (option.is_best || option.too_close) && h("span.badge.warning", "Too close to call");
}

/** The server's messages speak of ranks, which the cards do not show. */
function createVerdict(cards, options, { call, message }) {
  const names = options.map(({ title_index: index }) => getName(cards[index]));
  if (call === "no relevant option") return createNotice("warning", "No draft can be recommended.", "The notes say why.");
  if (call === "one option") return createNotice("warning", `Only ${names[0]} can be recommended.`, "The notes say why.");
  if (call === "tie") {
    const leaders = new Intl.ListFormat("en-GB").format(names.filter((_, index) => options[index].rank === 1));
    return createNotice("neutral", "It is a tie.", `The model rates ${leaders} the same.`);
  }
  return createNotice(call === "clear" ? "success" : "warning", `${names[0]} is first, and ${names[1]} second.`, message);
}

const describePost = (option) => [
  `${option.lift.toFixed(1)}× the usual`,
  `above ${Math.floor(option.percentile)}% of posts`,
  option.score_low != null && `${formatInteger(option.score_low)} to ${formatInteger(option.score_high)} points`,
  option.relevance != null && `relevance ${Math.floor(100 * option.relevance)} of 100`,
];
const describeHeadline = ({ lift }) => [`${formatClickGain(lift - 1)} than a typical title`, `lift ${lift.toFixed(2)}`];

function getOutcomeName(model, options) {
  if (!isHeadlineModel(model)) return "chance of going viral";
  return options.filter((option) => option.is_relevant).length > 1 ? "chance of winning a test" : "chance of beating a typical title";
}

/** Show `comparison` on `cards`, which are in the order of its titles, and clear the other cards. */
function renderComparison(model, cards, { options, verdict }, ...notices) {
  // A sentence that all ranked drafts share is shown once, below the cards.
  const rankedNotes = options.filter((option) => option.is_relevant).map(({ note }) => splitSentences(note));
  const sharedNotes = (rankedNotes[0] ?? []).filter((sentence) => rankedNotes.every((notes) => notes.includes(sentence)));
  for (const card of getCards()) {
    const option = options.find(({ title_index: index }) => cards[index] === card), hasScore = option?.probability != null && isReadable(option);
    card.classList.toggle("scored", hasScore);
    card.classList.toggle("flagged", !option?.is_relevant);
    $(".result", card).ariaBusy = false;
    $(".meter i", card).style.setProperty("--size", hasScore ? option.probability : 0);
    render($(".probability", card), hasScore ? formatPercent(option.probability) : "–");
    render($(".outcome", card), getOutcomeName(model, options));
    render($(".status", card), option && createBadge(option, options, verdict));
    render($(".context", card), hasScore && (isHeadlineModel(model) ? describeHeadline : describePost)(option).filter(Boolean).join(" · "));
    render($(".note", card), getTitle(card) && !hasTitle(card) ? "This title has no visible characters."
      : splitSentences(option?.note).filter((sentence) => !sharedNotes.includes(sentence)).join(" "));
  }
  renderLiveRegion($("#verdict"), notices,
    options.length > 1 && createVerdict(cards, options, verdict),
    sharedNotes.length > 0 && h("p.hint", sharedNotes.join(" ")));
}

export const updateScores = coalesceCalls(async (model) => {
  const cards = getCards().filter(hasTitle), titles = cards.map(getTitle);
  const clearScores = (...notices) => renderComparison(model, [], { options: [] }, notices);
  for (const card of cards) $(".result", card).ariaBusy = true;
  const timer = setTimeout(() => clearScores(createNotice("warning", null, "The server is slow to answer. Waiting for the scores…")), SLOW_RESPONSE_MS);
  try {
    const { subreddit, at, ...fields } = await readForm(model);
    const context = isHeadlineModel(model) ? {} : { subreddits: [subreddit], times: [at], best_hours: false, ...fields };
    if (titles.length) renderComparison(model, cards, await callApi("compare", { titles, ...context }));
    else clearScores();
  } catch (error) {
    clearScores(createNotice("error", "No score.", error.message, error.isTransient && h("button", "Try again")));
  }
  clearTimeout(timer);
});
