// The charts and tables of explain.html. A row is one series in one forecast period, and its index
// is `series * horizon + step`.

const {
  horizon,
  mean,
  causes,
  base_units: baseUnits,
  actual_sales: actualSales,
  key_columns: keyNames,
  key_values: keyValues,
  feature_names: featureNames,
  contribution_sample: contributionSample,
  period_unit: periodUnit,
  target_label: targetLabel,
} = REPORT_DATA;
const CAUSE_PALETTE = [
  COLORS.primary,
  COLORS.secondary,
  COLORS.tertiary,
  "#8e5ea2",
  COLORS.alert,
  "#c9a227",
  "#3aa6b9",
  COLORS.neutral,
  "#6b4f3a",
  "#d17ba3",
  COLORS.text,
  "#7a9a01",
  "#f08c6a",
  "#27348b",
];
const MAX_WATERFALL_CAUSES = 8;
const MAX_DESCRIBED_CAUSES = 4;
const MAX_STACKED_ROWS = 280;
const MAX_RANKED_BARS = 15;
const MAX_BEESWARM_FEATURES = 14;
// The force plot omits a smaller remainder, in units, because it may be only rounding error.
const MIN_FORCE_REMAINDER = 0.025;
const INVERSE_GOLDEN_RATIO = 0.618034;

const forecastDates = REPORT_DATA.dates.slice(-horizon);
const allSeries = createRange(mean.length / horizon);
const keySelects = keyNames.map((_, keyIndex) => getElement(`key-${keyIndex}`));
let selectedRow = REPORT_DATA.initial_row;

const getSeriesIndex = (row) => Math.floor(row / horizon);
const getStep = (row) => row % horizon;
const getRowDate = (row) => forecastDates[getStep(row)];
const getContributionColor = (units) => (units < 0 ? COLORS.secondary : COLORS.primary);
const formatPeriod = (isoDate) => (periodUnit === "day" ? formatShortDate(isoDate) : isoDate);

function formatUnits(units) {
  return Math.abs(units) < 2 ? formatPreciseNumber(Number(units.toFixed(2))) : formatNumber(units);
}

function formatSeriesLabel(series) {
  const labels = keyNames.map(
    (key, keyIndex) => `${key} ${formatKeyValue(key, keyValues[keyIndex][series])}`,
  );
  return capitalizeText(labels.join(", ") || "all sales");
}

function formatRowLabel(row) {
  return `${formatSeriesLabel(getSeriesIndex(row))}, ${formatPeriod(getRowDate(row))}`;
}

function chooseDecimalCount(magnitude) {
  if (magnitude < 5) return 2;
  return magnitude < 200 ? 1 : 0;
}

/**
 * Decompose the forecast of `row` into its base, its `maxCauses` largest causes and a remainder.
 * The remainder is computed after rounding, so that the displayed values add up.
 */
function decomposeForecast(row, maxCauses) {
  const decimalCount = chooseDecimalCount(Math.max(baseUnits[row], mean[row]));
  const roundUnits = (units) => Number(units.toFixed(decimalCount));
  const base = roundUnits(baseUnits[row]);
  const forecast = roundUnits(mean[row]);
  const terms = causes
    .map((cause) => ({ name: cause.name, units: roundUnits(cause.units[row]) }))
    .filter((term) => term.units)
    .sort((first, second) => Math.abs(second.units) - Math.abs(first.units))
    .slice(0, maxCauses);
  const remainder = roundUnits(terms.reduce((total, term) => total - term.units, forecast - base));
  if (remainder) terms.push({ name: "the rest", units: remainder });
  return { base, forecast, terms };
}

function drawWaterfall(row) {
  const { base, forecast, terms } = decomposeForecast(row, MAX_WATERFALL_CAUSES);
  const contributions = terms.map((term) => term.units);
  const barStarts = [];
  let runningTotal = base;
  for (const units of contributions) {
    runningTotal += units;
    barStarts.push(runningTotal - units);
  }
  const trace = {
    type: "bar",
    orientation: "h",
    y: createRange(terms.length + 2),
    base: [0, ...barStarts, 0],
    x: [base, ...contributions, forecast],
    text: [
      formatPreciseNumber(base),
      ...contributions.map((units) => formatSignedNumber(units, formatPreciseNumber)),
      formatPreciseNumber(forecast),
    ],
    textposition: "outside",
    cliponaxis: false,
    hoverinfo: "skip",
    marker: {
      color: [COLORS.neutral, ...contributions.map(getContributionColor), COLORS.tertiary],
    },
  };
  // The axis leaves space for the labels outside the bars.
  const axisRange = [
    forecast ? 0 : -0.25 * base,
    1.25 * Math.max(base, forecast, ...barStarts, 0.01),
  ];
  drawChart("waterfall", [trace], {
    xaxis: { title: targetLabel, range: axisRange },
    yaxis: buildCategoryAxis(["base", ...terms.map((term) => term.name), "forecast"]),
  });
}

