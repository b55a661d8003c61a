// Polls the server's jobs, shows their progress, and reloads an outdated page if that is safe.
"use strict";
const FIRST_BUSY_POLL_MS = 200;
const BUSY_POLL_INTERVAL_MS = 700;
const IDLE_POLL_INTERVAL_MS = 20000;
const progressElement = document.getElementById("progress");
const isProgressHidden = Boolean(document.querySelector("[data-hide-progress]")); // For stores.
let wasBusy = progressElement.dataset.busy !== "0";
let pollTimer;

// Reloads the page, or only offers to if that would interrupt the user or remove an Undo button.
function handleOutdatedPage() {
  const isEditing =
    dirtyForms.size || document.activeElement.matches("input, select") || readOutbox().length;
  if (!isEditing && !isUnloading && !document.querySelector("#notices > .toast form")) {
    location.reload();
    return;
  }
  const linkProperties = { href: location.href, onclick: () => location.reload() };
  const reloadLink = createElement("a", linkProperties, "Show it");
  progressElement.hidden = false;
  progressElement.replaceChildren("There is a newer version of this page.", " ", reloadLink);
}

function showJobProgress({ title, step }) {
  if (!progressElement.querySelector("progress")) {
    const progressBar = createElement("progress", { ariaLabel: "Under way" });
    progressElement.replaceChildren(progressBar, createElement("span"));
  }
  progressElement.lastElementChild.textContent = step ? `${title}: ${step.toLowerCase()}` : title;
  progressElement.hidden = isProgressHidden;
}

async function pollStatus() {
  clearTimeout(pollTimer);
  const { jobs, revision } = document.hidden ? {} : await fetchJson("/api/v1/status");
  const findJob = (state) => jobs?.find((job) => job.state === state);
  const activeJob = findJob("running") ?? findJob("waiting");
  if (activeJob) {
    showJobProgress(activeJob);
    wasBusy = true;
  } else if (jobs) {
    const pageRevision = document.querySelector("[data-revision]")?.dataset.revision;
    const reloadsAfterJob = progressElement.dataset.reload === "yes";
    if (wasBusy) progressElement.hidden = true;
    if ((wasBusy && reloadsAfterJob) || (pageRevision && pageRevision !== revision)) {
      handleOutdatedPage();
    }
    wasBusy = false;
  }
  const pollIntervalMs =
    wasBusy && !isProgressHidden ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS;
  pollTimer = setTimeout(pollStatus, pollIntervalMs);
}

if (document.body.dataset.user) {
  pollTimer = setTimeout(pollStatus, wasBusy ? FIRST_BUSY_POLL_MS : IDLE_POLL_INTERVAL_MS);
  addEventListener("visibilitychange", pollStatus);
}
