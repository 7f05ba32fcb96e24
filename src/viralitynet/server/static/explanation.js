// The panel that explains a draft's score.

import { formatCount, formatDate, h, isReadable, render } from "./common.js";

const MAX_PHRASES = 6, MAX_UNMATCHED_TERMS = 1;
const FACTOR_LABELS = { trends: "Trends together", hour: "Hour", weekday: "Weekday", community: "Community", author: "Author", url: "Link", body: "Body" };
const formatOutcome = ({ viral, score }) =>
  [viral && "Viral", score != null && formatCount(score, "point")].filter(Boolean).join(" · ") || "Not viral";
const createList = (title, className, rows) => rows.length > 0 && [h("h3", title), h(`ul.${className}`, rows)];

const createLegend = () => h(
  "p.legend.color-legend",
  h("mark.positive", { "--size": 1 }, "Raises the chance"),
  h("mark.negative", { "--size": 1 }, "Lowers the chance"),
  h("span", "A stronger colour is a larger effect."),
);

const createSimilarPost = (post) => h(
  "li",
  h("div", h("p.headline", post.title), h("p.caption", `${post.subreddit} · ${formatDate(post.at)}`)),
  h(post.viral ? "span.badge.success" : "span.badge", formatOutcome(post)),
);

/** The response of a headline model has only `words`. */
export function renderExplanation(node, explanation) {
  const { words, trends = [], factors = [], similar = [], trends_note: trendsNote } = explanation;
  if (!isReadable(explanation)) return render(node, h("p.empty", "This draft has no score to explain. The note on its card says why."));
  const maxEffect = Math.max(1e-9, ...[...words, ...trends, ...factors].map(({ effect }) => Math.abs(effect)));
  function createRow({ effect }, label, detail) {
    const points = Math.abs(100 * effect).toFixed(maxEffect < 0.01 ? 2 : 1), isNonzero = Number(points) > 0;
    return h(
      isNonzero ? `li.${effect > 0 ? "positive" : "negative"}` : "li",
      h("span", label, detail && h("span.caption", ` ${detail}`)),
      h("span.diverging-bar", isNonzero && h("i", { "--size": Math.abs(effect) / maxEffect })),
      h("b", isNonzero && (effect > 0 ? "+" : "−"), points),
    );
  }
  const phrases = words.toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect)).slice(0, MAX_PHRASES);
  render(
    node,
    h("p.hint", `Percentage points of chance${explanation.factors ? "" : " against a typical title"}, measured by taking each thing away and scoring again.`),
    createLegend(),
    !words.length && h("p.empty", "This title is too short to split into phrases."),
    createList("Phrases", "effects", phrases.map((phrase) => createRow(phrase, phrase.text))),
    createList("Trends", "effects", [
      ...trends.filter((term) => term.matched).map((term) => createRow(term, term.term, `spiked ${formatCount(term.days_ago, "day")} before`)),
      ...trends.filter((term) => !term.matched).slice(0, MAX_UNMATCHED_TERMS).map((term) => createRow(term, term.term, "not a match")),
    ]),
    trendsNote && !trends.length && [h("h3", "Trends"), h("p.hint", trendsNote)],
    createList("Other factors", "effects", factors.map((factor) =>
      createRow(factor, (!factor.is_feature && FACTOR_LABELS[factor.name]) || factor.name, `against ${factor.against}`))),
    createList("Similar earlier posts", "similar", similar.map(createSimilarPost)),
  );
}
