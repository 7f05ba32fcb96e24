// The Model tab: a verdict in plain words, the training data, and the holdout metrics behind a link.

import { createCalibrationChart } from "./calibration-chart.js";
import {
  $, createMetric, createNotice, formatClickGain, formatCount, formatDate, formatDateWithAge, formatInteger, h, isHeadlineModel, render,
} from "./common.js";

const MAX_COMMUNITIES = 12;
const formatDecimal = (value, digits) => value?.toFixed(digits) ?? "–";
const formatInterval = (interval) => interval && `95% interval: ${interval.map((value) => formatDecimal(value, 3)).join(" to ")}`;
const formatRate = (fraction) => `${(100 * fraction).toFixed(fraction < 0.02 || fraction > 0.99 ? 1 : 0)} in 100`;
const createCalibrationMetric = ({ calibration_gap: gap }) =>
  createMetric("Calibration gap", formatDecimal(gap == null ? null : 100 * gap, 1), "percentage points, on average");
let renderedKey;

function describePostModel(model) {
  const { card, communities, features, data_ends: cutoffs, simulated, label_column: labelColumn, wording_win_rate: winRate } = model;
  const { data, held_out: holdout } = card, omittedCount = communities.length - MAX_COMMUNITIES;
  const topRate = holdout.lift_top_10 * holdout.base_rate;
  return {
    verdict: `Of the posts it liked best, ${formatRate(topRate)} went viral, against ${formatRate(holdout.base_rate)} of all posts.`,
    rates: [["The tenth it liked best", topRate], ["All posts", holdout.base_rate]],
    evidence: [
      `That was a test on ${formatCount(holdout.posts, "post")} that it had not learned from.`,
      winRate == null
        ? "It has not been shown to pick the better of two titles for one story, so trust your own judgement on wording."
        : `Of two titles for one story, one that it favoured strongly won about ${Math.round(100 * winRate)} times in 100.`,
    ],
    isUnproven: holdout.auc_roc_interval ? !(holdout.auc_roc_interval[0] > 0.5) : !(holdout.auc_roc > 0.5),
    properties: {
      "Learned from": `${formatInteger(data.posts)} ${simulated ? "simulated " : ""}posts, ${formatDate(data.first)} to ${formatDateWithAge(data.last)}`,
      Communities: communities.slice(0, MAX_COMMUNITIES).join(", ") + (omittedCount > 0 ? ` and ${formatInteger(omittedCount)} more` : ""),
      "Viral means": labelColumn ? `Marked in your column “${labelColumn}”` : "Among the best-received posts of its community",
      "Your columns": features.join(", "),
      "Newest post": cutoffs.history?.slice(0, 10) > data.last.slice(0, 10) && formatDateWithAge(cutoffs.history),
      "Trends to": cutoffs.trends ? formatDateWithAge(cutoffs.trends) : "None",
    },
    sample: `${formatCount(holdout.posts, "post")}, of which ${formatInteger(holdout.viral)} went viral`,
    metrics: [
      createMetric("Lift in the top tenth", `${formatDecimal(holdout.lift_top_10, 1)}×`, "as often viral as the average post"),
      createMetric("AUC-PR", formatDecimal(holdout.auc_pr, 3), `guessing gets ${formatDecimal(holdout.base_rate, 3)}`, formatInterval(holdout.auc_pr_interval)),
      createMetric("AUC-ROC", formatDecimal(holdout.auc_roc, 3), "guessing gets 0.500", formatInterval(holdout.auc_roc_interval)),
    ],
    outcome: "Went viral",
  };
}

