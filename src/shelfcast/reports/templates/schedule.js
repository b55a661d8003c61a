// The tables of schedule.html, and the cost chart of the selected store.

const WEEKLY_DELIVERY_COUNTS = [1, 2, 3, 4, 5, 6, 7];
const ADVICE_LABELS = {
  keep: "keep",
  pays: "change",
  barred: "must change: a day is not allowed",
  shared: "must change: one calendar a route",
  "none allowed": "no day is allowed",
};
const CALENDAR_COLUMNS = [
  ["rank", "Rank", formatPreciseNumber],
  ["days", "Days"],
  ["note", "Note"],
  ["fill_rate", "Served", formatPercent],
  ["waste", "Units wasted", formatNumber],
  ["lost_margin", "Lost margin", formatNumber],
  ["waste_cost", "Waste cost", formatNumber],
  ["delivery_cost", "Vans", formatNumber],
  ["total_cost", "Total", formatNumber],
  ["saving", "Saving", formatNumber],
];
const ADVICE_COLUMNS = [
  ["current_days", "Today"],
  ["days", "Advised"],
  ["advice_label", "Advice"],
];
const COST_COLUMNS = [
  ["current_cost", "Cost today", formatNumber],
  ["total_cost", "Cost as advised", formatNumber],
  ["saving", "Saving", formatNumber],
];
const COST_COMPONENTS = [
  { key: "delivery_cost", name: "Vans", color: COLORS.tertiary },
  { key: "waste_cost", name: "Waste", color: COLORS.secondary },
  { key: "lost_margin", name: "Lost margin", color: COLORS.neutral },
];

const calendarsByStore = groupCalendarsByStore();
const countsByStore = new Map(
  convertToRows(REPORT_DATA.store_counts).map((row) => [row.store, row]),
);

function formatCalendarNote(calendar) {
  const labels = [];
  if (calendar.current) labels.push("today's");
  if (calendar.tie) labels.push(calendar.rank > 1 ? "tie" : "best");
  if (!calendar.allowed) labels.push("not allowed");
  return labels.join(", ");
}

/** Return each store's calendars, in the order of their rank. */
function groupCalendarsByStore() {
  const groups = new Map();
  for (const calendar of convertToRows(REPORT_DATA.calendars)) {
    if (!groups.has(calendar.store)) groups.set(calendar.store, []);
    groups.get(calendar.store).push({
      ...calendar,
      days: calendar.days.split(",").map(capitalizeText).join(" "),
      note: formatCalendarNote(calendar),
    });
  }
  return groups;
}

/** Return the range of the cost per stop over which `calendar` is optimal. */
function formatOptimalCostRange(calendar) {
  if (calendar.best_from == null) return MISSING_VALUE;
  if (calendar.best_until == null) return `${formatNumber(calendar.best_from)} or more`;
  return `${formatNumber(calendar.best_from)} to ${formatNumber(calendar.best_until)}`;
}

function describeBreakEvenCosts(bestCalendars, route) {
  const clauses = bestCalendars
    .filter((calendar) => calendar.best_from != null)
    .reverse()
    .map((calendar) => `${calendar.deliveries} a week at ${formatOptimalCostRange(calendar)}`);
  if (!clauses.length) return "";
  const routeClause = route ? " for the route" : "";
  return `Where the answer flips${routeClause}, by the cost of one stop: ${clauses.join("; ")}.`;
}

/** Return an axis label with two weekdays per line, or one per line on a narrow screen. */
function formatCalendarTick({ deliveries, days, allowed }) {
  const wrappedDays = isNarrowScreen()
    ? days.replaceAll(" ", "<br>")
    : days.replace(/(\S+ \S+) /g, "$1<br>");
  return `<b>${deliveries}</b><br>${wrappedDays}${allowed ? "" : "<br>(barred)"}`;
}

function buildMarkerTrace(calendars, name, marker) {
  return {
    name,
    mode: "markers",
    marker,
    x: calendars.map((calendar) => calendar.deliveries),
    y: calendars.map((calendar) => calendar.total_cost),
    text: calendars.map((calendar) => calendar.days),
    hovertemplate: "%{text}: %{y:,.0f}<extra></extra>",
  };
}

