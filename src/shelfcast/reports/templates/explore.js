// The tables and charts of explore.html. A dimension is a way to group series, such as by store.

const { period_unit: periodUnit, target_label: targetLabel, dates } = REPORT_DATA;
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
// A sales chart with more periods than this has no markers. If daily, it gets a moving average.
const MAX_MARKED_PERIODS = 60;
const MOVING_AVERAGE_DAYS = 7;
const DAYS_PER_PERIOD = { day: 1, week: 7, month: 31 };
// A heatmap with at most this many rows prints its values in the cells.
const MAX_ANNOTATED_HEATMAP_SIZE = 11;
// The cluster chart has tick labels only if no name is longer than this.
const MAX_TICK_LABEL_LENGTH = 13;
const MAX_LISTED_CLUSTER_MEMBERS = 12;
const CLUSTER_COLORS = [COLORS.tertiary, COLORS.primary, COLORS.secondary];
const NORMAL_QUANTILE_975 = 1.96;
const LAG_TICK_INTERVALS = { day: 7, week: 13, month: 6 };
const STATISTIC_TITLES = {
  count: "Count",
  sum: "Sum",
  mean: "Mean",
  median: "Median",
  std: "Standard deviation",
  min: "Least",
  max: "Most",
};

const formatItemLabel = (item) => formatKeyValue("item", item);
const computeMean = (values) => sumValues(values) / values.length;

function buildBarTrace(x, y, properties = {}) {
  return { type: "bar", x, y, marker: { color: COLORS.primary }, ...properties };
}

/** Show one type of problem in a table, without the columns that it leaves empty. */
function showProblemTable(problem, problemIndex) {
  const hasValues = (key) => problem.rows[key]?.some((value) => value != null);
  const rows = convertToRows(problem.rows).map((row) => ({
    ...row,
    store: row.store ?? "all",
    item: row.item && formatItemLabel(row.item),
  }));
  const columns = [];
  // A problem that has a date but no store or item applies to all stores.
  if (problem.rows.store && (hasValues("store") || (hasValues("from") && !hasValues("item")))) {
    columns.push(["store", "Store"]);
  }
  if (hasValues("item")) columns.push(["item", "Item"]);
  if (hasValues("from") && rows.some((row) => row.from !== row.to)) {
    columns.push(["from", "From", formatIsoDate], ["to", "To", formatIsoDate]);
  } else if (hasValues("from")) {
    columns.push(["from", "Date", formatIsoDate]);
  }
  if (problem.count_label) columns.push(["count", problem.count_label, formatNumber]);
  if (hasValues("units")) columns.push(["units", "Units", formatNumber]);
  if (hasValues("detail")) columns.push(["detail", "Note"]);
  new DataTable(`problems-${problemIndex}`, columns, {
    pageSize: 8,
    search: true,
    totalRowCount: problem.row_count,
    fileName: "problems.csv",
  }).setRows(rows);
}

/** Return the trailing moving average of `sales`. Null values are skipped, and stay null. */
function computeMovingAverage(sales) {
  return sales.map((units, index) => {
    if (units == null) return null;
    const windowSales = sales.slice(Math.max(index + 1 - MOVING_AVERAGE_DAYS, 0), index + 1);
    return computeMean(windowSales.filter((value) => value != null));
  });
}

function drawSalesChart(sales) {
  const isLong = sales.length > MAX_MARKED_PERIODS;
  const isSmoothed = isLong && periodUnit === "day";
  const traces = [
    {
      x: dates,
      y: sales,
      name: `Each ${periodUnit}`,
      mode: isLong ? "lines" : "lines+markers",
      line: isSmoothed ? { color: COLORS.neutral, width: 1 } : { color: COLORS.primary, width: 2 },
    },
  ];
  if (isSmoothed) {
    traces.push({
      x: dates,
      y: computeMovingAverage(sales),
      name: `Mean of ${MOVING_AVERAGE_DAYS} days`,
      mode: "lines",
      line: { color: COLORS.primary },
    });
  }
  drawChart("sales", traces, {
    hovermode: "x unified",
    xaxis: { type: "date" },
    yaxis: { title: targetLabel, rangemode: "tozero", hoverformat: ",.1~f" },
  });
}

function drawHistogram(binWidth, binCounts) {
  const binStarts = binCounts.map((_, binIndex) => binIndex * binWidth);
  const trace = buildBarTrace(binStarts, binCounts, {
    width: 0.92 * binWidth,
    // A bin of width 1 holds a single integer, so its bar is centered on that value.
    offset: binWidth === 1 ? -0.46 : 0,
    hovertemplate: "From %{x:,.3~f}: %{y:,} times<extra></extra>",
  });
  drawChart("histogram", [trace], { xaxis: { title: targetLabel }, yaxis: { title: "Times" } });
}

