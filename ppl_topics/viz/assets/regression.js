// Effects of the documents' columns: bars for a term, and a curve for each topic over a number.

const regression = content.regression;
const points = (share) => d3.format("+.2f")(100 * share);

function drawTerm(term) {
  const rows = term.values.map(([value, low, high], i) => ({
    label: topicLink(topics[regression.topics[i]]),
    value,
    interval: low === null ? null : [low, high],
    title: low === null ? "no interval" : `${points(low)} to ${points(high)}`,
  }));
  fill(
    $("regression-chart"),
    barChart(
      d3.sort(rows, (row) => -row.value),
      points,
    ),
  );
  $("regression-caption").textContent =
    "The difference in each topic's prevalence, in percentage points, with a 95% interval. For a number, it is that of one unit more." +
    (regression.references.length ? ` Categories are compared with ${regression.references.join("; ")}.` : "");
}

function drawCurves(curve) {
  const grid = h("div.multiples");
  const range = (values) => d3.max(values, ([value]) => value) - d3.min(values, ([value]) => value);
  fill($("regression-chart"), grid);
  multiples(
    grid,
    d3.sort(d3.range(curve.values.length), (i) => -range(curve.values[i])),
    (i) => topicLink(topics[regression.topics[i]]),
    (i, width) =>
      lineChart(width, 104, curve.at, [curve.values[i].map(([value]) => value)], {
        band: curve.values[i].map(([value, low, high]) => [low ?? value, high ?? value]),
        zero: true,
        fractions: true,
        format: "%",
        describe: (j) => `${d3.format(".5~r")(curve.at[j])}: ${percent(curve.values[i][j][0])}`,
        label: `Predicted prevalence over ${curve.name}`,
      }),
  );
  $("regression-caption").textContent =
    "Each topic's predicted prevalence, on its own scale, with a 95% interval. The other columns are as the documents have them.";
}

function downloadEffects() {
  const rows = regression.terms.flatMap((term) =>
    term.values.map((values, i) => {
      const topic = topics[regression.topics[i]];
      return [topic.number, nameOf(topic), term.name, ...values];
    }),
  );
  downloadTable("effects.csv", [["topic", "name", "term", "estimate", "low", "high"], ...rows]);
}

function startRegression() {
  const views = [
    ...regression.terms.filter((term) => term.drawn).map((term) => [term.name, () => drawTerm(term)]),
    ...regression.curves.map((curve) => [`${curve.name}, as curves`, () => drawCurves(curve)]),
  ];
  const draw = () => views[$("term").value]?.[1]();
  fill(
    $("term"),
    views.map(([name], i) => h("option", { value: i }, name)),
  );
  $("term").addEventListener("change", draw);
  $("download-effects").addEventListener("click", downloadEffects);
  on("resize", draw);
  draw();
}