function drawCostChart(calendars, bestCalendars, route) {
  const deliveryCounts = bestCalendars.map((calendar) => calendar.deliveries);
  const traces = [
    ...COST_COMPONENTS.map(({ key, name, color }) => ({
      type: "bar",
      name,
      marker: { color },
      x: deliveryCounts,
      y: bestCalendars.map((calendar) => calendar[key]),
      hovertemplate: `${name}: %{y:,.0f}<extra></extra>`,
    })),
    buildMarkerTrace(
      calendars.filter((calendar) => calendar.rank === 1 && calendar.allowed),
      route ? "Best for the route" : "Best",
      { color: COLORS.primary, size: 16, symbol: "star" },
    ),
    buildMarkerTrace(
      calendars.filter((calendar) => calendar.current),
      "Today's",
      { color: COLORS.text, size: 18, symbol: "circle-open", line: { width: 2 } },
    ),
  ];
  drawChart("costs", traces, {
    barmode: "stack",
    yaxis: { title: "Cost a week" },
    xaxis: {
      title: "Deliveries a week, on their best days",
      tickangle: 0,
      tickvals: deliveryCounts,
      ticktext: bestCalendars.map(formatCalendarTick),
    },
  });
}

function showStoreDetail({ store, route }) {
  const calendars = calendarsByStore.get(store);
  const bestCalendars = WEEKLY_DELIVERY_COUNTS.map((count) =>
    calendars.find((calendar) => calendar.deliveries === count),
  ).filter(Boolean);
  const storeClause = store ? `: ${store}` : "";
  const routeClause = route ? `, on route ${route}` : "";
  getElement("store-title").textContent =
    `Cost against deliveries a week${storeClause}${routeClause}`;
  getElement("break-even-costs").textContent = describeBreakEvenCosts(bestCalendars, route);
  drawCostChart(calendars, bestCalendars, route);
  new DataTable("calendars", CALENDAR_COLUMNS, {
    pageSize: 8,
    maxPrintedRows: 8,
    totalRowCount: countsByStore.get(store).calendar_count,
    fileName: "schedules.csv",
  }).setRows(calendars);
}

function formatStoreAdvice({ current, advice, route }) {
  if (current && advice !== "none allowed") return "keep";
  if (route && advice === "pays") return "change with its route";
  return ADVICE_LABELS[advice];
}

/** Return the row of the store table for the store with these `calendars`. */
function buildStoreRow(calendars) {
  const recommended = calendars.find((calendar) => calendar.advice);
  const current = calendars.find((calendar) => calendar.current);
  return {
    ...recommended,
    current_days: current?.days ?? "none",
    current_cost: current?.total_cost ?? null,
    advice_label: formatStoreAdvice(recommended),
    // The best calendar counts as a tie with itself.
    ties: Math.max(countsByStore.get(recommended.store).tie_count - 1, 0),
  };
}

function showStoreTable(storeRows) {
  const columns = [
    ["store", "Store"],
    ...(getElement("routes") ? [["route", "Route"]] : []),
    ...ADVICE_COLUMNS,
    ...COST_COLUMNS,
    ["ties", "Ties", formatPreciseNumber],
    ["best_from", "Best while a stop costs", (_, row) => formatOptimalCostRange(row)],
  ];
  new DataTable("stores", columns, {
    pageSize: 10,
    defaultSort: ["saving", DESCENDING],
    search: "Find a store",
    onSelect: showStoreDetail,
    getRowKey: (row) => row.store,
    detailId: "store",
  }).setRows(storeRows);
}

function buildRouteRow(route, storeRows) {
  const getColumn = (key) => storeRows.map((row) => row[key]);
  const joinUnique = (key) => listUniqueValues(getColumn(key)).join("; ");
  return {
    route,
    store_count: storeRows.length,
    store_names: joinUnique("store"),
    current_days: joinUnique("current_days"),
    days: joinUnique("days"),
    advice_label: ADVICE_LABELS[storeRows[0].advice],
    ...Object.fromEntries(COST_COLUMNS.map(([key]) => [key, sumValues(getColumn(key))])),
  };
}

function showRouteTable(storeRows) {
  const routes = listUniqueValues(storeRows.map((row) => row.route)).filter(
    (route) => route != null,
  );
  const routeRows = routes.map((route) =>
    buildRouteRow(
      route,
      storeRows.filter((row) => row.route === route),
    ),
  );
  const columns = [
    ["route", "Route"],
    ["store_count", "Stores", formatPreciseNumber],
    ...ADVICE_COLUMNS,
    ...COST_COLUMNS,
  ];
  new DataTable("routes", columns, {
    pageSize: 10,
    defaultSort: ["saving", DESCENDING],
    search: "Find a route or its store",
    extraSearchKeys: ["store_names"],
  }).setRows(routeRows);
}

const recommendations = [...calendarsByStore.values()].map(buildStoreRow);
showStoreTable(recommendations);
if (getElement("routes")) showRouteTable(recommendations);
