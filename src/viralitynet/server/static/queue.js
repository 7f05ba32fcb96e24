// The Queue tab: the live queue of the history files, or the queue of an upload.

import { $, callApi, coalesceCalls, createLink, formatCount, formatInteger, formatPercent, formatTime, h, render } from "./common.js";
import { initScorecard } from "./scorecard.js";
import { createRow, formatByline, UploadPanel } from "./uploads.js";

const MAX_REVIEWED_KEYS = 5000;
const form = $("#queue-filters");
const seenKeys = new Set(), newKeys = new Set(); // since the filters or the file changed
let model, panel, renderedRevision;
let requestVersion = 0, renderedVersion = -1; // count changes of the filters and the file

const hashText = (text) => [...text].reduce((hash, character) => (Math.imul(hash, 31) + character.codePointAt(0)) | 0, 0);
// A hash keeps the titles of an upload out of the browser's storage.
const getKey = (post) => `${post.subreddit}/${post.id ?? ""}/${hashText(post.title)}`;
const readReviewedKeys = () => new Set(JSON.parse(localStorage.getItem("reviewed")));

function setReviewed(key, isReviewed) {
  const keys = readReviewedKeys();
  keys[isReviewed ? "add" : "delete"](key);
  localStorage.setItem("reviewed", JSON.stringify([...keys].slice(-MAX_REVIEWED_KEYS)));
  newKeys.delete(key);
}

function buildQuery() {
  const query = new URLSearchParams();
  for (const field of form.querySelectorAll("[name]")) {
    const values = "list" in field.dataset ? field.value.split(",") : [field.value];
    for (const value of values) if (value.trim()) query.append(field.name, value.trim());
  }
  return query;
}

function createQueueRow(post, reviewedKeys) {
  const key = getKey(post);
  const discussion = post.discussion && post.discussion !== post.link && [" · ", createLink(post.discussion, "discussion")];
  const summary = [`${formatByline(post)} · ${formatPercent(post.probability)} chance`, discussion];
  const checkbox = h("input", { type: "checkbox", "data-key": key, onchange: () => setReviewed(key, checkbox.checked) });
  checkbox.checked = reviewedKeys.has(key);
  const actions = [h("label.checkbox", checkbox, "Reviewed"), newKeys.has(key) && h("span.badge.success.new", "New")];
  const forecast = post.expected_reach == null ? [formatPercent(post.probability), "chance"] : [formatInteger(post.expected_reach), "points forecast"];
  return createRow(post.rank, createLink(post.link, post.title), [summary, post.reasons, actions], ...forecast);
}

function selectAllTime() {
  form.hours.value = form.hours.lastElementChild.value;
  changeRequest();
}

function createSpanSummary({ start, end, ranked, outside_span: outside, filtered_out: filtered, excluded }) {
  const counts = [
    filtered > 0 && `${formatCount(filtered, "post")} did not pass the filters.`,
    excluded > 0 && `${formatCount(excluded, "row")} had nothing to review (removed, untitled, a comment or a repeat).`,
    outside > 0 && `${formatCount(outside, "earlier post")} ${outside === 1 ? "is" : "are"} outside this span.`,
  ];
  return h(
    "p.caption.span-summary",
    `This list ranks ${formatCount(ranked, "post")} from ${formatTime(Date.parse(start) / 1000)} to ${formatTime(Date.parse(end) / 1000)}. `,
    counts.filter(Boolean).join(" "),
    outside > 0 && h("button", { onclick: selectAllTime }, "Include them"),
  );
}

function renderQueue(table, isUpdate) {
  if (!isUpdate) for (const keys of [seenKeys, newKeys]) keys.clear();
  for (const key of table.top.map(getKey)) {
    if (isUpdate && !seenKeys.has(key)) newKeys.add(key);
    seenKeys.add(key);
  }
  const { scrollY } = window, focusedKey = document.activeElement.dataset.key, reviewedKeys = readReviewedKeys();
  const source = panel.file ? h("span.subtitle", `From ${panel.name}`) : h("span.badge.success", "Live");
  const emptyText = table.coverage?.empty_reason ?? "There are no posts to review yet.";
  panel.renderTable(
    table,
    [`${table.rows} to look at `, source],
    table.coverage && createSpanSummary(table.coverage),
    table.rows ? h("ol.posts", table.top.map((post) => createQueueRow(post, reviewedKeys))) : h("p.empty", emptyText),
  );
  if (focusedKey) $(`[data-key="${CSS.escape(focusedKey)}"]`)?.focus({ preventScroll: true });
  scrollTo({ top: scrollY });
}

const loadQueue = coalesceCalls(async () => {
  const version = requestVersion, revision = model.revision, isUpdate = version === renderedVersion;
  $("#show-live-queue").hidden = !(panel.file && model.follows_history);
  if (!panel.file && !model.follows_history) return;
  if (isUpdate && (panel.file || revision === renderedRevision)) return;
  if (!$(".card", panel.output)) panel.renderProgress();
  else panel.output.ariaBusy = !isUpdate;
  try {
    const query = buildQuery();
    const table = await (panel.file ? panel.postFile("files/queue", model, query) : callApi(`queue?download=true&${query}`));
    if (version !== requestVersion) return;
    renderQueue(table, isUpdate);
    [renderedVersion, renderedRevision] = [version, revision];
  } catch (error) {
    // After a failed update the list stays, and the next poll tries again.
    if (version === requestVersion && !(isUpdate && error.isTransient)) panel.renderError(error);
    if (!error.isTransient) [renderedVersion, renderedRevision] = [version, revision];
  } finally {
    panel.output.ariaBusy = false;
  }
});

function changeRequest() {
  requestVersion += 1;
  loadQueue();
}

/** Return the callback for when the tab opens or the model is polled. */
export function initQueue() {
  panel = new UploadPanel($("#queue-upload"), "queue", changeRequest);
  $(".dropzone", panel.root).append($("#show-live-queue"));
  panel.output.before(form);
  form.onchange = () => form.reportValidity() && changeRequest();
  form.onsubmit = (event) => event.preventDefault();
  $("#show-live-queue").onclick = () => {
    panel.file = null;
    changeRequest();
  };
  const updateScorecard = initScorecard();
  return (currentModel) => {
    model = currentModel;
    updateScorecard(model);
    loadQueue();
  };
}
