// The tables and charts of backtest.html.

const { key_columns: keyNames, period_unit: periodUnit, models } = REPORT_DATA;
const BASELINE_MODEL_NAME = "seasonal-naive";
const MODEL_PALETTE = [
  COLORS.primary,
  COLORS.secondary,
  COLORS.tertiary,
  "#8e5ba6",
  COLORS.alert,
  "#2a9db5",
];
// With at most this many groups, a chart of losses has markers and a categorical axis.
const MAX_CATEGORICAL_GROUPS = 8;
const CUTOFF_TITLE = `Last ${periodUnit} known`;
const GROUPING_LABELS = {
  weekday: "weekday",
  store: "store",
  item: "item",
  market: "market",
  horizon: `${periodUnit}s ahead`,
  cutoff: "window",
};

const KEY_COLUMNS = keyNames.map((key) => [key, capitalizeText(key)]);
const WQL_COLUMN = ["wql", "WQL", createFixedFormatter(4)];
const GAIN_COLUMN = ["gain", "Gain on seasonal naive", formatPercent];
const MAE_COLUMN = ["mae", "MAE", formatSignificantDigits];
const BIAS_COLUMN = ["bias", "Bias", formatPercent];
const COVERAGE_COLUMN = ["coverage", "Coverage", formatPercent];
const SECONDARY_SCORE_COLUMNS = [
  ["wape", "WAPE", formatPercent],
  MAE_COLUMN,
  ["rmse", "RMSE", formatSignificantDigits],
  ["rmsle", "RMSLE", createFixedFormatter(3)],
  ["smape", "SMAPE", createFixedFormatter(1)],
  ["mase", "MASE", createFixedFormatter(3)],
  BIAS_COLUMN,
  COVERAGE_COLUMN,
];

const scores = convertToRows(REPORT_DATA.scores);
const modelNames = models.map((model) => model.name);
const chartedSeries = new Map(
  convertToRows(REPORT_DATA.series_keys).map((row) => [row.series, formatRowKeys(row)]),
);
let selectedModel;

function createFixedFormatter(digits) {
  return (value) => (value == null ? MISSING_VALUE : value.toFixed(digits).replace("-", "−"));
}

function formatSignificantDigits(value) {
  if (value == null) return MISSING_VALUE;
  return value.toLocaleString("en-US", { maximumSignificantDigits: 4 }).replace("-", "−");
}

/** Return a copy of `row` with display labels in its key columns. */
function formatRowKeys(row) {
  return {
    ...row,
    ...Object.fromEntries(keyNames.map((key) => [key, formatKeyValue(key, row[key])])),
  };
}

function formatSeriesLabel(row) {
  return keyNames.map((key) => row[key]).join(" · ") || "Total";
}

function getModelColor(modelName) {
  if (modelName === BASELINE_MODEL_NAME && modelNames.length > 1) return COLORS.neutral;
  return MODEL_PALETTE[modelNames.indexOf(modelName) % MODEL_PALETTE.length];
}

/** Return the scores of `grouping`, for `modelName` if it is given and otherwise for all models. */
function selectScores(grouping, modelName) {
  return scores.filter((row) => row.by === grouping && (!modelName || row.model === modelName));
}

/** Return the fraction of the WQL of `baselineRow` that `row` removes. */
function computeGain(row, baselineRow) {
  return row.wql == null || !baselineRow?.wql ? null : 1 - row.wql / baselineRow.wql;
}

function showOverallScores() {
  const [baselineRow] = selectScores("overall", BASELINE_MODEL_NAME);
  const rows = selectScores("overall").map((row) => ({
    ...row,
    gain: computeGain(row, baselineRow),
    training: selectScores("training", row.model)[0]?.wql,
  }));
  const columns = [
    ["model", "Model"],
    WQL_COLUMN,
    GAIN_COLUMN,
    ["training", "Training WQL", createFixedFormatter(4)],
    ...SECONDARY_SCORE_COLUMNS,
  ];
  new DataTable("overall", columns, { defaultSort: ["wql", ASCENDING] }).setRows(rows);
}

function describeSignificance(comparison) {
  if (comparison.low == null) return "too few periods";
  if (comparison.low * comparison.high <= 0) return "could be chance";
  return `${comparison.high < 0 ? comparison.model : comparison.against} is better`;
}

function showComparisons() {
  const columns = [
    ["model", "Model"],
    ["against", "Against"],
    ["score", "Score"],
    ["gain", "Gain", formatPercent],
    ["difference", "Difference", formatSignificantDigits],
    ["low", "From", formatSignificantDigits],
    ["high", "To", formatSignificantDigits],
    ["significance", "Verdict"],
  ];
  const rows = convertToRows(REPORT_DATA.comparisons).map((row) => ({
    ...row,
    score: row.score.toUpperCase(),
    significance: describeSignificance(row),
  }));
  new DataTable("comparisons", columns, { pageSize: 9 }).setRows(rows);
}

