// DOM, formatting and HTTP helpers. Text enters the page only as text nodes.

const INTERACTIVE_TIMEOUT_MS = 20_000;
// The server's messages for these codes name API parameters.
const ERROR_MESSAGES = {
  deadline_passed: "The deadline has passed. Change it or remove it.",
  time_after_deadline: "The time under When is after the deadline. Change one of them.",
};

export const isHeadlineModel = (model) => model.card.preset === "headlines";
/** The forecast for nonsense or an unknown language is an extrapolation, so the page shows no number for it. */
export const isReadable = (draft) => draft.is_relevant || ["off_topic", "too_long"].includes(draft.title_flag);
export const $ = (selector, root = document) => root.querySelector(selector);

/** Replace the children of `node`. Arrays are flattened; false, null and undefined are dropped. */
export function render(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

/** Like `render`, but only if the text changes: a screen reader announces a live region whenever it is replaced. */
export function renderLiveRegion(node, ...children) {
  const content = render(new DocumentFragment(), children);
  if (content.textContent !== node.textContent) render(node, content);
}

export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  return node;
}

/** Hyperscript: `h("p.muted", {title: "…"}, "text", child)`. The attributes are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) setAttributes(node, children.shift());
  return render(node, children);
}

export const createNotice = (level, heading, ...text) => h(`p.notice.${level}`, heading && h("strong", `${heading} `), text);

export const createLink = (href, text) =>
  (/^https?:\/\//i.test(href) ? h("a", { href, target: "_blank", rel: "noopener noreferrer" }, text) : text);
export const createMetric = (name, value, ...captions) =>
  h("div.card", h("p", name), h("b", value), captions.map((caption) => caption && h("p.caption", caption)));

export const formatTime = (seconds) => new Date(1000 * seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const formatPercent = (fraction) => (fraction < 0.001 ? "<0.1%" : `${(100 * fraction).toFixed(1)}%`);
export const formatClickGain = (gain) => `${Math.abs(100 * gain).toFixed(0)}% ${gain < 0 ? "fewer" : "more"} clicks`;
export const formatInteger = (number) => Math.round(number).toLocaleString("en");
export const formatCount = (number, unit) => `${formatInteger(number)} ${unit}${Math.round(number) === 1 ? "" : "s"}`;
export const formatDate = (iso) =>
  new Date(iso.slice(0, 10)).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });

export function formatDateWithAge(iso) {
  const days = Math.floor((Date.now() - new Date(iso.slice(0, 10))) / 86400e3);
  const [unitDays, unit] = days >= 730 ? [365.25, "year"] : days >= 60 ? [30.4, "month"] : [1, "day"];
  const age = new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(-Math.round(days / unitDays), unit);
  return `${formatDate(iso)} (${age})`;
}

function createApiError(message, properties) {
  if (properties.isTransient) dispatchEvent(new Event("transienterror"));
  return Object.assign(new Error(message), properties);
}

/** GET, or POST `body` as files or JSON. A thrown error has the server's `code` and `values`, and `isTransient`. */
export async function callApi(route, body) {
  const token = sessionStorage.getItem("token"), isUpload = body instanceof Blob || body instanceof FormData;
  const response = await fetch(`v1/${route}`, {
    method: body ? "POST" : "GET",
    body: isUpload ? body : body && new Blob([JSON.stringify(body)], { type: "application/json" }),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: isUpload || route.startsWith("queue") ? null : AbortSignal.timeout(INTERACTIVE_TIMEOUT_MS),
  }).catch(() => {
    throw createApiError("The server does not answer. Is it still running?", { isTransient: true });
  });
  const result = await response.json().catch(() => null); // A restart can cut the body.
  if (!response.ok || !result) {
    const isTransient = response.ok || response.status > 500 || [401, 408].includes(response.status);
    const message = ERROR_MESSAGES[result?.code] ?? result?.detail ?? `The server’s answer could not be read (status ${response.status}).`;
    throw createApiError(message, { ...result, isTransient });
  }
  dispatchEvent(new CustomEvent("apiresponse", { detail: result }));
  return result;
}

/** Runs of `task` never overlap: calls during a run are coalesced into one more run, with the last call's arguments. */
export function coalesceCalls(task) {
  let isRunning = false, pendingArguments = null;
  return async (...callArguments) => {
    pendingArguments = callArguments;
    while (pendingArguments && !isRunning) {
      const taskArguments = pendingArguments;
      [pendingArguments, isRunning] = [null, true];
      await task(...taskArguments).finally(() => (isRunning = false));
    }
  };
}
