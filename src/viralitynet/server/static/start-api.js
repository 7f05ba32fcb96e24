// The start page's requests, and how their errors are shown.

import { callApi, createNotice, formatInteger } from "./common.js";

/** Upload a file to train on, and return its preview. */
export async function uploadFile(file, limits, sheet) {
  if (file.size > limits.file_bytes) throw new Error(`${file.name} is over the limit of ${limits.file_bytes / 2 ** 20} MB. Keep its newest rows.`);
  const query = new URLSearchParams({ name: file.name, modified: Math.max(0, Math.floor(file.lastModified / 1000)), ...(sheet && { sheet }) });
  return callApi(`uploads?${query}`, file).catch((error) => {
    if (error.code === "too_many_rows") error.message = `${file.name} has over ${formatInteger(limits.file_rows)} rows. Keep the newest.`;
    if (error.code === "unknown_sheet") error.message = `The workbook has no such worksheet. It has ${error.values.names.join(", ")}.`;
    throw error;
  });
}

/** Run `action` unless `card` is running one, and show its error in `card`. Controls stay enabled, to keep the focus. */
export async function runAction(card, action) {
  if (card.ariaBusy === "true") return;
  card.querySelector(".action-error")?.remove();
  card.ariaBusy = true;
  try {
    await action();
  } catch (error) {
    const notice = createNotice("error", null, error.message);
    notice.classList.add("action-error");
    notice.role = "alert";
    card.append(notice);
    notice.scrollIntoView({ block: "nearest" });
  } finally {
    card.ariaBusy = null;
  }
}

/** Call `onFile` for each file that is chosen in `input`. */
export function watchFileInput(input, onFile) {
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // Otherwise choosing the same file again fires no event.
    if (file) onFile(file);
  };
  return input;
}
