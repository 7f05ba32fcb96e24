// A text field for a time such as "6pm". The server parses it, and a caption shows the result.

import { $, callApi, render } from "./common.js";

const DEBOUNCE_MS = 500, HOUR_MS = 3600e3;
export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

const formatInput = (time) => time.slice(0, 16).replace("T", " ");
const formatCaption = (time) =>
  new Date(time).toLocaleString("en-GB", { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });

export class TimeField {
  #text = "";
  #deadlineFor = null;
  #time = Promise.resolve(null); // parsed from the two fields above
  #debounceTimer;

  /** `root` holds the input, a clear button and a caption. */
  constructor(root, onChange) {
    Object.assign(this, { root, onChange, input: $("input", root) });
    this.input.oninput = () => {
      clearTimeout(this.#debounceTimer);
      this.#debounceTimer = setTimeout(onChange, DEBOUNCE_MS);
    };
    this.input.onchange = () => this.#commit();
    $("button", root).onclick = () => {
      this.input.focus();
      this.setTime(null);
    };
  }

  /** `time` is ISO 8601 in the local zone, or null. */
  setTime(time) {
    this.input.value = this.#text = time ? formatInput(time) : "";
    this.#time = Promise.resolve(time);
    this.onChange();
  }

  /** Resolve to ISO 8601 in the local zone, or to null if the field is empty. A deadline follows the time `deadlineFor`. */
  async getTime(deadlineFor = this.#deadlineFor) {
    const text = this.input.value.trim();
    if (text !== this.#text || deadlineFor !== this.#deadlineFor) {
      [this.#text, this.#deadlineFor] = [text, deadlineFor];
      this.#time = this.#parse(text);
    }
    const pending = this.#time;
    try {
      const time = await pending;
      if (pending === this.#time) this.#renderCaption(time && formatCaption(time) + (Date.now() - Date.parse(time) > HOUR_MS ? " (past)" : ""));
      return time;
    } catch (error) {
      if (pending === this.#time) this.#renderCaption(!error.isTransient && "Check this time.", !error.isTransient);
      if (error.isTransient) this.#text = null;
      throw error;
    }
  }

  async #parse(text) {
    if (!text || (!this.#deadlineFor && text.toLowerCase() === "now")) return null;
    const query = new URLSearchParams({ text, time_zone: timeZone, ...(this.#deadlineFor && { deadline_for: this.#deadlineFor }) });
    try {
      return (await callApi(`time?${query}`)).at;
    } catch (error) {
      if (error.code !== "invalid_time") throw error;
      throw new Error(`“${text}” under ${this.input.labels[0].firstChild.data.trim()} is not a complete time. Write 6pm, tomorrow 9am or 2030-03-31 18:00.`);
    }
  }

  /** Replace a relative time with its date, so that "tomorrow" keeps its meaning overnight. */
  async #commit() {
    clearTimeout(this.#debounceTimer);
    const text = this.input.value;
    this.onChange();
    const time = await this.getTime().catch(() => null);
    if (time && text === this.input.value && text !== formatInput(time)) this.setTime(time);
  }

  #renderCaption(text, isInvalid = false) {
    render($(".caption", this.root), text);
    this.input.ariaInvalid = isInvalid;
  }
}
