// The scorecard of past alerts, on the Queue tab.

import { $, callApi, createLink, createMetric, createNotice, formatCount, formatDate, formatInteger, formatPercent, h, render } from "./common.js";
import { checkUploadSize, createRow, formatByline } from "./uploads.js";

const formatRate = (rate) => (rate == null ? "–" : `${Math.round(100 * rate)}%`);
const formatInterval = (interval) => interval && `95% interval: ${interval.map(formatRate).join(" to ")}`;
const createMissRow = (post, index) => createRow(
  index + 1, createLink(post.link, post.title), [`${formatByline(post)} · ${formatPercent(post.probability)} chance`],
  ...(post.score == null ? ["Viral"] : [formatInteger(post.score), "points"]),
);

function createScorecard(card) {
  const omissions = [
    [card.unmatched, "not among the posts"], [card.not_final, "without a final score"], [card.unlabeled, "on removed or unusable posts"],
  ].filter(([count]) => count).map(([count, reason]) => `${formatInteger(count)} ${reason}`);
  const period = card.start && `, against ${formatCount(card.posts, "post")} from ${formatDate(card.start)} to ${formatDate(card.end)}`;
  const age = card.alert_age_minutes;
  return [
    h("p", `Judged ${formatInteger(card.evaluated)} of ${formatCount(card.alerts, "alert")}`, period, ". ",
      omissions.length > 0 && `Left out: ${omissions.join(", ")}.`),
    card.in_training_period > 0 && createNotice("warning", null, "The model learned from this period, so these rates may be too high."),
    h("div.metrics",
      createMetric("Alerts that went viral", formatRate(card.precision), `chance gets ${formatRate(card.base_rate)}`, formatInterval(card.precision_interval)),
      createMetric("Viral posts caught", formatRate(card.recall), `chance gets ${formatRate(card.chance_recall)}`, formatInterval(card.recall_interval)),
      createMetric("Time to alert", age ? `${formatInteger(age.median)} min` : "–", age ? "after posting, at the median" : "The alerts have no times.")),
    card.misses.length > 0 && [h("h3", "The biggest misses"), h("ol.posts", card.misses.map(createMissRow))],
  ];
}

/** Return the callback for when the model is polled. */
export function initScorecard() {
  const form = $("#scorecard form"), output = $("#scorecard-result");
  let model, latestRequestId = 0;
  form.onchange = async () => {
    const requestId = ++latestRequestId, body = new FormData();
    for (const { name, files } of form.elements) if (files.length) body.set(name, files[0]);
    if (!body.has("alerts") || !(body.has("posts") || model.follows_history)) return render(output);
    render(output, h("p.notice", h("progress"), "Checking the alerts…"));
    let content;
    try {
      checkUploadSize(model, ...body.values());
      content = createScorecard(await callApi("files/scorecard", body));
    } catch (error) {
      content = createNotice("error", "There is no scorecard.", error.message);
    }
    if (requestId === latestRequestId) render(output, content);
  };
  return (currentModel) => {
    model = currentModel;
    $("#scorecard-default").hidden = !model.follows_history;
  };
}