function drawSeasonalTotals(cycle, totals) {
  const trace = buildBarTrace(REPORT_DATA.cycle_labels[cycle], totals, {
    hovertemplate: "%{x}: %{y:,.0f}<extra></extra>",
  });
  drawChart(cycle, [trace], { yaxis: { title: targetLabel } });
}

function drawSeasonalIndices(cycle, seasonalIndices) {
  const deviations = seasonalIndices.map((value) => (value == null ? null : value - 1));
  const axisLimit = 1.1 * Math.max(0.05, ...deviations.map(Math.abs));
  const trace = buildBarTrace(REPORT_DATA.cycle_labels[cycle], deviations, {
    marker: { color: deviations.map((value) => (value < 0 ? COLORS.secondary : COLORS.primary)) },
    hovertemplate: "%{x}: %{y:+.0%}<extra></extra>",
  });
  drawChart(cycle, [trace], { yaxis: { tickformat: "+.0%", range: [-axisLimit, axisLimit] } });
}

function getProfiles(dimension) {
  return REPORT_DATA.group_profiles[dimension] ?? [REPORT_DATA.total_profile];
}

function fillProfileSelect(dimension) {
  const profiles = getProfiles(dimension);
  const groupCount = REPORT_DATA.group_counts[dimension];
  getElement("line").replaceChildren(
    ...profiles.map((profile, index) => new Option(formatKeyValue(dimension, profile.name), index)),
  );
  getElement("line").hidden = dimension === "total";
  getElement("line-note").textContent =
    profiles.length < groupCount
      ? `The ${profiles.length} best-selling of ${formatPreciseNumber(groupCount)}.`
      : "";
}

/** Draw the charts of one group. `seasonalityMode` is "adjusted" or "totals". */
function showProfile(dimension, profileIndex, seasonalityMode) {
  const profile = getProfiles(dimension)[profileIndex];
  drawSalesChart(profile.sales);
  drawHistogram(profile.bin_width, profile.bin_counts);
  for (const hint of document.querySelectorAll(".adjusted, .totals")) {
    hint.hidden = !hint.classList.contains(seasonalityMode);
  }
  for (const cycle of Object.keys(REPORT_DATA.cycle_labels)) {
    if (seasonalityMode === "totals") drawSeasonalTotals(cycle, profile.seasonal_totals[cycle]);
    else drawSeasonalIndices(cycle, profile.seasonal_indices[cycle]);
  }
}

function formatEffectCondition(effect) {
  if (effect.value == null) return effect.when;
  const formatLevel = (value) => formatPreciseNumber(Number(value.toPrecision(4)));
  return `${effect.when}: ${formatLevel(effect.value)} against ${formatLevel(effect.against)}`;
}

function showCovariateEffects() {
  const formatLift = (lift) => formatSignedNumber(lift, formatPercent);
  const columns = [
    ["column", "Column"],
    ["when", "When"],
    ["lift", "Sales", formatLift],
    ["low", "At least", formatLift],
    ["high", "At most", formatLift],
    ["periods", `${capitalizeText(periodUnit)}s`, formatNumber],
    ["closed", "Stores closed", formatIntegerPercent],
    ["closed_otherwise", "Closed otherwise", formatIntegerPercent],
  ];
  const rows = convertToRows(REPORT_DATA.covariate_effects).map((effect) => ({
    ...effect,
    column: effect.column.replaceAll("_", " "),
    when: formatEffectCondition(effect),
  }));
  new DataTable("effects", columns).setRows(rows);
}

function showStatistics(dimension) {
  const columns = [
    ["name", capitalizeText(dimension)],
    ...Object.entries(STATISTIC_TITLES).map(([key, title]) => [key, title, formatNumber]),
  ];
  const rows = convertToRows(REPORT_DATA.statistics[dimension]).map((row) => ({
    ...row,
    name: formatKeyValue(dimension, row[dimension]),
  }));
  new DataTable("summary", columns, {
    pageSize: 10,
    defaultSort: ["sum", DESCENDING],
    search: true,
    totalRowCount: REPORT_DATA.group_counts[dimension],
    fileName: `by_${dimension}.csv`,
  }).setRows(rows);
}

