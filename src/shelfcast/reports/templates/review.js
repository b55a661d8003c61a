// The chart and tables of review.html.

// With at most this many dates, the chart has a tick at each one.
const MAX_LABELED_DATES = 7;

function buildKeyColumns(keys) {
  return keys.map((key) => [key, capitalizeText(key)]);
}

function drawDailyTotals() {
  const totals = REPORT_DATA.daily_totals;
  const buildBarTrace = (name, units, color) => ({
    type: "bar",
    name,
    x: totals.date,
    y: units,
    marker: { color },
  });
  const traces = [
    buildBarTrace("Sold", totals.sold, COLORS.primary),
    buildBarTrace("Wasted*", totals.wasted, COLORS.secondary),
    buildBarTrace("Turned away*", totals.lost, COLORS.neutral),
  ];
  const xaxis = { tickformat: "%-d %b", hoverformat: "%a %-d %b" };
  if (totals.date.length <= MAX_LABELED_DATES) xaxis.tickvals = totals.date;
  drawChart("daily-totals", traces, {
    barmode: "stack",
    hovermode: "x unified",
    xaxis,
    yaxis: { title: "Units", hoverformat: ",.0f" },
  });
}

function showKeyTotals(keyColumn) {
  const columns = [
    ["name", capitalizeText(keyColumn)],
    ["sold", "Sold", formatNumber],
    ["wasted", "Wasted*", formatNumber],
    ["sell_outs", "Sell-outs*", formatNumber],
    ["fill_rate", "Served*", formatPercent],
    ["missing", "Missing*", formatNumber],
    ["waste_cost", "Waste cost*", formatNumber],
    ["lost_margin", "Lost margin*", formatNumber],
    ["total_cost", "Money lost*", formatNumber],
    ["profit", "Margin left*", formatNumber],
  ];
  const table = new DataTable(`by-${keyColumn}`, columns, {
    pageSize: 10,
    defaultSort: ["total_cost", DESCENDING],
    search: formatSearchPlaceholder(keyColumn),
  });
  const rows = convertToRows(REPORT_DATA.totals_by_key[keyColumn]).map((row) => ({
    ...row,
    name: formatKeyValue(keyColumn, row[keyColumn]),
  }));
  // The totals over all weeks have a null week, which the empty option selects.
  const showWeek = (week) => table.setRows(rows.filter((row) => (row.week ?? "") === week));
  if (getElement(`${keyColumn}-week`)) watchControls([`${keyColumn}-week`], showWeek);
  else showWeek("");
}

function formatAttribution({ author, note, source }) {
  const reason = note ?? (source === "overrides" ? "from the overrides file" : null);
  return [author, reason].filter(Boolean).join(": ");
}

function showOverrides() {
  const formatGain = (gain, row) => formatNumber(gain) + (row.final ? "" : " so far");
  const columns = [
    ["delivery_date", "Delivery", formatShortDate],
    ...buildKeyColumns(REPORT_DATA.key_columns),
    ["suggested_units", "Suggested", formatPreciseNumber],
    ["units", "Ordered", formatPreciseNumber],
    ["sales_gained", "Sales won*", formatNumber],
    ["waste_added", "Waste added*", formatNumber],
    ["gain", "Gain*", formatGain],
    ["attribution", "Who and why"],
  ];
  const rows = convertToRows(REPORT_DATA.overrides).map((row) => ({
    ...row,
    item: formatKeyValue("item", row.item),
    attribution: formatAttribution(row),
  }));
  new DataTable("overrides", columns, {
    pageSize: 10,
    search: "Find a change",
    totalRowCount: REPORT_DATA.row_counts.overrides,
    fileName: "overrides.csv",
    maxPrintedRows: 200,
  }).setRows(rows);
}

function showShortDeliveries() {
  const columns = [
    ["date", "Delivery", formatShortDate],
    ...buildKeyColumns(REPORT_DATA.key_columns.filter((key) => key === "store")),
    ["ordered", "Units ordered", formatNumber],
    ["short", "Short by", formatNumber],
    ["lines", "On lines", formatNumber],
    ["evidence", "Known from"],
  ];
  const rows = REPORT_DATA.short_deliveries.map((row) => ({
    ...row,
    evidence: row.estimated ? "The sales: it probably never came*" : "The records",
  }));
  new DataTable("short-deliveries", columns, {
    pageSize: 8,
    search: "Find a van",
    totalRowCount: REPORT_DATA.row_counts.short_deliveries,
    fileName: "summary.json",
    maxPrintedRows: 100,
  }).setRows(rows);
}

drawDailyTotals();
for (const keyColumn of REPORT_DATA.key_columns) showKeyTotals(keyColumn);
if (getElement("overrides")) showOverrides();
if (getElement("short-deliveries")) showShortDeliveries();