function describeForecast(row) {
  const { base, forecast, terms } = decomposeForecast(row, MAX_DESCRIBED_CAUSES);
  const clauses = terms.map(
    ({ name, units }) =>
      `${name} ${units > 0 ? "adds" : "takes off"} ${formatPreciseNumber(Math.abs(units))}`,
  );
  const conditionText = REPORT_DATA.conditions.texts[REPORT_DATA.conditions.indices[row]];
  const sentences = [`${formatRowLabel(row)}: the forecast is ${formatPreciseNumber(forecast)}.`];
  if (conditionText) sentences.push(`That ${periodUnit}: ${conditionText}.`);
  sentences.push(`The base is ${[formatPreciseNumber(base), ...clauses].join("; ")}.`);
  if (actualSales?.[row] != null) sentences.push(`It sold ${formatUnits(actualSales[row])}.`);
  for (const scenario of REPORT_DATA.scenarios) {
    sentences.push(`With ${scenario.name}: ${formatUnits(scenario.mean[row])}.`);
  }
  return sentences.join(" ");
}

/** Return the contributions of the strongest features of `row`, and the sum of the others. */
function listFeatureTerms(row) {
  const topFeatures = REPORT_DATA.top_features;
  const terms = topFeatures.feature_indices
    .map((featureIndices, rank) => ({
      name: featureNames[featureIndices[row]],
      units: topFeatures.units[rank][row],
    }))
    .filter((term) => term.units);
  const remainder = mean[row] - baseUnits[row] - sumValues(terms.map((term) => term.units));
  if (Math.abs(remainder) > MIN_FORCE_REMAINDER)
    terms.push({ name: "all others", units: remainder });
  return terms;
}

/** Draw positive contributions to the left of the forecast, and negative ones to its right. */
function drawForcePlot(row) {
  const terms = listFeatureTerms(row);
  const barStarts = [];
  let leftEdge = mean[row];
  let rightEdge = mean[row];
  for (const { units } of terms) {
    if (units > 0) {
      leftEdge -= units;
      barStarts.push(leftEdge);
    } else {
      rightEdge -= units;
      barStarts.push(rightEdge + units);
    }
  }
  const axisMin = Math.min(leftEdge, baseUnits[row]);
  const axisMax = Math.max(rightEdge, baseUnits[row]);
  const padding = 0.06 * (axisMax - axisMin) || 1;
  const formatTerm = (term) => formatSignedNumber(term.units, formatUnits);
  const buildTick = (x, y0, y1) => ({ type: "line", x0: x, x1: x, y0, y1, line: { width: 2 } });
  const buildAnnotation = (label, x, y) => ({
    x,
    y,
    text: `${label} ${formatUnits(x)}`,
    showarrow: false,
  });
  const trace = {
    type: "bar",
    orientation: "h",
    y: terms.map(() => 0),
    base: barStarts,
    x: terms.map((term) => Math.abs(term.units)),
    width: 0.8,
    text: terms.map((term) => `${truncateLabel(term.name)}<br>${formatTerm(term)}`),
    textposition: "inside",
    insidetextanchor: "middle",
    textangle: 0,
    hoverinfo: "text",
    hovertext: terms.map((term) => `${escapeHtml(term.name)}: ${formatTerm(term)}`),
    marker: {
      color: terms.map((term) => getContributionColor(term.units)),
      line: { color: "#fff", width: 2 },
    },
  };
  drawChart("force", [trace], {
    barmode: "overlay",
    uniformtext: { mode: "hide", minsize: 11 },
    xaxis: { range: [axisMin - padding, axisMax + padding], zeroline: false },
    yaxis: { visible: false, range: [-1, 1] },
    shapes: [buildTick(mean[row], -0.4, 0.6), buildTick(baseUnits[row], -0.6, -0.4)],
    annotations: [
      buildAnnotation("forecast", mean[row], 0.78),
      buildAnnotation("base", baseUnits[row], -0.78),
    ],
  });
  getElement("force-legend").textContent = terms
    .map((term) => `${term.name} ${formatTerm(term)}`)
    .join(" · ");
}

