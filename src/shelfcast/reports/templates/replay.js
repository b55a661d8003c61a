// The charts and tables of replay.html.

const { summary } = REPORT_DATA;
const POLICY_COLORS = {
  shelfcast: COLORS.primary,
  "usual rule": COLORS.secondary,
  "really sent": COLORS.tertiary,
};
// These are in the order of `summary.cuts`.
const MARKDOWN_POLICY_STYLES = [
  { label: "No cuts", color: COLORS.secondary, symbol: "square" },
  { label: "The advised cuts", color: COLORS.primary, symbol: "circle" },
  { label: "Every last-day unit", color: COLORS.tertiary, symbol: "diamond" },
];

function buildPolicyMarker(style) {
  return { ...style, size: 15, line: { color: "#fff", width: 2 } };
}

function buildTradeoffTrace(results) {
  return {
    x: results.map((result) => result.fill_rate),
    y: results.map((result) => 100 * result.waste),
    hovertemplate: "%{x:.1%} served, %{y:.1f} wasted<extra></extra>",
  };
}

/** Draw the curve of waste against fill rate of each policy, and mark its operating point. */
function drawTradeoffChart() {
  // The third policy, the actual deliveries, is comparable only if their record is complete.
  const operatingPoints = summary.policies.slice(0, REPORT_DATA.is_record_partial ? 2 : 3);
  const optimizedCurve = summary.curves.shelfcast;
  const fillRates = [...optimizedCurve, ...operatingPoints].map((result) => result.fill_rate);
  const minFillRate = Math.min(...fillRates) - 0.01;
  const maxFillRate = Math.min(Math.max(...fillRates) + 0.01, 1.002);
  const visibleWasteRates = [...optimizedCurve, ...summary.curves["usual rule"], ...operatingPoints]
    .filter((result) => result.fill_rate <= maxFillRate)
    .map((result) => result.waste);
  const curveTraces = Object.entries(summary.curves).map(([name, results]) => ({
    ...buildTradeoffTrace(results),
    name,
    mode: "lines+markers",
    line: { color: POLICY_COLORS[name], width: 2.5 },
    marker: { size: 5 },
  }));
  const pointTraces = operatingPoints.map((result) => ({
    ...buildTradeoffTrace([result]),
    name: result.policy,
    mode: "markers",
    showlegend: !(result.policy in summary.curves),
    marker: buildPolicyMarker({ color: POLICY_COLORS[result.policy] }),
  }));
  drawChart("curves", [...curveTraces, ...pointTraces], {
    xaxis: { title: "Demand served", tickformat: ".1~%", range: [minFillRate, maxFillRate] },
    yaxis: {
      title: "Units wasted for each 100 wanted",
      range: [0, 110 * Math.max(...visibleWasteRates, 0.01)],
    },
  });
}

function showResultTable(elementId, leadingColumns, results) {
  const optionalColumns = [
    ["holding_cost", "Holding", formatNumber],
    ["net_markdown_cost", "Cuts, net", formatNumber],
  ];
  new DataTable(elementId, [
    ...leadingColumns,
    ["fill_rate", "Served", formatPercent],
    ["delivered", "Units sent", formatNumber],
    ["wasted", "Units wasted", formatNumber],
    ["lost_margin", "Lost margin", formatNumber],
    ["waste_cost", "Waste cost", formatNumber],
    ...optionalColumns.filter(([key]) => results.some((result) => result[key])),
    ["total_cost", "Money lost", formatNumber],
  ]).setRows(results);
}

function showPolicyResults() {
  const results = [...summary.policies];
  if (REPORT_DATA.is_record_partial) results.push(summary.record.shelfcast);
  showResultTable(
    "policies",
    [
      ["policy", "Orders by"],
      ["demand", "Demand", formatNumber],
    ],
    results,
  );
}

function showMarkdownPolicies() {
  const results = summary.cuts.map((result, index) => ({
    ...result,
    policy: MARKDOWN_POLICY_STYLES[index].label,
  }));
  const traces = MARKDOWN_POLICY_STYLES.map(({ label, color, symbol }, index) => ({
    name: label,
    x: [results[index].wasted],
    y: [results[index].total_cost],
    mode: "markers",
    marker: buildPolicyMarker({ color, symbol }),
    hovertemplate: "%{x:,.0f} wasted, %{y:,.0f} lost<extra></extra>",
  }));
  drawChart("markdown-chart", traces, {
    xaxis: { title: "Units wasted", rangemode: "tozero" },
    yaxis: { title: "Money lost (assumed response)", rangemode: "tozero" },
  });
  showResultTable(
    "markdown-policies",
    [
      ["policy", "Cuts"],
      ["sold_at_cut", "Sold at a cut", formatNumber],
    ],
    results,
  );
}

function drawCostChart() {
  const traces = Object.entries(REPORT_DATA.cumulative_costs).map(([name, costs]) => ({
    name,
    x: REPORT_DATA.daily_demand.date,
    y: costs,
    mode: "lines",
    line: {
      color: POLICY_COLORS[name] ?? COLORS.primary,
      dash: name in POLICY_COLORS ? "solid" : "dot",
    },
  }));
  drawChart("costs", traces, {
    hovermode: "x unified",
    yaxis: { rangemode: "tozero", hoverformat: ",.0f" },
  });
}

function drawDemandChart() {
  const dailyDemand = REPORT_DATA.daily_demand;
  const buildBarTrace = (name, units, color) => ({
    type: "bar",
    name,
    x: dailyDemand.date,
    y: units,
    marker: { color },
  });
  const traces = [buildBarTrace("As sold", dailyDemand.real_sales, COLORS.neutral)];
  if (summary.estimated_share) {
    traces.push(buildBarTrace("Turned away, estimated", dailyDemand.censored_demand, COLORS.alert));
  }
  drawChart("demand", traces, {
    barmode: "stack",
    hovermode: "x unified",
    yaxis: { title: "Units", hoverformat: ",.0f" },
  });
}

function showSavings(keyColumn, savings) {
  const columns = [
    ["name", capitalizeText(keyColumn)],
    ["waste", "Waste saved", formatNumber],
    ["sales", "Sales gained", formatNumber],
    ["money", "Money saved", formatNumber],
    ["demand", "Demand", formatNumber],
    ["fill_rate", "Served", formatPercent],
    ["wasted", "Units wasted", formatNumber],
    ["total_cost", "Money lost", formatNumber],
  ];
  const table = new DataTable(`by-${keyColumn}`, columns, {
    pageSize: 10,
    defaultSort: ["money", DESCENDING],
    search: formatSearchPlaceholder(keyColumn),
  });
  watchControls([`${keyColumn}-rival`], (comparator) => {
    const rows = convertToRows(savings).map((row) => ({
      ...row,
      name: formatKeyValue(keyColumn, row[keyColumn]),
      fill_rate: row.demand ? 1 - row.lost / row.demand : null,
      waste: row[`waste_saved_on_${comparator}`],
      sales: row[`sales_gained_on_${comparator}`],
      money: row[`saved_on_${comparator}`],
    }));
    table.setRows(rows);
  });
}

drawTradeoffChart();
showPolicyResults();
if (summary.cuts.length) showMarkdownPolicies();
drawCostChart();
drawDemandChart();
for (const [keyColumn, savings] of Object.entries(REPORT_DATA.savings))
  showSavings(keyColumn, savings);
