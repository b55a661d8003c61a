// The tables and charts of plan.html, and the switch between the full plan and a location's sheet.

const PAGE_SIZE = 10;
const STORE_PREFIX = "store:";
const KITCHEN_PREFIX = "kitchen:";
const CONSTRAINT_LABELS = {
  min_order: "Minimum",
  min_display: "Display",
  shelf_capacity: "Shelf",
  kitchen: "Kitchen",
  batch_size: "Batches",
  override: "Planner",
  approval: "Approved",
  stop: "Stopped",
  probe: "Trial",
};
const STOCK_SOURCE_DESCRIPTIONS = {
  counted: "was counted",
  sent: "is worked out from the vans and the sales",
  replayed: "is a guess, from our own earlier orders",
};
const LINE_FILTERS = {
  all: () => true,
  firm: (line) => line.firm && line.units > 0,
  limited: (line) => line.limit,
};
const TIME_SERIES_LAYOUT = {
  hovermode: "x unified",
  yaxis: { title: "Units", rangemode: "tozero" },
  xaxis: { type: "date", hoverformat: "%a %-d %b %Y" },
};

const orderLines = convertToRows(REPORT_DATA.order_lines).map((line) => ({
  ...line,
  limit: formatConstraint(line.limited_by),
  status: line.firm ? "Firm" : "Likely",
}));
const hasStores = REPORT_DATA.key_columns.includes("store");
const keyColumns = buildKeyColumns();
const searchPlaceholder = hasStores ? "Find a store or an item" : "Find an item";
const sheetTemplates = [...document.querySelectorAll("template[data-sheet]")];

function formatConstraint(constraint) {
  if (!constraint) return constraint;
  return CONSTRAINT_LABELS[constraint] ?? capitalizeText(constraint.replaceAll("_", " "));
}

function formatMoney(value) {
  if (value == null) return MISSING_VALUE;
  return value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}

function buildKeyColumns() {
  const columns = [];
  if (REPORT_DATA.key_columns.includes("item")) {
    columns.push(["name", "Item"]);
    if (orderLines.some((line) => line.name !== line.item)) columns.push(["item", "Code"]);
  }
  if (hasStores) columns.push(["store", "Store"]);
  return columns;
}

function getLineKey(line) {
  return [line.store, line.item, line.delivery_date].join("|");
}

function buildSalesTrace(sales) {
  return {
    type: "bar",
    name: "Sold",
    x: REPORT_DATA.history_dates,
    y: sales,
    marker: { color: COLORS.neutral },
  };
}

function buildForecastTrace(mean) {
  return {
    name: "Forecast",
    x: REPORT_DATA.forecast_dates,
    y: mean,
    mode: "lines+markers",
    line: { color: COLORS.primary },
    marker: { size: 5 },
  };
}

/** Return the time that lies `dayOffset` days after the start of `isoDate`, in ISO format. */
function shiftDate(isoDate, dayOffset) {
  const timestamp = Date.parse(isoDate) + dayOffset * MILLISECONDS_PER_DAY;
  return new Date(timestamp).toISOString().slice(0, 16);
}

function describeStockSource(stockSource) {
  const origin = STOCK_SOURCE_DESCRIPTIONS[stockSource.split(",")[0]] ?? "is estimated";
  const ageClause = stockSource.includes("ages") ? ", with its ages estimated" : "";
  const deliveryWarning = stockSource.includes("van") ? " The van on its way has no record." : "";
  return `The stock ${origin}${ageClause}.${deliveryWarning}`;
}

function showLineDetail(line) {
  const storeClause = hasStores ? ` in ${line.store}` : "";
  const deliveryDate = formatShortDate(line.delivery_date);
  const instruction = `send ${formatPreciseNumber(line.units)} on ${deliveryDate}`;
  getElement("line-title").textContent = `${line.name || "Sales"}${storeClause}: ${instruction}`;
  const sentences = [line.reason];
  if (line.suggested_units !== line.units) {
    sentences.push(
      `Left to itself, the order would be ${formatPreciseNumber(line.suggested_units)}.`,
    );
  }
  if (!line.firm) sentences.push(`To be ordered on ${formatShortDate(line.order_date)}.`);
  sentences.push(describeStockSource(line.stock_source));
  getElement("line-reason").textContent = sentences.join(" ");
  drawLineChart(line);
}

function drawLineChart(line) {
  const sales = parseCsvRow(REPORT_DATA.sales[line.index]);
  const stockoutPeriods = REPORT_DATA.stockout_periods[line.index] ?? [];
  const intervalTrace = {
    x: REPORT_DATA.forecast_dates,
    mode: "lines",
    line: { width: 0, color: COLORS.interval },
  };
  const traces = [
    buildSalesTrace(sales),
    {
      name: "Shelf ran empty",
      x: stockoutPeriods.map((period) => REPORT_DATA.history_dates[period]),
      y: stockoutPeriods.map((period) => sales[period]),
      mode: "markers",
      marker: { color: COLORS.alert, symbol: "triangle-up", size: 8 },
      cliponaxis: false,
    },
    {
      ...intervalTrace,
      name: "1 in 10 below",
      y: parseCsvRow(REPORT_DATA.lower_quantile[line.index]),
      showlegend: false,
    },
    {
      ...intervalTrace,
      name: "Likely range (8 in 10)",
      y: parseCsvRow(REPORT_DATA.upper_quantile[line.index]),
      fill: "tonexty",
      fillcolor: COLORS.interval,
    },
    buildForecastTrace(parseCsvRow(REPORT_DATA.mean[line.index])),
  ];
  const coverageShape = {
    type: "rect",
    x0: shiftDate(line.delivery_date, -0.5),
    x1: shiftDate(line.covers_until, 0.5),
    yref: "paper",
    y0: 0,
    y1: 1,
    fillcolor: "rgba(194,112,26,.16)",
    line: { width: 0 },
    layer: "below",
    name: "This order covers",
    showlegend: true,
  };
  drawChart("line-chart", traces, { ...TIME_SERIES_LAYOUT, shapes: [coverageShape] });
}