function drawSeriesChart(row) {
  const series = getSeriesIndex(row);
  const sliceSeries = (values) => values.slice(series * horizon, (series + 1) * horizon);
  const sales = [
    ...REPORT_DATA.sales_history[series],
    ...(actualSales ? sliceSeries(actualSales) : []),
  ];
  const traces = [
    {
      type: "bar",
      name: "Sold",
      x: REPORT_DATA.dates,
      y: sales,
      marker: { color: COLORS.neutral },
    },
    {
      name: "Forecast",
      x: forecastDates,
      y: sliceSeries(mean),
      mode: "lines+markers",
      line: { color: COLORS.primary },
    },
    {
      x: [getRowDate(row)],
      y: [mean[row]],
      mode: "markers",
      showlegend: false,
      hoverinfo: "skip",
      marker: { symbol: "circle-open", size: 16, color: COLORS.text, line: { width: 2 } },
    },
  ];
  drawChart("context", traces, {
    hovermode: "x unified",
    xaxis: { type: "date" },
    yaxis: { title: targetLabel, rangemode: "tozero" },
  });
}

/** Return the series in `scope`: "all", "series", or the index of a key to share with `series`. */
function selectSeriesInScope(series, scope) {
  if (scope === "all") return allSeries;
  if (scope === "series") return [series];
  return allSeries.filter((candidate) => keyValues[scope][candidate] === keyValues[scope][series]);
}

/** Subsample `rows` by a golden-ratio sequence, since a fixed stride could alias the horizon. */
function sampleStackedRows(rows) {
  if (rows.length <= MAX_STACKED_ROWS) return rows;
  const fractions = createRange(MAX_STACKED_ROWS).map(
    (index) => (index * INVERSE_GOLDEN_RATIO) % 1,
  );
  return listUniqueValues(fractions.map((fraction) => rows[Math.floor(fraction * rows.length)]));
}

function findDominantCauseIndex(row) {
  const magnitudes = causes.map((cause) => Math.abs(cause.units[row]));
  return magnitudes.indexOf(Math.max(...magnitudes));
}

const computeLift = (row) => mean[row] - baseUnits[row];
const ROW_COMPARATORS = {
  date: (first, second) => getStep(first) - getStep(second) || first - second,
  mean: (first, second) => mean[second] - mean[first],
  cause: (first, second) =>
    findDominantCauseIndex(first) - findDominantCauseIndex(second) ||
    computeLift(second) - computeLift(first),
};

/** Return evenly spaced indices into `rows`, which are sorted by date, at which a date begins. */
function selectDateTicks(rows) {
  const dateStarts = createRange(rows.length).filter(
    (index) => index === 0 || getStep(rows[index]) !== getStep(rows[index - 1]),
  );
  const stride = Math.ceil(dateStarts.length / (isNarrowScreen() ? 2 : 7));
  return dateStarts.filter((_, index) => index % stride === 0);
}

function drawStackedContributions(selectedSeries, scope, sortOrder) {
  const rowsInScope = selectSeriesInScope(selectedSeries, scope).flatMap((series) =>
    createRange(horizon).map((step) => series * horizon + step),
  );
  const rows = sampleStackedRows(rowsInScope).sort(ROW_COMPARATORS[sortOrder]);
  const ticks = sortOrder === "date" ? selectDateTicks(rows) : [];
  const labels = rows.map((row) => escapeHtml(formatRowLabel(row)));
  const traces = causes.map(({ name, units }, causeIndex) => ({
    type: "bar",
    name: truncateLabel(name),
    y: rows.map((row) => units[row]),
    customdata: rows,
    hovertext: labels,
    hovertemplate: "%{hovertext}: %{y:+.2f}",
    marker: { color: CAUSE_PALETTE[causeIndex % CAUSE_PALETTE.length], line: { width: 0 } },
  }));
  drawChart("stack", traces, {
    barmode: "relative",
    bargap: rows.length > 60 ? 0 : 0.1,
    showlegend: true,
    yaxis: { title: `${targetLabel} against the base` },
    xaxis: {
      showgrid: false,
      tickvals: ticks,
      ticktext: ticks.map((index) => formatPeriod(getRowDate(rows[index]))),
    },
  });
  getElement("series-scope-note").textContent =
    rows.length < rowsInScope.length
      ? `These are ${rows.length} of ${formatPreciseNumber(rowsInScope.length)}.`
      : "";
}

/** Select `series` in the key selects. The second lists only the items of that series' store. */
function updateKeySelects(series) {
  keySelects.forEach((select, keyIndex) => {
    const candidates = keyIndex === 0 ? allSeries : selectSeriesInScope(series, 0);
    const values = listUniqueValues(
      candidates.map((candidate) => keyValues[keyIndex][candidate]),
    ).sort(NATURAL_COLLATOR.compare);
    select.replaceChildren(
      ...values.map((value) => new Option(formatKeyValue(keyNames[keyIndex], value), value)),
    );
    select.value = keyValues[keyIndex][series];
  });
}