function drawLossChart(grouping, axisTitle) {
  const isCategorical = selectScores(grouping, modelNames[0]).length <= MAX_CATEGORICAL_GROUPS;
  const continuousAxisType = grouping === "horizon" ? "linear" : "date";
  const traces = modelNames.map((name) => {
    const rows = selectScores(grouping, name);
    return {
      name,
      x: rows.map((row) => row.group),
      y: rows.map((row) => row.wql),
      mode: isCategorical ? "lines+markers" : "lines",
      line: { color: getModelColor(name) },
    };
  });
  drawChart(`by-${grouping}`, traces, {
    hovermode: "x unified",
    xaxis: { title: axisTitle, type: isCategorical ? "category" : continuousAxisType },
    yaxis: { rangemode: "tozero", hoverformat: ".4f" },
  });
}

function showGroupScores(grouping, modelName) {
  const baselineRows = new Map(
    selectScores(grouping, BASELINE_MODEL_NAME).map((row) => [row.group, row]),
  );
  const rows = selectScores(grouping, modelName).map((row) => ({
    ...row,
    group: formatKeyValue(grouping, row.group),
    gain: computeGain(row, baselineRows.get(row.group)),
  }));
  const columns = [
    ["group", capitalizeText(GROUPING_LABELS[grouping])],
    WQL_COLUMN,
    GAIN_COLUMN,
    ...SECONDARY_SCORE_COLUMNS,
  ];
  new DataTable("groups", columns, { pageSize: 10, search: true, maxPrintedRows: 200 }).setRows(
    rows,
  );
}

function drawSeriesChart(row) {
  const series = chartedSeries.get(row.series);
  const { name, forecasts } = selectedModel;
  const buildTrace = (csvRows, properties) => ({
    x: REPORT_DATA.dates,
    y: parseCsvRow(csvRows[series.index]),
    mode: "lines",
    ...properties,
  });
  const traces = [];
  if (forecasts.lower_quantile) {
    const boundStyle = { line: { width: 0 }, hoverinfo: "skip" };
    traces.push(
      buildTrace(forecasts.lower_quantile, { ...boundStyle, showlegend: false }),
      buildTrace(forecasts.upper_quantile, {
        ...boundStyle,
        name: "80% interval",
        fill: "tonexty",
        fillcolor: COLORS.interval,
      }),
    );
  }
  traces.push(
    buildTrace(forecasts.mean, { name, line: { color: getModelColor(name), width: 2.5 } }),
    buildTrace(REPORT_DATA.actual_sales, {
      name: "Actual",
      mode: "lines+markers",
      line: { color: COLORS.text, width: 1 },
      marker: { size: 4 },
    }),
  );
  getElement("series-name").textContent = formatSeriesLabel(series);
  drawChart("lines", traces, { hovermode: "x unified", yaxis: { rangemode: "tozero" } });
}

function openSeries(row) {
  urlState.set({ "series.row": row.series });
  revealElement(getElement("series-detail"));
}

/** Fill the tables of series and of largest errors with the rows that match `query`. */
function showModelTables(modelName, query) {
  selectedModel = models[modelNames.indexOf(modelName)];
  const terms = normalizeSearchText(query).split(/\s+/);
  const matchesQuery = (row) =>
    terms.every((term) => normalizeSearchText(formatSeriesLabel(row)).includes(term));
  const seriesRows = convertToRows(selectedModel.series_scores).map((row) => ({
    ...chartedSeries.get(row.series),
    ...row,
  }));
  const errorRows = convertToRows(selectedModel.largest_errors).map(formatRowKeys);
  errorTable.setRows(errorRows.filter(matchesQuery));
  const matchCount = seriesTable.setRows(seriesRows.filter(matchesQuery)).length;

  const testedCount = REPORT_DATA.tested_series_count;
  const forecastCount = selectScores("overall", modelName)[0].rows;
  const matchText = query.trim()
    ? `${formatPreciseNumber(matchCount)} series match “${query.trim()}”. `
    : "";
  const seriesClause =
    seriesRows.length < testedCount
      ? `the ${formatPreciseNumber(seriesRows.length)} of ${formatPreciseNumber(testedCount)} ` +
        `series with the most loss, and `
      : "";
  getElement("search-status").textContent =
    `${matchText}The page holds ${seriesClause}the worst ${errorRows.length} ` +
    `of ${formatPreciseNumber(forecastCount)} forecasts; forecasts.csv has them all.`;
}

function buildReferenceLine(x, y = x) {
  return {
    x,
    y,
    mode: "lines",
    line: { color: "#5d6b66", width: 1, dash: "dash" },
    hoverinfo: "skip",
    showlegend: false,
  };
}

function drawDiagnosticChart(elementId, traces, { xTitle, yTitle, hasLegend = false }) {
  drawChart(elementId, traces, {
    showlegend: hasLegend,
    bargap: 0.05,
    xaxis: { title: xTitle },
    yaxis: { title: yTitle },
  });
}