function createSvgElement(tagName, attributes) {
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function createSparkline(label, sales) {
  const maxSales = Math.max(...sales);
  const pathCommands = sales.map((units, index) => {
    if (units == null) return "";
    const command = sales[index - 1] == null ? "M" : "L";
    // The zero-length segment "h0" makes an isolated point visible.
    return `${command}${index},${100 - (100 * units) / (maxSales || 1)}h0`;
  });
  const svg = createSvgElement("svg", {
    viewBox: `0 -2 ${sales.length} 104`,
    preserveAspectRatio: "none",
  });
  svg.append(createSvgElement("path", { d: pathCommands.join("") }));
  const caption = createElement(
    "figcaption",
    {},
    createElement("span", {}, label),
    createElement("span", { className: "hint" }, `up to ${formatNumber(maxSales)}`),
  );
  return createElement("figure", { title: label }, caption, svg);
}

function describeSparklineGrid({ item_ids: itemIds, item_count: itemCount, sales }) {
  if (!itemIds.length) return "It has sold nothing of late.";
  const subject =
    itemIds.length < itemCount ? `Its ${itemIds.length} best sellers of ${itemCount}` : "Its items";
  return `${subject} since ${dates.at(-sales[0].length)}, each on its own scale.`;
}

function showSparklineGrid(gridIndex) {
  const grid = REPORT_DATA.sparkline_grids[gridIndex];
  getElement("grid").replaceChildren(
    ...grid.item_ids.map((item, index) =>
      createSparkline(formatItemLabel(item), grid.sales[index]),
    ),
  );
  getElement("grid-note").textContent = describeSparklineGrid(grid);
}

/** Draw a Gantt chart of the intervals in which each item was on sale. */
function drawAvailabilityChart() {
  const intervals = convertToRows(REPORT_DATA.availability.intervals);
  const items = listUniqueValues(intervals.map((interval) => interval.item));
  const periodDuration = DAYS_PER_PERIOD[periodUnit] * MILLISECONDS_PER_DAY;
  const durations = intervals.map(
    ({ from, to }) => Date.parse(to) - Date.parse(from) + periodDuration,
  );
  const itemIndices = intervals.map((interval) => items.indexOf(interval.item));
  const trace = buildBarTrace(durations, itemIndices, {
    orientation: "h",
    base: intervals.map((interval) => interval.from),
    width: 0.7,
    hoverinfo: "text",
    hovertext: intervals.map(
      ({ item, from, to }) => `${escapeHtml(formatItemLabel(item))}: ${from} to ${to}`,
    ),
  });
  drawChart("menu", [trace], {
    xaxis: { type: "date" },
    yaxis: {
      ...buildCategoryAxis(items.map(formatItemLabel)),
      showgrid: true,
      tickfont: { size: 11 },
    },
  });
}

function drawCorrelationHeatmap(dimension, pairs) {
  const names = listUniqueValues([...pairs.first, ...pairs.second]);
  const matrix = names.map((rowName) => names.map((name) => (name === rowName ? 1 : null)));
  for (const { first, second, spearman } of convertToRows(pairs)) {
    const firstIndex = names.indexOf(first);
    const secondIndex = names.indexOf(second);
    matrix[firstIndex][secondIndex] = spearman;
    matrix[secondIndex][firstIndex] = spearman;
  }
  const labels = names.map((name) => escapeHtml(name ?? "(none)"));
  const axis = { type: "category", showgrid: false, tickfont: { size: 11 } };
  const trace = {
    type: "heatmap",
    x: labels,
    y: labels,
    z: matrix,
    zmin: -1,
    zmax: 1,
    hoverongaps: false,
    colorscale: [
      [0, COLORS.secondary],
      [0.5, "#fff"],
      [1, COLORS.primary],
    ],
    colorbar: { thickness: 10, outlinewidth: 0 },
    texttemplate: names.length <= MAX_ANNOTATED_HEATMAP_SIZE ? "%{z:.2f}" : "",
    hovertemplate: "%{x} and %{y}: %{z:.2f}<extra></extra>",
  };
  drawChart(`spearman-${dimension}`, [trace], {
    xaxis: axis,
    yaxis: { ...axis, autorange: "reversed" },
  });
}

function drawClusterChart(members) {
  const positions = members.map((member) => member.index);
  const maxTickCount = isNarrowScreen() ? 12 : 50;
  const hasTickLabels =
    members.length <= maxTickCount &&
    members.every((member) => member.name?.length <= MAX_TICK_LABEL_LENGTH);
  const trace = buildBarTrace(
    positions,
    members.map((member) => member.mean),
    {
      hoverinfo: "text",
      hovertext: members.map(
        ({ label, mean, group }) => `${escapeHtml(label)}: ${formatNumber(mean)}, group ${group}`,
      ),
      marker: { color: members.map(({ group }) => CLUSTER_COLORS[group % CLUSTER_COLORS.length]) },
    },
  );
  drawChart("cluster-chart", [trace], {
    xaxis: {
      title: "Neighbours of one colour are a group",
      tickfont: { size: 11 },
      tickvals: hasTickLabels ? positions : [],
      ticktext: members.map((member) => escapeHtml(member.name)),
    },
    yaxis: { title: `${targetLabel} a ${periodUnit}` },
  });
}

function showClusterTable(dimension, members) {
  const rows = listUniqueValues(members.map((member) => member.group)).map((group) => {
    const clusterMembers = members.filter((member) => member.group === group);
    const labels = clusterMembers.slice(0, MAX_LISTED_CLUSTER_MEMBERS).map(({ label }) => label);
    const omittedCount = clusterMembers.length - labels.length;
    return {
      group: String(group),
      size: clusterMembers.length,
      mean: computeMean(clusterMembers.map((member) => member.mean)),
      names: labels.join(", ") + (omittedCount ? ` and ${omittedCount} more` : ""),
    };
  });
  const columns = [
    ["group", "Group"],
    ["names", `${capitalizeText(dimension)}s`],
    ["size", "How many", formatNumber],
    ["mean", "Mean", formatNumber],
  ];
  new DataTable("groups", columns, { pageSize: 8 }).setRows(rows);
}

function showPairTests(dimension, { pairs, pair_count: pairCount }) {
  const formatPValue = (pValue) => (pValue < 0.001 ? "< 0.001" : pValue.toFixed(3));
  const columns = [
    ["first", "First"],
    ["second", "Second"],
    ["test", "Test"],
    ["p", "p", formatPValue],
    ["corrected_p", "Corrected p", formatPValue],
    ["effect", "Effect", formatPreciseNumber],
    ["result", "Verdict"],
  ];
  const rows = convertToRows(pairs).map((pair) => ({
    ...pair,
    first: formatKeyValue(dimension, pair.first),
    second: formatKeyValue(dimension, pair.second),
    result: pair.alike ? "alike" : "differ",
  }));
  new DataTable("pairs", columns, {
    pageSize: 10,
    search: true,
    maxPrintedRows: 40,
    totalRowCount: pairCount,
    fileName: "pairs.csv",
  }).setRows(rows);
}

function showSimilarity(dimension) {
  const similarity = REPORT_DATA.similarity[dimension];
  const members = convertToRows(similarity.members).map((member) => ({
    ...member,
    label: formatKeyValue(dimension, member.name),
  }));
  drawClusterChart(members);
  showClusterTable(dimension, members);
  showPairTests(dimension, similarity);
}

/** Draw the autocorrelation function, with the 95% band of white noise. */
function drawAutocorrelation() {
  const { lag: lags, autocorrelation } = REPORT_DATA.autocorrelation;
  const noiseBound = NORMAL_QUANTILE_975 / Math.sqrt(dates.length);
  const trace = buildBarTrace(lags, autocorrelation, {
    hovertemplate: "%{x}: %{y:.2f}<extra></extra>",
  });
  drawChart("autocorrelation", [trace], {
    xaxis: {
      title: `${capitalizeText(periodUnit)}s earlier`,
      dtick: lags.length < 14 ? 1 : LAG_TICK_INTERVALS[periodUnit],
    },
    shapes: [
      {
        type: "rect",
        xref: "paper",
        x0: 0,
        x1: 1,
        y0: -noiseBound,
        y1: noiseBound,
        layer: "below",
        fillcolor: "#e6eae8",
        line: { width: 0 },
      },
    ],
  });
}

function drawLagRegressions() {
  const regressions = REPORT_DATA.lag_regressions;
  const trace = {
    x: regressions.lags,
    y: regressions.adjusted_r2,
    mode: "lines+markers",
    line: { color: COLORS.primary },
    hovertemplate: "%{x}: %{y:.1%}<extra></extra>",
  };
  drawChart("lags", [trace], {
    xaxis: { title: "Lags", dtick: 1 },
    yaxis: { tickformat: ".0%", rangemode: "tozero" },
  });
}

REPORT_DATA.problems.forEach(showProblemTable);
watchControls(["kind"], fillProfileSelect);
watchControls(["kind", "line", "seasonality-mode"], showProfile);
if (getElement("effects")) showCovariateEffects();
watchControls(["summary-kind"], showStatistics);
getElement("grid-store")?.append(
  ...REPORT_DATA.sparkline_grids.map((grid, index) => new Option(grid.store, index)),
);
watchControls(["grid-store"], showSparklineGrid);
if (getElement("menu")) drawAvailabilityChart();
for (const [dimension, pairs] of Object.entries(REPORT_DATA.correlations)) {
  drawCorrelationHeatmap(dimension, pairs);
}
watchControls(["similarity-dimension"], showSimilarity);
if (getElement("autocorrelation")) drawAutocorrelation();
if (getElement("lags")) drawLagRegressions();