function showForecast(row) {
  selectedRow = row;
  updateKeySelects(getSeriesIndex(row));
  getElement("day").value = getStep(row);
  drawWaterfall(row);
  getElement("forecast-description").textContent = describeForecast(row);
  drawForcePlot(row);
  drawSeriesChart(row);
}

function openRow(row) {
  const keyEntries = keyNames.map((key, keyIndex) => [
    key,
    keyValues[keyIndex][getSeriesIndex(row)],
  ]);
  urlState.set({ ...Object.fromEntries(keyEntries), date: getRowDate(row) });
}

/** Return the row of `keys` and `date`. If no series has all `keys`, match only the first. */
function findRow(keys, date) {
  const findSeries = (keyCount) =>
    allSeries.find((series) =>
      createRange(keyCount).every((keyIndex) => keyValues[keyIndex][series] === keys[keyIndex]),
    );
  const series =
    findSeries(keys.length) ?? findSeries(1) ?? getSeriesIndex(REPORT_DATA.initial_row);
  const step = forecastDates.includes(date)
    ? forecastDates.indexOf(date)
    : getStep(REPORT_DATA.initial_row);
  return series * horizon + step;
}

function initializeForecastControls() {
  const dateSelect = getElement("day");
  const scopeSelect = getElement("series-scope");
  dateSelect.append(...forecastDates.map((date, step) => new Option(formatPeriod(date), step)));
  if (keyNames.length > 1) {
    scopeSelect.append(...keyNames.map((key, keyIndex) => new Option(`this ${key}`, keyIndex)));
  }
  scopeSelect.append(new Option("all", "all"), new Option("this series", "series"));
  for (const control of [...keySelects, dateSelect]) {
    control.setAttribute("autocomplete", "off");
    control.onchange = () => {
      const keys = keySelects.map((select) => select.value);
      openRow(findRow(keys, forecastDates[dateSelect.value]));
    };
  }
  urlState.addWatcher(
    "forecast",
    () => [findRow(keyNames.map(urlState.get), urlState.get("date"))],
    showForecast,
  );
  urlState.addWatcher(
    "stack",
    () => [getSeriesIndex(selectedRow), syncControl(scopeSelect), syncControl(getElement("order"))],
    drawStackedContributions,
  );
  getElement("stack").on("plotly_click", ({ points }) => {
    openRow(points[0].customdata);
    revealElement(getElement("forecast-description").parentElement);
  });
  getElement("context").on("plotly_click", ({ points }) => {
    const step = forecastDates.indexOf(points[0].x);
    if (step >= 0) openRow(getSeriesIndex(selectedRow) * horizon + step);
  });
}

function showScenarioLifts(scenarioIndex, keyName) {
  const columns = [
    ["name", capitalizeText(keyName)],
    ["planned_units", "As planned", formatNumber],
    ["scenario_units", "With the change", formatNumber],
    ["lift", "Lift", formatNumber],
    ["relative_lift", "Lift in per cent", formatPercent],
  ];
  const rows = convertToRows(REPORT_DATA.scenario_totals[scenarioIndex][keyName]).map((totals) => ({
    ...totals,
    name: formatKeyValue(keyName, totals.name),
    lift: totals.scenario_units - totals.planned_units,
    relative_lift: totals.planned_units ? totals.scenario_units / totals.planned_units - 1 : null,
  }));
  new DataTable("lifts", columns, {
    pageSize: 8,
    defaultSort: ["planned_units", DESCENDING],
    search: true,
  }).setRows(rows);
}

/** Draw the largest of `values` as horizontal bars. `fileName` is the export that has them all. */
function drawRanking(elementId, { labels, values, xaxis, fileName }) {
  const topIndices = createRange(labels.length)
    .sort((first, second) => values[second] - values[first])
    .slice(0, MAX_RANKED_BARS);
  const topLabels = topIndices.map((index) => labels[index]);
  const trace = {
    type: "bar",
    orientation: "h",
    x: topIndices.map((index) => values[index]),
    y: createRange(topIndices.length),
    width: Math.min(0.75, topIndices.length / 8),
    hovertext: topLabels.map(escapeHtml),
    hovertemplate: "%{hovertext}: %{x:,.3~f}<extra></extra>",
    marker: { color: COLORS.primary },
  };
  drawChart(elementId, [trace], { xaxis, yaxis: buildCategoryAxis(topLabels) });
  getElement(`${elementId}-note`).textContent =
    topLabels.length < labels.length
      ? `The largest ${topLabels.length} of ${labels.length}; ${fileName} has them all.`
      : "";
}

