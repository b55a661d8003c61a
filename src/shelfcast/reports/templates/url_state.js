// The state of a page's controls. It is stored only in the URL fragment, so that links and the
// browser's history restore it.

const readFragmentParameters = () => new URLSearchParams(location.hash.slice(1));

const urlState = {
  watchers: new Map(),

  get: (key) => readFragmentParameters().get(key),

  /** Apply `changes`, in which null deletes a key. With `replace`, add no history entry. */
  set(changes, { replace = false } = {}) {
    const parameters = readFragmentParameters();
    const previousFragment = String(parameters);
    for (const [key, value] of Object.entries(changes)) {
      if (value == null) parameters.delete(key);
      else parameters.set(key, value);
    }
    if (String(parameters) !== previousFragment) {
      history[replace ? "replaceState" : "pushState"](null, "", `#${parameters}`);
    }
    urlState.notifyWatchers();
  },

  /**
   * Call `onChange` with the values that `readValues` returns, now and whenever they change.
   * This replaces any earlier watcher with the same `watcherId`.
   */
  addWatcher(watcherId, readValues, onChange) {
    let previousJson;
    const checkValues = () => {
      const values = readValues();
      const json = JSON.stringify(values);
      if (json === previousJson) return;
      previousJson = json;
      onChange(...values);
    };
    urlState.watchers.set(watcherId, checkValues);
    checkValues();
  },

  notifyWatchers: () => urlState.watchers.forEach((checkValues) => checkValues()),
};
addEventListener("popstate", urlState.notifyWatchers);

/** Write the value of `control` to the URL, and reset every table to its first page. */
function storeControlValue(control) {
  const isSelect = Boolean(control.options);
  const pageKeys = [...readFragmentParameters().keys()].filter((key) => key.endsWith(".page"));
  const changes = Object.fromEntries(pageKeys.map((key) => [key, null]));
  changes[control.id] = isSelect ? control.value : control.value || null;
  // Only the first keystroke in a text input adds a history entry.
  urlState.set(changes, { replace: !isSelect && urlState.get(control.id) != null });
}

/** Return the value that the URL gives `control`. An unknown option means the default. */
function readControlValue(control) {
  const storedValue = urlState.get(control.id);
  if (!control.options) return storedValue ?? "";
  const options = [...control.options];
  const selectedOption =
    options.find((option) => option.value === storedValue) ??
    options.find((option) => option.defaultSelected) ??
    options[0];
  return selectedOption?.value ?? "";
}

/** Bind `control`, a select or a text input, to the URL key of its id, and return its value. */
function syncControl(control) {
  if (!control.oninput) {
    control.setAttribute("autocomplete", "off");
    control.oninput = () => storeControlValue(control);
  }
  const value = readControlValue(control);
  if (control.value !== value) control.value = value;
  return value;
}

/**
 * Call `onChange` with the values of the controls `controlIds`, now and whenever they change.
 * Do nothing if the first control is absent, which is the case when its section has no data.
 */
function watchControls(controlIds, onChange) {
  if (!getElement(controlIds[0])) return;
  urlState.addWatcher(
    Symbol(),
    () => controlIds.map((id) => syncControl(getElement(id))),
    onChange,
  );
}
