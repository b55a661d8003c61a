// Switches a page between its screen layout and its print layout.

// `active` is true in the print layout. Each of `listeners` is called when it changes.
const printMode = { active: false, isPrinting: false, listeners: new Map() };

/** Enter or leave the print layout, in which collapsed sections are expanded. */
function setPrintMode(isActive) {
  if (isActive === printMode.active) return;
  printMode.active = isActive;
  const selector = isActive ? "details:not([open], .screen-only)" : "details[data-was-collapsed]";
  for (const details of document.querySelectorAll(selector)) {
    details.open = isActive;
    details.toggleAttribute("data-was-collapsed", isActive);
  }
  printMode.listeners.forEach((listener) => listener());
}

addEventListener("beforeprint", () => {
  printMode.isPrinting = true;
  setPrintMode(true);
});
addEventListener("afterprint", () => {
  printMode.isPrinting = false;
  setPrintMode(false);
});
// A print preview may switch the media type without firing beforeprint. During printing the switch
// is ignored: a browser may revert to the screen type while it paginates, which would drop the
// last pages.
matchMedia("print").addEventListener("change", (event) => {
  if (!printMode.isPrinting) setPrintMode(event.matches);
});