function showDiagnostics(modelName) {
  for (const label of document.querySelectorAll("span.model")) label.textContent = modelName;
  const color = getModelColor(modelName);
  const { errors, absolute, points, qq, calibration } = selectedModel.diagnostics;
  const meanRange = [0, Math.max(...points.mean, 0)];
  const buildHistogramTrace = (bins) => ({ type: "bar", ...bins, marker: { color } });
  const buildScatterTrace = (x, y) => ({
    x,
    y,
    mode: "markers",
    marker: { color, size: 5, opacity: 0.45 },
  });
  const buildCalibrationTrace = (name, fractions, lineColor) => ({
    name,
    x: calibration.level,
    y: fractions,
    mode: "lines+markers",
    line: { color: lineColor },
  });
  drawDiagnosticChart("errors", [buildHistogramTrace(errors)], {
    xTitle: "Error",
    yTitle: "Forecasts",
  });
  drawDiagnosticChart("absolute", [buildHistogramTrace(absolute)], {
    xTitle: "Absolute error",
    yTitle: "Forecasts",
  });
  drawDiagnosticChart(
    "residuals",
    [
      buildScatterTrace(points.mean, points.standard),
      buildReferenceLine(meanRange, [-2, -2]),
      buildReferenceLine(meanRange, [2, 2]),
    ],
    { xTitle: "Forecast mean", yTitle: "Standardised residual" },
  );
  drawDiagnosticChart(
    "predicted",
    [buildScatterTrace(points.mean, points.actual), buildReferenceLine(meanRange)],
    { xTitle: "Forecast mean", yTitle: "Actual" },
  );
  drawDiagnosticChart(
    "qq",
    [buildScatterTrace(qq.normal, qq.standard), buildReferenceLine([-3, 3])],
    { xTitle: "Normal quantile", yTitle: "Standardised residual" },
  );
  drawDiagnosticChart(
    "calibration",
    [
      buildReferenceLine([0, 1]),
      buildCalibrationTrace("At or below", calibration.up_to, color),
      buildCalibrationTrace("Below", calibration.below, COLORS.tertiary),
    ],
    { xTitle: "Quantile", yTitle: "Share of actual sales", hasLegend: true },
  );
}

function formatNetworkName({ model, network }) {
  return model === network ? model : `${network} in ${model}`;
}

/** Draw the training and validation loss of each network in the last window. */
function drawLearningCurves() {
  const allEpochs = convertToRows(REPORT_DATA.learning_curves);
  const lastWindowEpochs = allEpochs.filter((row) => row.cutoff === allEpochs.at(-1).cutoff);
  const traces = listUniqueValues(lastWindowEpochs.map(formatNetworkName)).flatMap(
    (networkName) => {
      const epochs = lastWindowEpochs.filter((row) => formatNetworkName(row) === networkName);
      return ["training", "validation"].map((split) => ({
        name: `${networkName}, ${split}`,
        x: epochs.map((row) => row.epoch),
        y: epochs.map((row) => row[split]),
        mode: "lines+markers",
        line: {
          color: getModelColor(epochs[0].model),
          dash: split === "training" ? "dot" : "solid",
        },
      }));
    },
  );
  drawChart("curves", traces, {
    hovermode: "x unified",
    xaxis: { title: "Epoch" },
    yaxis: { title: "Loss" },
  });
}

showOverallScores();
if (getElement("comparisons")) showComparisons();
drawLossChart("horizon", `${capitalizeText(periodUnit)}s ahead`);
if (getElement("by-weekday")) drawLossChart("weekday", "Weekday");
drawLossChart("cutoff", CUTOFF_TITLE);
for (const [grouping, label] of Object.entries(GROUPING_LABELS)) {
  if (selectScores(grouping).length) getElement("by").append(new Option(label, grouping));
}
watchControls(["by", "model"], showGroupScores);

const seriesTable = new DataTable(
  "series",
  [
    ...KEY_COLUMNS,
    ["share", "Share of the loss", formatPercent],
    ["units", "Sold", formatNumber],
    WQL_COLUMN,
    MAE_COLUMN,
    BIAS_COLUMN,
    COVERAGE_COLUMN,
  ],
  {
    pageSize: 8,
    maxPrintedRows: 50,
    defaultSort: ["share", DESCENDING],
    onSelect: drawSeriesChart,
    getRowKey: (row) => row.series,
    detailId: "series-detail",
  },
);
const errorTable = new DataTable(
  "largest-errors",
  [
    ...KEY_COLUMNS,
    ["date", "Date", formatIsoDate],
    ["cutoff", CUTOFF_TITLE, formatIsoDate],
    ["units", "Actual", formatNumber],
    ["mean", "Forecast", formatNumber],
    ["low", "Likely from", formatNumber],
    ["high", "To", formatNumber],
    ["error", "Error", formatNumber],
  ],
  { pageSize: 8, maxPrintedRows: 20, onClick: openSeries },
);
// Watchers run in this order, and showModelTables sets the model that showDiagnostics reads.
watchControls(["model", "find"], showModelTables);
watchControls(["model"], showDiagnostics);
if (getElement("curves")) drawLearningCurves();
