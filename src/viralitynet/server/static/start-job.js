// The card of the latest job: its progress, its audit, or its outcome.

import { $, h, render } from "./common.js";
import { runAction } from "./start-api.js";
import { showSetup } from "./start-setup.js";

const NOTICE_CLASSES = { refusal: "notice.error", warning: "notice.warning", note: "muted" };
const RUNNING_TITLES = { audit: "Checking", train: "Training", refresh: "Refreshing" };
const JOB_NOUNS = { audit: "The check", train: "Training", refresh: "The refresh" };
// Another attempt can succeed after these errors. The others need other data.
const TRANSIENT_CODES = ["service_failed", "internal_error", "out_of_memory", "disk_full", "workspace_full"];

const card = $("#job");
let renderedKey;

export function createMessages(messages) {
  const severities = Object.keys(NOTICE_CLASSES);
  const sorted = messages.toSorted((a, b) => severities.indexOf(a.severity) - severities.indexOf(b.severity));
  return h("ul.messages", sorted.map(({ severity, text, detail }) =>
    h(`li.${NOTICE_CLASSES[severity]}`, text, detail && severity !== "note" && h("details", h("summary", "Details"), h("p", detail)))));
}

const createButton = (selector, label, action) => h(selector, { type: "button", onclick: () => runAction(card, action) }, label);

function suggestName(job, models) {
  const base = (job.data.feeds.length ? job.name : job.name.replace(/(\.\w{1,8}){1,2}$/, "") || job.name).slice(0, 70);
  const taken = new Set(models.map(({ name }) => name.toLowerCase()));
  let name = base;
  for (let number = 2; taken.has(name.toLowerCase()); number++) name = `${base} ${number}`;
  return name;
}

function createTrainingForm(job, models, sendChange, backButton) {
  const name = h("input", { value: suggestName(job, models), required: "", maxlength: 80, autocomplete: "off" });
  const trends = h("input", { type: "checkbox", "aria-describedby": "trends-hint" });
  trends.checked = job.data.feeds.length > 0;
  const onsubmit = (event) => {
    event.preventDefault();
    runAction(card, () => sendChange("jobs/train", { name: name.value, data: { ...job.data, trends: trends.checked } }));
  };
  return h(
    "form", { onsubmit },
    h("label", "Name of the model", name),
    job.data.kind === "posts" && [
      h("label.choice", trends, "Take account of what is trending on Wikipedia"),
      h("p.hint", { id: "trends-hint" }, "The first time, this adds up to 3 minutes for each month of posts."),
    ],
    h("div.actions", h("button.primary", "Train the model"), backButton),
  );
}

/** Return the card's heading and its content. */
function describeJob(job, models, sendChange) {
  const { kind, status, name } = job, body = { job_id: job.id };
  const dismiss = async (nextSetup) => {
    await sendChange("jobs/dismiss", body);
    await showSetup(nextSetup);
    if (!nextSetup) $("#models-title").focus();
  };
  const createBackButton = (selector) =>
    (kind === "refresh" ? createButton(selector, "Close", dismiss) : createButton(selector, "Go back", () => dismiss(job)));
  const findings = [job.summary && h("p", job.summary), createMessages(job.messages)];

  if (status === "running") {
    return [
      `${RUNNING_TITLES[kind]} ${name}`,
      h("div", h("p.step", h("span"), h("b")), h("progress", { "aria-labelledby": "job-title" }), h("p.caption.detail")),
      h("p.muted", "You can close this page and come back later. The work will go on."),
      h("div.actions", createButton("button", "Cancel", () => sendChange("jobs/cancel", body))),
    ];
  }
  if (status === "done" && kind === "audit") {
    const caveat = job.messages.some(({ severity }) => severity === "warning") ? ", with care" : "";
    return [`A model can learn from ${name}${caveat}`, findings, createTrainingForm(job, models, sendChange, createBackButton("button"))];
  }
  if (status === "done") {
    const startDrafting = async () => {
      await sendChange("models/select", { model_id: job.model_id });
      await sendChange("jobs/dismiss", body);
      location.assign("./");
    };
    return [
      `${name} is ${kind === "train" ? "ready" : "up to date"}`,
      h("p", job.summary),
      createMessages(job.messages.filter(({ severity }) => severity !== "note")),
      h("div.actions", createButton("button.primary", "Start drafting", startDrafting), createButton("button", "Close", dismiss)),
    ];
  }
  const canRetry = status !== "failed" || job.messages.some(({ code }) => TRANSIENT_CODES.includes(code));
  const ending = { cancelled: "was cancelled", interrupted: "stopped unexpectedly", failed: "did not succeed" }[status];
  return [
    canRetry || kind === "refresh" ? `${JOB_NOUNS[kind]} of ${name} ${ending}` : `A model cannot learn from ${name}`,
    status === "failed" ? findings : h("p", status === "interrupted" && "The computer may have restarted or run out of memory. ", "What was downloaded or uploaded is kept, so trying again picks up from there."),
    kind === "refresh" && h("p.muted", "The model is as it was before."),
    h("div.actions", canRetry && createButton("button.primary", "Try again", () => sendChange("jobs/restart", body)), createBackButton(canRetry ? "button" : "button.primary")),
  ];
}

/** The card is rebuilt only when the job or its status changes, so that polling disturbs no typing. */
export function renderJob({ job, models }, sendChange) {
  card.hidden = !job;
  const key = job && `${job.id} ${job.status}`;
  if (job && key !== renderedKey) {
    const [title, ...content] = describeJob(job, models, sendChange);
    const keepsFocus = document.activeElement.closest("#models-section") && renderedKey?.startsWith(job.id);
    render(card, h("h2", { id: "job-title", tabindex: -1 }, title), content);
    if (keepsFocus) $("#announcement").textContent = title;
    else $("#job-title").focus();
  }
  renderedKey = key;
  const percent = job?.status === "running" && `${Math.floor(100 * job.progress)}%`;
  document.title = `${percent || "Models"} · viralitynet`;
  if (!percent) return;
  $("progress", card).value = job.progress;
  $(".step b", card).textContent = percent;
  $(".detail", card).textContent = job.detail;
  if ($(".step span", card).textContent !== `${job.step}…`) $(".step span", card).textContent = $("#announcement").textContent = `${job.step}…`;
}
