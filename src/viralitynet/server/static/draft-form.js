// The fields that all drafts share: community, times, link, author, body and the model's own features.

import { $, h, isHeadlineModel, render } from "./common.js";
import { TimeField, timeZone } from "./time-field.js";

const OPTIONAL_FIELDS = ["url", "author", "body"];
const getInputs = () => [...document.querySelectorAll("#draft-form :is(input, select, textarea)")];
const getFeatureInputs = () => [...$("#features").querySelectorAll("input")];
const readValue = (input) => input.value.trim() || null;
let timeField, deadlineField;

export const getFormState = () => Object.fromEntries(getInputs().map(({ id, value }) => [id, value]));
export const selectTime = (time) => timeField.setTime(time);

export function selectCommunity(name) {
  $("#community").value = name;
  $("#community").oninput();
}

/** Resolve to the request fields that apply to `model`. Rejects if a time is invalid. */
export async function readForm(model) {
  if (isHeadlineModel(model)) return {};
  const at = await timeField.getTime(), deadline = await deadlineField.getTime(at ?? "now");
  return {
    ...Object.fromEntries(OPTIONAL_FIELDS.map((id) => [id, readValue($(`#${id}`))])),
    features: Object.fromEntries(getFeatureInputs().map((input) => [input.name, readValue(input)])),
    subreddit: $("#community").value, at, deadline, time_zone: timeZone,
  };
}

function renderFilledCount() {
  const filledCount = OPTIONAL_FIELDS.filter((id) => readValue($(`#${id}`))).length;
  render($("#filled-count"), filledCount > 0 && h("span.badge.success", `${filledCount} in use`));
}

/** Rebuild the fields that depend on `model`, with their `storedValues`. */
export function renderForm({ communities, features }, storedValues) {
  const isEqual = (first, second) => JSON.stringify(first) === JSON.stringify(second);
  if (!isEqual([...$("#community").options].map(({ value }) => value), communities)) {
    render($("#community"), communities.map((name) => new Option(name, name, false, name === storedValues.community)));
  }
  if (!isEqual(getFeatureInputs().map(({ name }) => name), features)) {
    render($("#features"), features.map((name) => h("label", name, h("input", {
      name, id: `feature-${name}`, value: storedValues[`feature-${name}`] ?? "", placeholder: "Unknown", autocomplete: "off", maxlength: 10000,
    }))));
  }
}

export function initForm(storedValues, onChange) {
  for (const input of getInputs()) input.value = storedValues[input.id] ?? "";
  timeField = new TimeField($("#time-field"), onChange);
  deadlineField = new TimeField($("#deadline-field"), onChange);
  render($("#time-zone"), timeZone.replaceAll("_", " "));
  renderFilledCount();
  $("#toggle-fields").onclick = ({ currentTarget }) => (currentTarget.ariaExpanded = !$("#fields").toggleAttribute("hidden"));
  $("#community").oninput = $("#fields").oninput = $("#features").oninput = () => {
    renderFilledCount();
    onChange();
  };
}
