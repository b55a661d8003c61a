// The embedded data, value formatters and DOM helpers that all reports share.
// Text from the user's files must reach a page only as a text node or through escapeHtml().

const getElement = (id) => document.getElementById(id);
const REPORT_DATA = JSON.parse(getElement("data")?.textContent ?? "{}");
const PRODUCT_NAMES = new Map(REPORT_DATA.product_names ?? []);
const NATURAL_COLLATOR = new Intl.Collator("en", { numeric: true });
const MILLISECONDS_PER_DAY = 86_400_000;
// Below this width in pixels, page.css uses its layout for phones.
const NARROW_SCREEN_WIDTH = 640;
// Numbers of at least this magnitude are shown without a decimal, here and in rendering.py.
const INTEGER_DISPLAY_THRESHOLD = 20;
const MISSING_VALUE = "–";
// Letters that Unicode normalization does not decompose into a base letter and a diacritic.
const LETTER_TRANSLITERATIONS = {
  ß: "ss",
  æ: "ae",
  œ: "oe",
  ø: "o",
  ł: "l",
  đ: "d",
  ð: "d",
  þ: "th",
  ı: "i",
  ς: "σ",
  "’": "'",
};

const createRange = (length) => [...Array(length).keys()];
const sumValues = (values) => values.reduce((total, value) => total + value, 0);
const listUniqueValues = (values) => [...new Set(values)];
const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const isNarrowScreen = () => innerWidth < NARROW_SCREEN_WIDTH;

/** Replace a hyphen with a minus sign, and drop the sign of a value that was rounded to zero. */
function normalizeMinusSign(text) {
  return text.replace(/^-(?=[0.]*%?$)/, "").replace("-", "−");
}

function formatDecimal(value, maximumFractionDigits) {
  if (value == null) return MISSING_VALUE;
  return normalizeMinusSign(value.toLocaleString("en-US", { maximumFractionDigits }));
}

const formatText = (value) => value ?? "";
const formatIsoDate = (isoDate) => isoDate ?? "";
/** Return `value` with at most four decimals. */
const formatPreciseNumber = (value) => formatDecimal(value, 4);
const formatNumber = (value) =>
  formatDecimal(value, Math.abs(value) >= INTEGER_DISPLAY_THRESHOLD ? 0 : 1);

function formatIntegerPercent(fraction) {
  return fraction == null ? MISSING_VALUE : normalizeMinusSign(`${Math.round(100 * fraction)}%`);
}

function formatPercent(fraction) {
  return fraction == null ? MISSING_VALUE : normalizeMinusSign(`${(100 * fraction).toFixed(1)}%`);
}

/** Return `isoDate` in the form "Mon 2 Jun". */
function formatShortDate(isoDate) {
  if (isoDate == null) return "";
  const options = { weekday: "short", day: "numeric", month: "short" };
  return new Date(`${isoDate}T12:00`).toLocaleDateString("en-GB", options).replace(",", "");
}

/** Return `value` formatted by `formatter`, with a plus sign if it is positive. */
function formatSignedNumber(value, formatter) {
  return (value > 0 ? "+" : "") + formatter(value);
}

/** Return the label of `value` in `keyColumn`. An item is followed by its name, if it has one. */
function formatKeyValue(keyColumn, value) {
  if (keyColumn === "item" && PRODUCT_NAMES.has(value))
    return `${value} ${PRODUCT_NAMES.get(value)}`;
  return value ?? "(none)";
}

function formatSearchPlaceholder(keyColumn) {
  return `Find ${keyColumn === "item" ? "an" : "a"} ${keyColumn}`;
}

/** Return `text` in lower case and without diacritics. */
function normalizeSearchText(text) {
  return String(text)
    .normalize("NFKD")
    .replace(/\p{Mn}/gu, "")
    .toLowerCase()
    .replace(/[^ -~]/g, (letter) => LETTER_TRANSLITERATIONS[letter] ?? letter);
}

/** Convert the result of `to_json_columns` to row objects. Each also gets its `index`. */
function convertToRows(columns) {
  const columnNames = Object.keys(columns);
  const rowCount = columns[columnNames[0]]?.length ?? 0;
  return createRange(rowCount).map((index) => ({
    index,
    ...Object.fromEntries(columnNames.map((name) => [name, columns[name][index]])),
  }));
}

/** Decode one row of `encode_csv_rows`. An empty cell becomes null. */
function parseCsvRow(text) {
  return text.split(",").map((cell) => (cell === "" ? null : Number(cell)));
}

function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Scroll by the shortest distance that makes `element` visible. */
function revealElement(element) {
  element.scrollIntoView({ block: element.offsetHeight > innerHeight ? "start" : "nearest" });
}