function describeHeadlineModel({ card, simulated }) {
  const { data, held_out: holdout } = card;
  return {
    verdict: `Given two titles for one story, it picked the one with more clicks ${Math.round(100 * holdout.accuracy)} times in 100. A coin gets 50.`,
    rates: [["Its picks", holdout.accuracy], ["A coin", 0.5]],
    evidence: [
      `That was measured on ${formatCount(holdout.experiments, "test")} that it had not learned from.`,
      holdout.significant_accuracy != null && `Where one title won clearly, it was right for ${formatRate(holdout.significant_accuracy)} pairs.`,
      holdout.click_gain != null && `Its favourite got ${formatClickGain(holdout.click_gain)} than the average title of its test.`,
    ],
    isUnproven: !(holdout.accuracy_interval?.[0] > 0.5),
    properties: {
      "Learned from": `${formatInteger(data.titles)} titles in ${formatInteger(data.experiments)} ${simulated ? "simulated " : ""}tests`
        + (data.first ? `, ${formatDate(data.first)} to ${formatDateWithAge(data.last)}` : ""),
      "Winning means": "The highest share of readers who click",
    },
    sample: `${formatCount(holdout.pairs, "pair")} of titles`,
    metrics: [
      createMetric("Pairwise accuracy", formatDecimal(holdout.accuracy, 3), "guessing gets 0.500", formatInterval(holdout.accuracy_interval)),
      createMetric("On significant pairs", formatDecimal(holdout.significant_accuracy, 3), formatCount(holdout.significant_pairs, "pair"),
        formatInterval(holdout.significant_accuracy_interval)),
      createMetric("Click gain", formatDecimal(holdout.click_gain, 3), "over the test’s average title", formatInterval(holdout.click_gain_interval)),
    ],
    outcome: "Favourite won",
  };
}

function createCautions({ data_ends: cutoffs, outdated, simulated, model_name: name }, isUnproven) {
  const remedy = name ? ["Refresh it or train a new one under ", h("a", { href: "start" }, "Models"), "."] : "Ask for a model trained on newer data.";
  return [
    isUnproven && createNotice("error", "Do not rely on it.", "In this test it was not clearly better than guessing. More data may help."),
    outdated.includes("posts") && createNotice("warning", "Its data is old.",
      `What it learned ends on ${formatDateWithAge(cutoffs.posts)}. Readers’ interests change, so expect it to do worse today. `, remedy),
    outdated.includes("trends") && createNotice("warning", "Its trends are old.",
      `They end on ${formatDateWithAge(cutoffs.trends)}, so it does not know what is in the news this week.`),
    simulated && createNotice("warning", "Simulated data.", "These figures say nothing about real posts."),
  ];
}

const createProperties = (properties) =>
  h("dl.properties", Object.entries(properties).map(([name, value]) => (value ? [h("dt", name), h("dd", value)] : null)));

function createDetails({ held_out: holdout, ...card }, { sample, metrics, outcome }) {
  return h(
    "details.card", { id: "model-details" },
    h("summary", "Technical details"),
    h("div.stack",
      h("p.hint", `Tested on ${holdout.method}: ${sample}.`),
      h("div.metrics", metrics, createCalibrationMetric(holdout)),
      h("div.columns",
        holdout.calibration.length > 0 && h("section", h("h2", "Calibration"),
          h("p.hint", "Each dot is a group of test cases. On the dashed line, a chance means what it says."),
          createCalibrationChart(holdout.calibration, outcome)),
        h("section", h("h2", "Training"), createProperties({
          Recipe: `${card.preset}, with ${card.encoder}`,
          Label: card.label,
          "Left out": Object.entries(card.data.left_out).map(([reason, rows]) => `${formatInteger(rows)} ${reason.replaceAll("_", " ")}`).join(", "),
          "It holds": card.authors,
        })))),
  );
}

export function renderModel(model) {
  const { card } = model, key = JSON.stringify([card, model.data_ends, model.outdated, model.model_name]);
  if (key === renderedKey) return;
  renderedKey = key;
  const description = (isHeadlineModel(model) ? describeHeadlineModel : describePostModel)(model);
  const { verdict, rates, evidence, isUnproven, properties } = description, details = createDetails(card, description);
  details.open = Boolean($("#model-details")?.open);
  render($("#model-view"), h(
    "div.stack",
    h("section.card.model-verdict",
      h("h2.page-title", verdict),
      h("ul.rates", { "aria-hidden": true }, rates.map(([name, rate]) =>
        h("li", h("span", name), h("span.meter", h("i", { "--size": rate })), h("b", formatRate(rate))))),
      h("p", evidence.filter(Boolean).join(" ")),
      createCautions(model, isUnproven)),
    h("section.card", h("h2", "Its data"), createProperties({ ...properties, Trained: formatDateWithAge(card.trained) })),
    details,
  ));
}
