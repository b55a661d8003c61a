// The order lines: live search, keyboard navigation, previews of a quantity, and inline saving.
"use strict";
const SEARCH_DEBOUNCE_MS = 120;
const METRIC_FORMATTERS = {
  expected_waste: formatUnits,
  lost_sales: formatUnits,
  stockout_risk: (probability) => `${Math.round(100 * probability)}%`,
  money: formatMoneyChange,
};
const savingLines = new WeakSet();
const unconfirmedOverrides = new WeakMap(); // For each line, the units and ID that a retry reuses.

function formatUnits(units) {
  return units.toLocaleString("en-US", { maximumFractionDigits: units >= 20 ? 0 : 1 });
}

function formatMoneyChange(amount) {
  const options = { minimumFractionDigits: 2, signDisplay: "exceptZero" };
  return amount.toLocaleString("en-US", options).replace("-", "−");
}

function getLineKey({ dataset }) {
  return { store: dataset.store, item: dataset.item, delivery_date: dataset.day };
}

function setLineStatus(line, ...children) {
  const statusCell = line.querySelector(".row-status");
  statusCell?.replaceChildren(...children);
  statusCell?.classList.remove("invalid");
}

// Shows the metrics for the quantity in `input`, and returns its effect on profit as text, if any.
async function showEffect(line, input) {
  const units = input.value;
  if (units === "" || !input.validity.valid) return "";
  const query = new URLSearchParams({ ...getLineKey(line), units });
  const effect = await fetchJson(`/api/v1/effect?${query}`);
  if (input.value !== units) return "";
  for (const element of queryAll("[data-metric]", line)) {
    const { metric } = element.dataset;
    element.textContent = effect.error ? "–" : METRIC_FORMATTERS[metric](effect[metric]);
  }
  return effect.error ? "" : `${formatMoneyChange(effect.money)} in money`;
}

async function saveLine(line, input) {
  const units = input.value;
  if (units === input.defaultValue || savingLines.has(line) || !input.reportValidity()) return;
  if (unconfirmedOverrides.get(line)?.units !== units) {
    unconfirmedOverrides.set(line, { units, id: generateId() });
  }
  savingLines.add(line);
  const row = { ...getLineKey(line), ...unconfirmedOverrides.get(line), seen: line.dataset.seen };
  const response = await fetchJson("/api/v1/entries/order", {
    method: "POST",
    body: JSON.stringify({ rows: [row] }),
    headers: { "Content-Type": "application/json" },
  });
  if (response.error) {
    await showSaveError(line, input, units, response);
    savingLines.delete(line);
    return;
  }
  unconfirmedOverrides.delete(line);
  const effectText = await reloadLine(line, input, units);
  savingLines.delete(line); // The next save needs the version that reloadLine has fetched.
  const undoButton = createLinkButton("Undo", () => undoOverride(line, input, response.entry));
  const message = effectText ? `Saved, ${effectText}.` : "Saved.";
  setLineStatus(line, message, response.entry ? undoButton : "");
  pollStatus();
  if (input.value !== input.defaultValue && document.activeElement !== input) saveLine(line, input);
}

// After a conflict, this also shows the other user's quantity and offers to overwrite it.
async function showSaveError(line, input, units, response) {
  let overwriteButton = "";
  if (response.status === 409) {
    unconfirmedOverrides.delete(line);
    await reloadLine(line, input, units);
    overwriteButton = createLinkButton(`Use my ${units || "choice"}`, () => {
      input.value = units;
      saveLine(line, input);
    });
  }
  setLineStatus(line, `Not saved. ${response.error}`, overwriteButton);
  line.querySelector(".row-status").classList.add("invalid");
}

async function undoOverride(line, input, entryId) {
  const body = JSON.stringify({ entry: entryId });
  const response = await fetchJson("/api/v1/undo", { method: "POST", body });
  if (!response.error) await reloadLine(line, input, input.value);
  setLineStatus(line, response.error ?? "Undone.");
}

// Shows the server's state of `line`, but keeps any text that was typed after `submittedUnits`.
async function reloadLine(line, input, submittedUnits) {
  const { lines } = await fetchJson(`/api/v1/line?${new URLSearchParams(getLineKey(line))}`);
  const serverLine = lines?.find((candidate) => candidate.delivery_date === line.dataset.day);
  if (!serverLine) return "";
  const value = input.value === submittedUnits ? serverLine.units : input.value;
  const totalElement = line.isConnected && document.getElementById("total");
  if (totalElement) {
    const total = Number(totalElement.dataset.units) + serverLine.units - input.defaultValue;
    totalElement.dataset.units = total;
    totalElement.textContent = formatUnits(total);
  }
  Object.assign(input, { defaultValue: serverLine.units, value });
  line.dataset.seen = serverLine.seen;
  line.classList.toggle("changed", Boolean(serverLine.author));
  return showEffect(line, input);
}

// "/" focuses the search, Escape reverts a quantity, and the arrows and Enter move between rows.
function handleLineShortcut(event) {
  const { key, target } = event;
  const searchInput = document.querySelector("input[type=search]");
  if (key === "/" && searchInput && !target.matches("input:not(.units), select")) {
    event.preventDefault();
    searchInput.focus();
    searchInput.select();
    return;
  }
  const rows = queryAll("[data-rows] tbody tr");
  const row = target.closest?.("[data-rows] tbody tr");
  const isQuantityInput = target.matches("tr[data-line] input");
  if (key === "Escape" && isQuantityInput) {
    target.value = target.defaultValue;
    setLineStatus(row);
    showEffect(row, target);
    return;
  }
  const isDown = key === "ArrowDown" || (key === "Enter" && isQuantityInput);
  if (!isDown && key !== "ArrowUp") return;
  if (!row && !(target === searchInput && rows.length)) return;
  event.preventDefault();
  if (isQuantityInput) saveLine(row, target);
  const rowIndex = rows.indexOf(row);
  const nextRows = isDown ? rows.slice(rowIndex + 1) : rows.slice(0, Math.max(rowIndex, 0)).reverse();
  const nextControl = nextRows
    .map((nextRow) => nextRow.querySelector("input.units") ?? nextRow.querySelector("a, button"))
    .find(Boolean);
  (nextControl ?? (isDown ? null : searchInput))?.focus();
}

// The URL always holds the search, so that the Back button and copied links work.
function enableLiveSearch(form) {
  let debounceTimer;
  const runSearch = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", `?${query}`);
    const url = location.href;
    refreshElements(`#${form.dataset.resultsId}`, url, () => url === location.href);
  };
  form.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(runSearch, SEARCH_DEBOUNCE_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runSearch();
  });
}

addEventListener("input", async ({ target }) => {
  const line = target.matches("input.units") && target.closest("[data-line]");
  if (!line) return;
  const effectText = await showEffect(line, target);
  const isUnsaved = !savingLines.has(line) && target.value !== target.defaultValue;
  if (effectText && isUnsaved) setLineStatus(line, effectText);
});
addEventListener("focusout", ({ target }) => {
  if (target.matches?.("tr[data-line] input")) saveLine(target.closest("tr"), target);
});
addEventListener("keydown", handleLineShortcut);
queryAll("[data-results-id]").forEach(enableLiveSearch);
