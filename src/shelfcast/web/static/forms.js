// Forms are submitted with fetch, so that an error appears beside the input and none of it is lost.
// The app's four scripts share one global scope, and the others use the helpers defined here.
"use strict";
const NO_RESPONSE_MESSAGE = "The server did not answer. Check the connection, and try again.";
const dirtyForms = new Set(); // Forms with unsaved changes.
const unfilteredOptions = new WeakMap(); // All options of each select that has been filtered.
let isUnloading = false; // While this is true, a reload would cancel the navigation.

function queryAll(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

// Returns a random idempotency key. crypto.randomUUID is unavailable over plain HTTP.
function generateId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createLinkButton(label, onclick) {
  return createElement("button", { className: "link-button", onclick }, label);
}

// Returns the response's JSON with its HTTP `status`, which is 0 if the app itself did not respond.
async function fetchJson(url, options = {}) {
  try {
    const headers = { Accept: "application/json", ...options.headers };
    const response = await fetch(url, { ...options, headers });
    const { status } = response;
    if (status === 413) {
      // A proxy may reject the request first, with a body that is not JSON.
      const body = await response.json().catch(() => ({}));
      return { status, error: "That is too large.", ...body };
    }
    return { ...(await response.json()), status };
  } catch {
    return { status: 0, error: NO_RESPONSE_MESSAGE };
  }
}

// Replaces the elements that match `selector` with those of the same ID at `url`, except any that
// contain a dirty form. Nothing is replaced if `isStillNeeded` is false when the page arrives.
async function refreshElements(selector, url = location.href, isStillNeeded = () => true) {
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) return;
  const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.redirected) {
    location.assign(response.url);
    return;
  }
  if (!isStillNeeded()) return;
  for (const element of queryAll(selector)) {
    const hasDirtyForm = [...dirtyForms].some((form) => element.contains(form));
    if (!hasDirtyForm) element.replaceWith(newDocument.getElementById(element.id) ?? element);
  }
}

// Shows `message` in `form` in place of any earlier error. An empty message only clears that.
function setFormError(form, message) {
  form.querySelector(".alert")?.remove();
  if (!message) return;
  const alertElement = createElement("p", { className: "alert", role: "alert" }, message);
  (form.querySelector(".sticky") ?? form).append(alertElement);
  alertElement.scrollIntoView({ block: "nearest" });
}

async function submitForm(form, button) {
  const formData = new FormData(form);
  const isUpload = form.enctype === "multipart/form-data";
  const uploadBytes = [...formData.values()].reduce((sum, value) => sum + (value.size ?? 0), 0);
  if (uploadBytes > form.dataset.limit * 2 ** 20) {
    setFormError(form, `That is more than the limit of ${form.dataset.limit} MB.`);
    return;
  }
  const buttonLabel = button.textContent;
  Object.assign(button, { disabled: true, textContent: isUpload ? "Uploading…" : buttonLabel });
  const body = isUpload ? formData : new URLSearchParams(formData);
  const url = form.getAttribute("action") ?? location.pathname;
  const response = await fetchJson(url, { method: "POST", body });
  Object.assign(button, { disabled: false, textContent: buttonLabel });
  if (response.next) {
    dirtyForms.clear();
    if (new URL(response.next, location).href === location.href.split("#")[0]) location.reload();
    else location.assign(response.next);
  } else if (response.status === 401) {
    setFormError(form, "You are signed out. Sign in on another tab, then try again here.");
  } else {
    setFormError(form, response.error);
    if (response.status === 409 && form.elements.seen) {
      const reloadLink = createElement("a", { href: location.href }, "See both");
      form.querySelector(".alert").append(" ", reloadLink);
    }
  }
}

// Hides the rows and item options that lack a word of the filter. A row's table heading counts too.
function applyItemFilter(filterInput) {
  const words = filterInput.value.toLowerCase().split(/\s+/);
  const isMatch = (element) => {
    const extraText = element.value ?? element.closest("table")?.rows[0].textContent ?? "";
    const text = `${element.textContent} ${extraText}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  for (const row of queryAll(".entry, tbody tr", filterInput.form)) row.hidden = !isMatch(row);
  const select = filterInput.form.querySelector("select[name=item]");
  if (!select) return;
  if (!unfilteredOptions.has(select)) unfilteredOptions.set(select, [...select.options]);
  const [placeholderOption, ...itemOptions] = unfilteredOptions.get(select);
  const matches = itemOptions.filter(isMatch);
  select.replaceChildren(placeholderOption, ...matches);
  select.selectedIndex = matches.length === 1 ? 1 : 0;
}

// In a grid of inputs, the arrow keys and Enter move up and down a column, as in a spreadsheet.
function moveGridFocus(event) {
  const input = event.target;
  const rowOffset = { ArrowDown: 1, Enter: 1, ArrowUp: -1 }[event.key];
  if (!rowOffset || !input.matches("[data-grid] :is(td, .entry) input:not([type=checkbox])")) return;
  const usesArrowKeys = input.list || input.type === "date";
  if (event.key !== "Enter" && usesArrowKeys) return;
  const columnIndex = input.closest("td")?.cellIndex;
  const visibleInputs = queryAll(":is(td, .entry) input", input.form).filter(
    (candidate) => candidate.closest("td")?.cellIndex === columnIndex && candidate.offsetParent,
  );
  const nextInput = visibleInputs[visibleInputs.indexOf(input) + rowOffset];
  if (nextInput || event.key !== "Enter") event.preventDefault(); // Enter on the last row submits.
  nextInput?.focus();
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "nativeSubmit" in form.dataset) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const button = event.submitter ?? form.querySelector("button");
  const isHandledByOutbox = form.dataset.outboxLabel && enqueueForm(form, button);
  if (!isHandledByOutbox) submitForm(form, button);
});

addEventListener("input", ({ target }) => {
  if (target.matches("[data-filter]")) applyItemFilter(target);
  if (target.form?.method !== "post" || target.type === "search") return;
  dirtyForms.add(target.form);
  // An edited form is a new entry and not a retry, so it needs a new idempotency key.
  for (const idInput of queryAll("input[name=id]", target.form)) idInput.value = generateId();
});

addEventListener("reset", ({ target }) => {
  for (const select of queryAll("select", target)) {
    if (unfilteredOptions.has(select)) select.replaceChildren(...unfilteredOptions.get(select));
  }
});

addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("[data-filter]")) event.preventDefault();
  moveGridFocus(event);
});

addEventListener("change", ({ target }) => {
  if (target.form && "autoSubmit" in target.form.dataset) target.form.submit();
});

addEventListener("beforeunload", (event) => {
  isUnloading = true;
  if ([...dirtyForms].some((form) => "grid" in form.dataset)) event.preventDefault();
});

addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
  if (target.matches("[data-close]")) target.closest(".toast").remove();
});

addEventListener("focusin", ({ target }) => {
  if (target.matches?.("input.units")) target.select();
});
