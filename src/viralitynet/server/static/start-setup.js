// Choose the training data: name feeds, or upload a file and map its columns.

import { $, callApi, createNotice, formatInteger, h, render } from "./common.js";
import { runAction, uploadFile, watchFileInput } from "./start-api.js";

const FIELDS = {
  posts: {
    required: { title: "Title", created_utc: "Date and time", score: "Score (such as views)" },
    optional: { subreddit: "Community or section", num_comments: "Number of comments", url: "Link", author: "Author", selftext: "Text of the post" },
  },
  experiments: { required: { experiment_id: "Test", title: "Headline", impressions: "Impressions", clicks: "Clicks" }, optional: {} },
};

const feedForm = $("#feed-form"), form = $("#columns-form"), fileCard = $("#file-card");
const listColumnSelects = () => [...form.querySelectorAll("select[data-field]")];
const getDetectedColumn = (select) => preview.detected_columns[form.elements.kind.value][select.dataset.field] ?? "";
let preview, file, sheet;

/** The server uses a detected column unless another field takes it, so only then can its field be empty. */
function updateColumns(changedSelect) {
  const selects = listColumnSelects();
  for (const select of selects) if (select !== changedSelect && select.value === changedSelect?.value) select.value = "";
  for (const select of selects) {
    const detected = getDetectedColumn(select);
    select.options[0].disabled = detected && !selects.some((other) => other !== select && other.value === detected);
    if (select.options[0].disabled) select.value ||= detected;
    select.closest("div").lastChild.textContent = select.value ? preview.examples[select.value].join(" · ") || "This column starts empty." : "";
  }
  const candidates = form.elements.kind.value === "posts" ? preview.unused_columns : Object.keys(preview.examples);
  const unused = candidates.filter((name) => name && !selects.some(({ value }) => value.split(".")[0] === name || value === name));
  $("#unused-columns").textContent = unused.length ? `Not used: ${unused.join(", ")}` : "";
}

function renderColumns(chosenColumns = {}) {
  const kind = form.elements.kind.value;
  for (const [group, labels] of Object.entries(FIELDS[kind])) {
    render($(`#${group}-columns`), Object.entries(labels).map(([field, label]) => {
      const options = Object.keys(preview.examples).map((name) => h("option", { value: name }, name));
      const attributes = { "data-field": field, "aria-label": label, "aria-describedby": `${field}-examples`, onchange: () => updateColumns(select) };
      const select = h("select", attributes, h("option", { value: "" }, group === "required" ? "Choose a column" : "None"), options);
      const detected = getDetectedColumn(select);
      select.required = group === "required";
      select.value = chosenColumns[field] ?? (Object.values(chosenColumns).includes(detected) ? "" : detected);
      return h("div", h("label", label, select), h("p.hint", { id: `${field}-examples` }));
    }));
  }
  for (const label of form.querySelectorAll("[data-posts]")) label.hidden = kind !== "posts";
  $("#sheet-field").hidden = !/\.(xls[xmb]?|ods)$/i.test(file?.name);
  $("#more-options").hidden = kind !== "posts" && $("#sheet-field").hidden;
  updateColumns();
}

function showPreview(newPreview, data = {}) {
  [preview, sheet] = [newPreview, data.sheet ?? null];
  Object.entries({ kind: preview.kind, date_order: "", timezone: "UTC", sheet: "" })
    .forEach(([name, fallback]) => (form.elements[name].value = data[name] ?? fallback));
  $("#columns-title").textContent = `What is in ${preview.name}?`;
  render($("#upload-notes"), preview.notes.map((note) => createNotice("warning", null, note)));
  form.querySelector(".action-error")?.remove();
  renderColumns(data.columns);
  showColumnsForm(true);
}

function showColumnsForm(isShown) {
  [form.hidden, $("#sources").hidden] = [!isShown, isShown];
  $(isShown ? "#columns-title" : "#setup-title").focus();
}

function readUploadData() {
  const { kind, date_order: dateOrder, timezone } = form.elements;
  const changedSelects = listColumnSelects().filter((select) => select.value && select.value !== getDetectedColumn(select));
  return {
    uploads: [preview.id],
    kind: kind.value,
    columns: Object.fromEntries(changedSelects.map((select) => [select.dataset.field, select.value])),
    sheet,
    ...(kind.value === "posts" && { date_order: dateOrder.value || null, timezone: timezone.value }),
  };
}

/** Fill the forms with a job's data, which may have been entered in another tab. Without a job, empty them. */
export async function showSetup(job) {
  if (job?.data.uploads.length) {
    const [uploadId] = job.data.uploads;
    if (preview?.id !== uploadId) file = undefined;
    showPreview(await callApi(`uploads?upload_id=${uploadId}`), job.data);
    if (job.messages.some(({ code }) => code === "ambiguous_date")) {
      $("#more-options").open = true;
      form.elements.date_order.focus();
    }
    return;
  }
  feedForm.reset();
  if (job) [feedForm.elements.feeds.value, feedForm.elements.days.value] = [job.data.feeds.join(", "), job.data.days];
  showColumnsForm(false);
}

export function initSetup(sendChange, limits) {
  const selectFile = (newFile, card = fileCard, newSheet = null) => runAction(card, async () => {
    $("#upload-status").textContent = `Uploading ${newFile.name}…`;
    const newPreview = await uploadFile(newFile, limits, newSheet).finally(() => ($("#upload-status").textContent = ""));
    file = newFile;
    showPreview(newPreview, { sheet: newSheet });
  });

  const zones = new Set(["UTC", Intl.DateTimeFormat().resolvedOptions().timeZone, ...Intl.supportedValuesOf("timeZone")]);
  render(form.elements.timezone, [...zones].map((zone) => h("option", { value: zone }, zone.replaceAll("_", " "))));
  $("#file-hint").textContent = `CSV, Excel, JSON or Parquet, up to ${limits.file_bytes / 2 ** 20} MB and ${formatInteger(limits.file_rows)} rows.`;

  feedForm.onsubmit = (event) => {
    event.preventDefault();
    const feeds = feedForm.elements.feeds.value.split(",").filter((name) => name.trim());
    runAction(feedForm, () => sendChange("jobs/audit", { data: { feeds, days: Number(feedForm.elements.days.value) } }));
  };
  watchFileInput($("#file"), selectFile);
  fileCard.ondragover = fileCard.ondragleave = fileCard.ondrop = (event) => {
    event.preventDefault();
    fileCard.classList.toggle("dragover", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) selectFile(event.dataTransfer.files[0]);
  };
  $("fieldset", form).onchange = () => renderColumns();
  form.elements.sheet.onchange = ({ target }) => selectFile(file, form, target.value || null);
  $("#discard-upload").onclick = () => showColumnsForm(false);
  form.onsubmit = (event) => {
    event.preventDefault();
    runAction(form, () => sendChange("jobs/audit", { data: readUploadData() }));
  };
}