function drawImportance(measure) {
  const axesByMeasure = {
    gain: { title: "Share of the gain", tickformat: ".0%" },
    splits: { title: "Splits" },
  };
  drawRanking("importance", {
    labels: REPORT_DATA.importance.feature,
    values: REPORT_DATA.importance[measure],
    xaxis: axesByMeasure[measure] ?? { title: targetLabel },
    fileName: "importance.csv",
  });
}

function getSampledFeatureName(rank) {
  return featureNames[contributionSample.feature_indices[rank]];
}

/** Return the contributions of the feature at `rank`. `scale` is "units", or "share" of base. */
function getSampledContributions(rank, scale) {
  return contributionSample.units[rank].map((units, index) =>
    scale === "share" ? units / contributionSample.base_units[index] : units,
  );
}

function buildContributionAxis(scale) {
  return scale === "share"
    ? { title: "Against the base", tickformat: "+.1~%" }
    : { title: targetLabel };
}

/** Return vertical offsets that stack the `values` of each bin alternately up and down. */
function computeBeeswarmOffsets(values, binWidth) {
  const binCounts = new Map();
  const slots = values.map((value) => {
    const bin = Math.round(value / binWidth);
    const count = binCounts.get(bin) ?? 0;
    binCounts.set(bin, count + 1);
    return (count % 2 ? 1 : -1) * Math.ceil(count / 2);
  });
  const maxSlot = Math.max(...slots, 6);
  return slots.map((slot) => (0.38 * slot) / maxSlot);
}

/** Return the 3% and 97% quantiles of `values`, or their extremes if those are equal. */
function computeColorRange(values) {
  const sortedValues = values.toSorted((first, second) => first - second);
  const [lower, upper] = [0.03, 0.97].map(
    (level) => sortedValues[Math.floor(level * sortedValues.length)],
  );
  return lower < upper ? [lower, upper] : [sortedValues[0], sortedValues.at(-1)];
}

function drawBeeswarm(scale) {
  const ranks = createRange(
    Math.min(contributionSample.feature_indices.length, MAX_BEESWARM_FEATURES),
  );
  const contributions = ranks.map((rank) => getSampledContributions(rank, scale));
  const binWidth = Math.max(...contributions.flat().map(Math.abs)) / 100 || 1;
  const traces = ranks.map((rank) => {
    const featureValues = contributionSample.feature_values[rank];
    const [cmin, cmax] = computeColorRange(featureValues);
    return {
      x: contributions[rank],
      y: computeBeeswarmOffsets(contributions[rank], binWidth).map((offset) => rank + offset),
      mode: "markers",
      hoverinfo: "skip",
      marker: {
        size: 4,
        color: featureValues,
        cmin,
        cmax,
        colorscale: [
          [0, COLORS.tertiary],
          [0.5, "#b8c0bc"],
          [1, COLORS.secondary],
        ],
      },
    };
  });
  getElement("swarm-note").textContent =
    ranks.length < featureNames.length
      ? `These are the strongest ${ranks.length} of ${featureNames.length} features.`
      : "";
  drawChart("swarm", traces, {
    showlegend: false,
    xaxis: buildContributionAxis(scale),
    yaxis: buildCategoryAxis(ranks.map(getSampledFeatureName)),
  });
}

function drawDependencePlot(rank, scale) {
  const trace = {
    x: contributionSample.feature_values[rank],
    y: getSampledContributions(rank, scale),
    mode: "markers",
    hoverinfo: "x+y",
    marker: { size: 5, color: COLORS.primary, opacity: 0.5 },
  };
  drawChart("dependence", [trace], {
    xaxis: { title: escapeHtml(getSampledFeatureName(rank)) },
    yaxis: buildContributionAxis(scale),
  });
}

initializeForecastControls();
watchControls(["scenario", "lift-key"], showScenarioLifts);
drawRanking("causes", {
  labels: causes.map((cause) => cause.name),
  values: REPORT_DATA.cause_magnitudes,
  xaxis: { title: targetLabel },
  fileName: "contributions.csv",
});
watchControls(["measure"], drawImportance);
watchControls(["scale"], drawBeeswarm);
getElement("feature")?.append(
  ...contributionSample.feature_indices.map(
    (featureIndex, rank) => new Option(featureNames[featureIndex], rank),
  ),
);
watchControls(["feature", "scale"], drawDependencePlot);
