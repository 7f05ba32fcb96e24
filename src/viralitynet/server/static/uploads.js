// What the tabs that take a file share, and the tab "Score a file".

import { $, callApi, createNotice, formatClickGain, formatCount, formatPercent, formatTime, h, isHeadlineModel, render } from "./common.js";

// The errors that a reading option resolves, by code.
const OPTION_ERRORS = {
  missing_title_column: "The column of titles was not found. Enter its name under Reading options.",
  ambiguous_date: "Its dates could start with the day or with the month. Choose one under Reading options.",
};

const decodeBase64 = (text) => Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));
export const formatByline = (post) => `${post.subreddit} · ${formatTime(post.created_utc)}`;

export const createRow = (rank, title, details, value, unit) => h(
  "li",
  h("span.muted", rank),
  h("div", h("p.headline", title), details.map((line) => line && h("p.caption", line))),
  h("p.value", h("b", value), h("span.caption", unit)),
);

export function checkUploadSize(model, ...files) {
  const maxBytes = model.limits.file_bytes;
  if (files.reduce((sum, file) => sum + file.size, 0) > maxBytes) throw new Error(`The limit is ${maxBytes / 2 ** 20} MiB. Upload it in parts.`);
}

/** A drop zone in `root`, and the card that shows a response. `onChange` runs when the file or an option changes. */
export class UploadPanel {
  file = null;
  #downloadUrl;

  constructor(root, suffix, onChange) {
    root.append($("#upload-template").content.cloneNode(true));
    Object.assign(this, { root, suffix, output: $(".upload-result", root) });
    const input = $(".dropzone [type=file]", root);
    const selectFile = (file) => {
      this.file = file ?? this.file;
      if (this.file) onChange();
    };
    input.onchange = () => {
      selectFile(input.files[0]);
      input.value = ""; // Otherwise selecting the same file again fires no event.
    };
    $(".dropzone details", root).onchange = () => selectFile();
    root.ondragover = root.ondragleave = root.ondrop = (event) => {
      event.preventDefault();
      $(".dropzone", root).classList.toggle("dragover", event.type === "dragover");
      if (event.type === "drop") selectFile(event.dataTransfer.files[0]);
    };
  }

  get name() {
    return this.file?.name ?? "recent posts";
  }

  async postFile(route, model, query = new URLSearchParams()) {
    checkUploadSize(model, this.file);
    for (const [name, value] of Object.entries({ name: this.name, format: "json", download: true })) query.set(name, value);
    for (const field of this.root.querySelectorAll(".dropzone details [name]")) if (field.value) query.set(field.name, field.value);
    return callApi(`${route}?${query}`, this.file);
  }

  renderProgress() {
    render(this.output, h("p.notice", h("progress"), `Scoring ${this.name}…`));
  }

  renderError(error) {
    if (error.code in OPTION_ERRORS) $(".dropzone details", this.root).open = true;
    const heading = this.file ? `${this.name} was not scored.` : "There is no queue.";
    render(this.output, createNotice("error", heading, OPTION_ERRORS[error.code] ?? error.message));
  }

  renderTable({ download: { content, media_type: type, suffix: extension }, notes }, heading, ...children) {
    URL.revokeObjectURL(this.#downloadUrl);
    const href = (this.#downloadUrl = URL.createObjectURL(new Blob([decodeBase64(content)], { type })));
    const download = `${this.name.replace(/\..*/, "")}-${this.suffix}${extension}`;
    const link = h("a.button.primary", { href, download }, extension === ".xlsx" ? "Download workbook" : "Download CSV");
    render(this.output, h("div.card", h("header", h("h2", heading), link), notes.map((note) => createNotice("warning", null, note)), children));
  }
}

const createHeadlineRow = (post, index) =>
  createRow(index + 1, post.title, [`${formatClickGain(post.lift - 1)} than a typical title`, post.note], post.lift.toFixed(2), "lift");
const createScoredRow = (post, index) =>
  createRow(index + 1, post.title, [formatByline(post), post.note], formatPercent(post.probability), `${post.lift.toFixed(1)}× the usual`);

/** Return the callback for when the tab opens or the model is polled. */
export function initScoring() {
  let model, latestRequestId = 0;
  const panel = new UploadPanel($("#score-view"), "scored", async () => {
    const requestId = ++latestRequestId;
    panel.renderProgress();
    try {
      const table = await panel.postFile("files/score", model), { rows, top } = table;
      const heading = [`${formatCount(rows, "post")} from ${panel.name} `, h("span.subtitle", rows > top.length && `The likeliest ${top.length}`)];
      if (requestId === latestRequestId) panel.renderTable(table, heading, h("ol.posts", top.map(isHeadlineModel(model) ? createHeadlineRow : createScoredRow)));
    } catch (error) {
      if (requestId === latestRequestId) panel.renderError(error);
    }
  });
  panel.output.ariaLive = "polite";
  return (currentModel) => (model = currentModel);
}
