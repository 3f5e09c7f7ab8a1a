"use strict";
const LABEL_INDEX = 2; // In a row of to_label.csv.
const TYPEAHEAD_TIMEOUT_MS = 1000;
const form = document.getElementById("labelling");
const downloadButton = document.getElementById("download");
const rows = [...form.querySelectorAll(".card")].map((card) => {
  const cells = JSON.parse(card.dataset.cells);
  const field = card.querySelector("select, input");
  return { card, cells, field, key: card.dataset.key, runLabel: cells[LABEL_INDEX] };
});
const unsavedValues = new Map(); // Values that localStorage rejected.
let hasUnsavedLabels = false; // True if a label is neither in localStorage nor in a download.
let typeahead = { text: "", time: 0 };

function readValue(key) {
  try {
    return unsavedValues.get(key) ?? JSON.parse(localStorage.getItem(`transferable:${key}`));
  } catch {
    return null;
  }
}

function writeValue(key, value) {
  try {
    localStorage.setItem(`transferable:${key}`, JSON.stringify(value));
    unsavedValues.delete(key);
  } catch {
    unsavedValues.set(key, value);
  }
}

// Return the state of `row`, which all tabs have in common:
//   label: the current choice.
//   replaced: the label of the last run or download, whichever is later.
//   downloaded: the non-empty labels that were downloaded since the last run.
function readState(row) {
  return { label: row.runLabel, replaced: row.runLabel, downloaded: [], ...readValue(row.key) };
}

// Merge the labels of a run with --known, the first time that its report is opened. The run's label
// wins unless the browser's choice is a later correction of that same label.
function mergeRunLabels() {
  // Two runs can have equal labels, if the user cleared the new ones in the file.
  const runKey = `run:${form.dataset.runHash}:${document.lastModified}`;
  if (!form.dataset.runHash || readValue(runKey)) return;
  for (const row of rows) {
    const { label, replaced, downloaded } = readState(row);
    const isCorrection = [replaced, ...downloaded].includes(row.runLabel);
    writeValue(row.key, { label: isCorrection ? label : row.runLabel, replaced: row.runLabel });
  }
  writeValue(runKey, true);
}

function renderLabels() {
  for (const row of rows) {
    const { label } = readState(row);
    const { card, field } = row;
    // A check row may have a label that is not a class of the source.
    if (field.options && ![...field.options].some((option) => option.value === label)) {
      field.add(new Option(label, label));
    }
    if (field.value !== label) field.value = label;
    card.classList.toggle("labelled", label !== "");
    card.classList.toggle("unused", label !== row.runLabel);
  }
  const counts = ["teach", "check"].map((purpose) => {
    const group = rows.filter((row) => row.card.dataset.purpose === purpose);
    return `${group.filter((row) => row.field.value).length} of ${group.length} to ${purpose}`;
  });
  const unusedCount = form.querySelectorAll(".card.unused").length;
  document.getElementById("progress").textContent = `Labelled: ${counts.join(", ")}`;
  document.getElementById("unused-count").textContent = unusedCount ? `(${unusedCount} not yet used)` : "";
}

function setLabel(row, label) {
  writeValue(row.key, { ...readState(row), label });
  hasUnsavedLabels ||= unsavedValues.has(row.key);
  renderLabels();
}

function downloadLabels() {
  const lines = rows.map((row) => {
    const { label, downloaded } = readState(row);
    const nonEmptyLabels = [...new Set([...downloaded, label])].filter(Boolean);
    writeValue(row.key, { label, replaced: label, downloaded: nonEmptyLabels });
    const cells = row.cells.with(LABEL_INDEX, label);
    return `${cells.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(",")}\n`;
  });
  const parts = [form.dataset.header, ...lines, form.dataset.hidden];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
  link.download = "to_label.csv";
  link.click();
  hasUnsavedLabels = false;
}

// Select the class that starts with the characters typed so far, or else with the last one. The
// browser's own typeahead ignores a correction that is typed within a second.
function selectByTypeahead(row, { key, timeStamp }) {
  const { options, selectedIndex } = row.field;
  const character = key.toLowerCase();
  const prefix = timeStamp - typeahead.time < TYPEAHEAD_TIMEOUT_MS ? typeahead.text : "";
  for (const text of [prefix + character, character]) {
    const matches = [...options].filter((option) => option.text.toLowerCase().startsWith(text));
    if (!matches.length) continue;
    const exactMatch = matches.find((option) => option.text.toLowerCase() === text);
    // Repeating a character cycles through the classes that start with it.
    const nextMatch = text === prefix && matches.find((option) => option.index > selectedIndex);
    setLabel(row, (nextMatch || exactMatch || matches[0]).value);
    typeahead = { text, time: timeStamp };
    return;
  }
}

// Return whether `event` was handled.
function handleFieldKey(index, event) {
  const row = rows[index];
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return false;
  if (event.key === "Enter") {
    const nextIndex = Math.max(0, index + (event.shiftKey ? -1 : 1));
    (rows[nextIndex]?.field ?? downloadButton).focus();
  } else if (event.key === "Escape") {
    downloadButton.focus();
  } else if (!row.field.options) {
    return false; // A text input handles its own editing.
  } else if (["Backspace", "Delete"].includes(event.key)) {
    typeahead.text = "";
    setLabel(row, "");
  } else if (event.key.length === 1 && (event.key !== " " || typeahead.text)) {
    selectByTypeahead(row, event);
  } else {
    return false;
  }
  return true;
}

for (const [index, row] of rows.entries()) {
  row.field.addEventListener("input", () => setLabel(row, row.field.value));
  row.field.addEventListener("keydown", (event) => handleFieldKey(index, event) && event.preventDefault());
  row.field.addEventListener("focus", () => {
    typeahead.text = "";
    // Scrolling during a click would move the field from under the pointer.
    if (!row.field.matches(":active")) row.card.scrollIntoView({ block: "nearest" });
  });
}
addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key === "s" && form.contains(event.target)) {
    event.preventDefault();
    downloadLabels();
  }
});
downloadButton.addEventListener("click", downloadLabels);
addEventListener("storage", renderLabels); // Another tab changed a label.
addEventListener("beforeunload", (event) => hasUnsavedLabels && event.preventDefault());
mergeRunLabels();
renderLabels();

// Many browsers hide scrollbars, so a table that is too wide gets a visible hint.
const overflowObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    target.previousElementSibling.hidden = target.scrollWidth <= target.clientWidth;
  }
});
for (const container of document.querySelectorAll(".scroll")) {
  const hint = Object.assign(document.createElement("p"), { className: "scroll-hint" });
  hint.textContent = "Scroll sideways for more columns \u2192";
  hint.hidden = container.scrollWidth <= container.clientWidth;
  container.before(hint);
  overflowObserver.observe(container);
}
