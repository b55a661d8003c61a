// A sortable, searchable table that shows one page of rows on screen and all rows in print.

const ASCENDING = 1;
const DESCENDING = -1;
// On a phone, a table with more columns than this shows each row as a card.
const MAX_NARROW_COLUMNS = 4;
// In a card, a cell with more characters than this takes the full width.
const MAX_SHORT_CELL_LENGTH = 20;

function getColumnClassName(formatter) {
  if (formatter === formatText) return "";
  return formatter === formatShortDate || formatter === formatIsoDate ? "nowrap" : "number";
}

function compareValues(first, second) {
  return typeof first === "string" ? NATURAL_COLLATOR.compare(first, second) : first - second;
}

/** The search text, sort order, page and selected row are stored in `urlState`. */
class DataTable {
  #id;
  #columns;
  #options;
  #urlKeys;
  #elements;
  #allRows = [];
  #matchingRows = [];
  #searchTexts = new WeakMap();
  #pageIndex = 0;
  #selectedRow = null;
  #sortKey = null;
  #sortDirection = ASCENDING;

  /**
   * @param {string} id The id of the element to fill.
   * @param {Array} columns Each is [key, title, formatter]. The formatter receives the value and
   *   the row, and defaults to formatText. Text and dates are searched; other columns are numeric.
   * @param {number} [options.pageSize] The number of rows on one page.
   * @param {Array} [options.defaultSort] A column's key, and ASCENDING or DESCENDING.
   * @param {boolean|string} [options.search] True, or the placeholder of the search input. The
   *   input is visible only if the rows fill more than one page.
   * @param {string[]} [options.extraSearchKeys] Keys that are searched but not shown.
   * @param {number} [options.totalRowCount] The number of rows before the list was truncated.
   * @param {string} [options.fileName] The exported file that holds all rows.
   * @param {number} [options.maxPrintedRows] The maximum number of rows to print.
   * @param {Function} [options.onSelect] Called with a row when it becomes the selected one.
   * @param {Function} [options.onClick] Called instead, if a row only links to something else.
   * @param {Function} [options.getRowKey] Returns the text that identifies a row in the URL.
   * @param {string} [options.detailId] The id of the element that `onSelect` fills. With it, the
   *   first row is selected by default, and a click scrolls that element into view.
   */
  constructor(id, columns, options = {}) {
    this.#id = id;
    this.#columns = columns.map(([key, title, formatter = formatText]) => {
      const className = getColumnClassName(formatter);
      return { key, title, formatter, className, isNumeric: className === "number" };
    });
    this.#options = {
      pageSize: 15,
      defaultSort: [null, ASCENDING],
      extraSearchKeys: [],
      maxPrintedRows: Infinity,
      getRowKey: (row) => row.index,
      ...options,
    };
    this.#urlKeys = {
      search: `${id}-find`,
      sort: `${id}.sort`,
      page: `${id}.page`,
      row: `${id}.row`,
    };
    this.#elements = this.#createElements();
    printMode.listeners.set(id, () => this.#render());
  }

  /** Replace the table's rows with `rows`, and return those that match the search. */
  setRows(rows) {
    this.#allRows = rows;
    urlState.addWatcher(
      this.#id,
      () => Object.values(this.#urlKeys).map(urlState.get),
      () => this.#applyUrlState(),
    );
    return this.#matchingRows;
  }

  #createElements() {
    const { search } = this.#options;
    const placeholder = typeof search === "string" ? search : "Find";
    const searchInput = createElement("input", {
      id: this.#urlKeys.search,
      type: "search",
      placeholder,
      ariaLabel: placeholder,
    });
    const searchBar = createElement("div", { className: "controls screen-only" }, searchInput);
    const notice = createElement("p", { className: "hint notice" });
    const headers = this.#columns.map((column) => this.#createHeader(column));
    const body = createElement("tbody");
    const table = createElement(
      "table",
      { className: headers.length > MAX_NARROW_COLUMNS ? "wide" : "" },
      createElement("thead", {}, createElement("tr", {}, ...headers)),
      body,
    );
    const previousButton = this.#createPageButton("Previous", -1);
    const nextButton = this.#createPageButton("Next", 1);
    const status = createElement("span", { role: "status" });
    const pager = createElement(
      "div",
      { className: "controls" },
      previousButton,
      nextButton,
      status,
    );
    getElement(this.#id).replaceChildren(
      ...(search ? [searchBar] : []),
      notice,
      createElement("div", { className: "scroll" }, table),
      pager,
    );
    return {
      searchInput,
      searchBar,
      notice,
      headers,
      body,
      previousButton,
      nextButton,
      status,
      pager,
    };
  }

  #createHeader({ key, title, className, isNumeric }) {
    const toggleSort = () => {
      const isDescending = this.#sortKey === key ? this.#sortDirection === ASCENDING : isNumeric;
      urlState.set({
        [this.#urlKeys.sort]: isDescending ? `-${key}` : key,
        [this.#urlKeys.page]: null,
      });
    };
    const button = createElement("button", { onclick: toggleSort }, title);
    const header = createElement("th", { className, scope: "col" }, button);
    header.dataset.label = title;
    return header;
  }

  #createPageButton(label, pageOffset) {
    const changePage = () => {
      urlState.set({ [this.#urlKeys.page]: this.#pageIndex + pageOffset + 1 });
      if (isNarrowScreen()) revealElement(getElement(this.#id));
    };
    return createElement("button", { onclick: changePage }, label);
  }

  #createRow(row) {
    const cells = this.#columns.map(({ key, title, formatter, className }) => {
      const cell = createElement("td", { className }, formatter(row[key], row));
      cell.dataset.label = title;
      cell.classList.toggle("long-text", cell.textContent.length > MAX_SHORT_CELL_LENGTH);
      return cell;
    });
    const rowElement = createElement("tr", {}, ...cells);
    if (!this.#options.onSelect && !this.#options.onClick) return rowElement;

    rowElement.className = row === this.#selectedRow ? "selectable selected" : "selectable";
    rowElement.tabIndex = 0;
    rowElement.onclick = () => this.#activateRow(row);
    rowElement.onkeydown = (event) => {
      if (event.key === "Enter") this.#activateRow(row);
      const siblingsByKey = {
        ArrowDown: rowElement.nextElementSibling,
        ArrowUp: rowElement.previousElementSibling,
      };
      const sibling = siblingsByKey[event.key];
      if (sibling) {
        sibling.focus();
        event.preventDefault();
      }
    };
    return rowElement;
  }

  #activateRow(row) {
    const { onClick, getRowKey, detailId } = this.#options;
    if (onClick) {
      onClick(row);
      return;
    }
    urlState.set({
      [this.#urlKeys.row]: getRowKey(row),
      [this.#urlKeys.page]: this.#pageIndex ? this.#pageIndex + 1 : null,
    });
    this.#elements.body.querySelector(".selected")?.focus({ preventScroll: true });
    if (detailId) revealElement(getElement(detailId));
  }

  #getSearchText(row) {
    if (!this.#searchTexts.has(row)) {
      const cellTexts = this.#columns
        .filter((column) => !column.isNumeric)
        .map(({ key, formatter }) => formatter(row[key], row));
      const extraTexts = this.#options.extraSearchKeys.map((key) => row[key] ?? "");
      this.#searchTexts.set(row, normalizeSearchText([...cellTexts, ...extraTexts].join(" ")));
    }
    return this.#searchTexts.get(row);
  }

  #filterRows() {
    const query = this.#options.search ? syncControl(this.#elements.searchInput) : "";
    const terms = normalizeSearchText(query).split(/\s+/).filter(Boolean);
    this.#matchingRows = this.#allRows.filter((row) =>
      terms.every((term) => this.#getSearchText(row).includes(term)),
    );
  }

  /** Sort by the key in the URL, in descending order if it has a leading "-". Nulls come last. */
  #sortRows() {
    const sortParameter = urlState.get(this.#urlKeys.sort) ?? "";
    const requestedKey = sortParameter.replace(/^-/, "");
    const requestedDirection = sortParameter.startsWith("-") ? DESCENDING : ASCENDING;
    const isValidKey = this.#columns.some((column) => column.key === requestedKey);
    const [key, direction] = isValidKey
      ? [requestedKey, requestedDirection]
      : this.#options.defaultSort;
    this.#sortKey = key;
    this.#sortDirection = direction;
    if (!key) return;
    this.#matchingRows.sort((first, second) => {
      const nullOrder = (first[key] == null) - (second[key] == null);
      return nullOrder || direction * compareValues(first[key], second[key]);
    });
  }

  #findSelectedRow() {
    const { onSelect, getRowKey, detailId } = this.#options;
    if (!onSelect) return null;
    const rowKey = urlState.get(this.#urlKeys.row);
    const requestedRow = this.#matchingRows.find((row) => String(getRowKey(row)) === rowKey);
    return requestedRow ?? (detailId ? this.#matchingRows[0] : null);
  }

  #applyUrlState() {
    const { pageSize, onSelect, detailId } = this.#options;
    this.#filterRows();
    this.#sortRows();
    const pageCount = Math.ceil(this.#matchingRows.length / pageSize);
    const requestedPage = parseInt(urlState.get(this.#urlKeys.page)) || 1;
    this.#pageIndex = Math.max(Math.min(requestedPage, pageCount), 1) - 1;
    const previousRow = this.#selectedRow;
    this.#selectedRow = this.#findSelectedRow();
    this.#render();
    if (detailId) getElement(detailId).hidden = !this.#selectedRow;
    if (this.#selectedRow && this.#selectedRow !== previousRow) onSelect(this.#selectedRow);
  }

  #render() {
    const { pageSize, maxPrintedRows } = this.#options;
    const elements = this.#elements;
    const rowCount = this.#matchingRows.length;
    const start = printMode.active ? 0 : this.#pageIndex * pageSize;
    const end = Math.min(printMode.active ? maxPrintedRows : start + pageSize, rowCount);
    elements.body.replaceChildren();
    for (const row of this.#matchingRows.slice(start, end))
      elements.body.append(this.#createRow(row));

    const sortOrder = this.#sortDirection === ASCENDING ? "ascending" : "descending";
    this.#columns.forEach(({ key }, index) => {
      elements.headers[index].setAttribute("aria-sort", key === this.#sortKey ? sortOrder : "none");
    });
    elements.previousButton.disabled = start === 0;
    elements.nextButton.disabled = end === rowCount;
    elements.searchBar.hidden = this.#allRows.length <= pageSize && !elements.searchInput.value;
    elements.pager.hidden = rowCount > 0 && end - start === rowCount;
    const rowRange = `${formatPreciseNumber(start + 1)} to ${formatPreciseNumber(end)}`;
    elements.status.textContent = rowCount
      ? `${rowRange} of ${formatPreciseNumber(rowCount)}`
      : "Nothing matches.";
    elements.notice.textContent = this.#describeOmittedRows();
    elements.notice.hidden = !elements.notice.textContent;
  }

  #describeOmittedRows() {
    const { totalRowCount, fileName } = this.#options;
    const query = this.#elements.searchInput.value.trim();
    const loadedCount = formatPreciseNumber(this.#allRows.length);
    const sentences = [];
    if (query)
      sentences.push(
        `${formatPreciseNumber(this.#matchingRows.length)} of ${loadedCount} match “${query}”.`,
      );
    if (totalRowCount > this.#allRows.length) {
      const fileHint = fileName ? `; ${fileName} has them all` : "";
      sentences.push(
        `This list holds ${loadedCount} of ${formatPreciseNumber(totalRowCount)}${fileHint}.`,
      );
    }
    return sentences.join(" ");
  }
}
