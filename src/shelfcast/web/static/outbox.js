// The outbox keeps a store's or a kitchen's entries in localStorage until the server confirms them.
// Each has an idempotency key, so resending one after a lost response does not record it twice.
"use strict";
const OUTBOX_KEY_PREFIX = `shelfcast outbox ${JSON.stringify(document.body.dataset.user)} `;
const REQUEST_TIMEOUT_MS = 20000;
const RETRY_INTERVAL_MS = 3000;
const DOUBLE_TAP_GUARD_MS = 700;
const CONFIRMATION_DURATION_MS = 5000;
let isFlushing = false;
let isSignedOut = false;
let isStalled = false;
let confirmationText = "";

// Returns the stored entries, the oldest first, each with its storage `key`.
function readOutbox() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(OUTBOX_KEY_PREFIX));
    return keys.sort().map((key) => ({ ...JSON.parse(localStorage[key]), key }));
  } catch {
    return [];
  }
}

function setEntryError(entry, error) {
  localStorage[entry.key] = JSON.stringify({ ...entry, error });
}

// Stores `form` and starts to send it. Returns false if storage is unavailable, in which case the
// caller must submit the form directly.
function enqueueForm(form, button) {
  const filledInputs = queryAll("input.units", form).filter((input) => input.value !== "");
  if (!filledInputs.length && form.querySelector("input.units")) {
    setFormError(form, "Type a number first.");
    return true;
  }
  const fields = new URLSearchParams(new FormData(form));
  const id = generateId();
  fields.set("id", id);
  const itemName = form.querySelector("select[name=item]")?.selectedOptions[0].text;
  const { outboxLabel } = form.dataset;
  const quantityTexts = filledInputs.map((input) => `${input.ariaLabel}: ${input.value}`);
  const entry = {
    address: form.getAttribute("action"),
    body: String(fields),
    label: itemName ? `${outboxLabel} (${fields.get("units")} ${itemName})` : outboxLabel,
    values: itemName ? "" : quantityTexts.join("; "),
  };
  try {
    localStorage[`${OUTBOX_KEY_PREFIX}${Date.now()} ${id}`] = JSON.stringify(entry);
  } catch {
    return false;
  }
  setFormError(form, "");
  dirtyForms.delete(form);
  if (!("keepValues" in button.dataset)) {
    for (const input of filledInputs) {
      if (input.closest("td, .entry")) input.placeholder = input.value;
      input.value = "";
    }
    if (itemName) form.reset();
  }
  button.disabled = true;
  setTimeout(() => { button.disabled = false; }, DOUBLE_TAP_GUARD_MS);
  confirmationText = "";
  flushOutbox();
  return true;
}

// Sends the pending entries in order. A rejected entry stays until the user retries or discards it.
async function flushOutbox() {
  renderOutbox();
  if (isFlushing) return;
  isFlushing = true;
  let hasSavedEntry = false;
  let entry;
  while ((entry = readOutbox().find(({ error }) => !error))) {
    const { status, error } = await fetchJson(`${entry.address}?queued`, {
      method: "POST",
      body: new URLSearchParams(entry.body),
      signal: AbortSignal.timeout?.(REQUEST_TIMEOUT_MS),
    });
    isSignedOut = status === 401;
    isStalled = isSignedOut || status === 0 || status >= 500;
    if (isStalled) break;
    if (status === 200) {
      localStorage.removeItem(entry.key);
      hasSavedEntry = true;
      confirmationText = `Saved: ${entry.label}.`;
    } else {
      setEntryError(entry, error);
    }
  }
  isFlushing = false;
  renderOutbox();
  if (!hasSavedEntry) return;
  const displayedText = confirmationText;
  setTimeout(() => {
    if (confirmationText === displayedText) confirmationText = "";
    renderOutbox();
  }, CONFIRMATION_DURATION_MS);
  if (document.querySelector("[data-refresh]")) refreshElements("[data-refresh]");
}

function createToast(kind, text, ...controls) {
  const textElement = createElement("span", {}, text);
  return createElement("div", { className: `toast ${kind}` }, textElement, ...controls);
}

function createRejectionToast(entry) {
  const retryButton = createLinkButton("Try again", () => {
    setEntryError(entry, "");
    flushOutbox();
  });
  const discardButton = createLinkButton("Discard", () => {
    localStorage.removeItem(entry.key);
    renderOutbox();
  });
  const text = `Not saved: ${entry.label}. ${entry.error} ${entry.values}`;
  return createToast("rejected", text, retryButton, discardButton);
}

function createPendingToast(entryCount) {
  const text = `${entryCount === 1 ? "1 entry is" : `${entryCount} entries are`} kept on this device`;
  if (isSignedOut) {
    const signInLink = createElement("a", { href: "/sign-in" }, "Sign in to send");
    return createToast("pending", `${text}.`, signInLink);
  }
  if (!isStalled) return createToast("pending", "Saving…");
  return createToast("pending", `${text}, and will be sent when the connection is back.`);
}

function renderOutbox() {
  const entries = readOutbox();
  const toasts = entries.filter(({ error }) => error).map(createRejectionToast);
  const pendingCount = entries.filter(({ error }) => !error).length;
  if (pendingCount) toasts.push(createPendingToast(pendingCount));
  else if (confirmationText) toasts.push(createToast("saved", confirmationText));
  const container = document.getElementById("outbox");
  const newText = toasts.map((toast) => toast.textContent).join("");
  if (container.textContent !== newText) container.replaceChildren(...toasts);
}

if (document.body.dataset.user) {
  addEventListener("online", flushOutbox);
  setInterval(flushOutbox, RETRY_INTERVAL_MS);
  flushOutbox();
}
