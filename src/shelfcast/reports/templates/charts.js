// The colors and the default layout of the Plotly charts.

const COLORS = {
  primary: "#1f7a5a",
  secondary: "#ad5f10",
  tertiary: "#4a6fa5",
  neutral: "#85928d",
  alert: "#c0392b",
  text: "#1d2a26",
  interval: "rgba(31,122,90,.18)",
};
const PRINT_CHART_WIDTH = 680; // In pixels.

/** Escape `text` for a chart's label, in which Plotly interprets some HTML tags. */
function escapeHtml(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Return `text`, truncated to fit beside a chart and escaped. */
function truncateLabel(text) {
  const maxLength = isNarrowScreen() ? 22 : 36;
  return escapeHtml(text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text);
}

/** Return a y axis with `labels` from the top down. Labels may repeat, so positions are indices. */
function buildCategoryAxis(labels) {
  return {
    tickvals: createRange(labels.length),
    ticktext: labels.map((label) => `${truncateLabel(label)} `),
    range: [labels.length - 0.5, -0.5],
    zeroline: false,
    showgrid: false,
  };
}

/** Draw `traces` in the element `elementId`. In `layout`, an axis title is a plain string. */
function drawChart(elementId, traces, layout = {}) {
  // On a touch screen, a swipe must scroll the page and not zoom the chart.
  const isZoomDisabled = isNarrowScreen() || navigator.maxTouchPoints > 0;
  const buildAxis = (overrides = {}) => ({
    gridcolor: "#edf1ef",
    zerolinecolor: "#dfe5e2",
    automargin: true,
    fixedrange: isZoomDisabled,
    ...overrides,
    title: { text: overrides.title, standoff: 8, font: { size: 13 } },
  });
  const fullLayout = {
    font: { family: "system-ui, sans-serif", size: 13, color: COLORS.text },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    dragmode: isZoomDisabled ? false : "zoom",
    ...layout,
    xaxis: buildAxis(layout.xaxis),
    yaxis: buildAxis(layout.yaxis),
  };
  return Plotly.react(elementId, traces, fullLayout, { displayModeBar: false, responsive: true });
}

// Plotly does not resize its charts for printing by itself.
printMode.listeners.set("charts", () => {
  for (const plot of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(plot, {
      width: printMode.active ? PRINT_CHART_WIDTH : null,
      autosize: !printMode.active,
    });
  }
});