function findSheetTemplate(sheetId) {
  return sheetTemplates.find((template) => template.dataset.sheet === sheetId);
}

/** Open the order line of an alert, or else the sheet of its store, with one history entry. */
function openAlertTarget({ store, item }) {
  const targetLine = orderLines.find((line) => line.store === store && line.item === item);
  if (targetLine) {
    urlState.set({
      "line-filter": null,
      "lines-find": null,
      "lines.sort": null,
      "lines.row": getLineKey(targetLine),
      "lines.page": Math.floor(targetLine.index / PAGE_SIZE) + 1,
    });
    revealElement(getElement("detail"));
  } else if (findSheetTemplate(STORE_PREFIX + store)) {
    urlState.set({ sheet: STORE_PREFIX + store, "lines.page": null });
    scrollTo(0, 0);
  }
}

/** Copy the production schedule of `kitchen`, and the deliveries of its stores, into `sheet`. */
function fillKitchenSheet(sheet, kitchen) {
  const schedules = [...getElement("cook").querySelectorAll("[data-schedule]")];
  const schedule = schedules.find((element) => element.dataset.schedule === kitchen);
  if (schedule) sheet.querySelector(".schedule").append(schedule.cloneNode(true));
  else sheet.querySelector(".schedule").remove();

  const deliveries = sheetTemplates
    .filter((template) => template.dataset.kitchen === kitchen)
    .flatMap((template) => [...template.content.querySelectorAll(".deliveries .list")])
    .sort((first, second) => first.dataset.deliveryDate.localeCompare(second.dataset.deliveryDate));
  sheet
    .querySelector(".deliveries")
    ?.append(...deliveries.map((delivery) => delivery.cloneNode(true)));
}

/** Show the sheet `sheetId`, or the full plan if it is empty. */
function showSheet(sheetId) {
  const sheet = findSheetTemplate(sheetId)?.content.cloneNode(true);
  if (sheet) {
    if (sheetId.startsWith(KITCHEN_PREFIX))
      fillKitchenSheet(sheet, sheetId.slice(KITCHEN_PREFIX.length));
    getElement("location-sheet").replaceChildren(sheet);
    document.body.dataset.sheet = sheetId;
  } else {
    getElement("location-sheet").replaceChildren();
    delete document.body.dataset.sheet;
    const traces = [
      buildSalesTrace(parseCsvRow(REPORT_DATA.total_sales)),
      buildForecastTrace(parseCsvRow(REPORT_DATA.total_mean)),
    ];
    drawChart("total-chart", traces, TIME_SERIES_LAYOUT);
  }
}

function showOrderLines(sheetId, filterName) {
  const store = sheetId.startsWith(STORE_PREFIX) ? sheetId.slice(STORE_PREFIX.length) : null;
  const storeLines = orderLines.filter((line) => store === null || line.store === store);
  orderTable.setRows(storeLines.filter(LINE_FILTERS[filterName]));
}

const orderColumns = [
  ...keyColumns,
  ...(orderLines.some((line) => !line.firm) ? [["status", "Order"]] : []),
  ["delivery_date", "Arrives", formatShortDate],
  ["units", "Send", formatPreciseNumber],
  ["forecast_demand", "Demand", formatNumber],
  ["on_hand", "On hand", formatNumber],
  ["incoming", "On its way", formatNumber],
  ["expected_waste", "Waste of this order", formatNumber],
  ["stockout_risk", "Risk of running out", formatIntegerPercent],
  ...(orderLines.some((line) => line.limit) ? [["limit", "Limit"]] : []),
];
const orderTable = new DataTable("lines", orderColumns, {
  pageSize: PAGE_SIZE,
  search: searchPlaceholder,
  detailId: "detail",
  getRowKey: getLineKey,
  onSelect: showLineDetail,
});

if (getElement("alerts")) {
  const columns = [
    ...keyColumns,
    ["money", "At stake", formatMoney],
    ["text", "What may be wrong"],
  ];
  new DataTable("alerts", columns, {
    pageSize: 8,
    search: searchPlaceholder,
    totalRowCount: REPORT_DATA.row_counts.alerts,
    fileName: "attention.csv",
    onClick: openAlertTarget,
  }).setRows(convertToRows(REPORT_DATA.alerts));
}
if (getElement("pack")) {
  const columns = [
    ...keyColumns,
    ["kitchen", "Kitchen"],
    ["delivery_date", "Arrives", formatShortDate],
    ["units", "Units", formatPreciseNumber],
    ["expires", "Last selling day", formatShortDate],
  ];
  new DataTable("pack", columns, {
    pageSize: PAGE_SIZE,
    search: searchPlaceholder,
    totalRowCount: REPORT_DATA.row_counts.pack_list,
    fileName: "pack_list.csv",
  }).setRows(convertToRows(REPORT_DATA.pack_list));
}
getElement("print").onclick = () => print();
watchControls(["sheet"], showSheet);
watchControls(["sheet", "line-filter"], showOrderLines);
