// The trace, the choice of the number of topics, and the diagnostics' tables.

const shortNumber = (value) => d3.format(Number.isInteger(value) || Math.abs(value) >= 1000 ? ",.0f" : ".3~r")(value);

function drawTrace() {
  const { objective, unit, steps, values, kept_from: shadeFrom } = content.trace;
  const describe = (i) => `${unit} ${steps[i]}: ${values.map((chain) => shortNumber(chain[i])).join("; ")}`;
  const options = { shadeFrom, describe, format: "s", label: `${objective} by ${unit}` };
  fill($("trace"), lineChart(widthOf($("trace"), 640), 200, steps, values, options));
}

/** Each column of scores against the first, which holds the numbers of topics. */
function drawChoice() {
  const { columns } = content.choice;
  const rows = d3.sort(content.choice.rows, (row) => row[0]);
  const numeric = d3.range(columns.length).filter((c) => rows.every((row) => typeof row[c] === "number"));
  if (numeric[0] !== 0 || rows.length < 2) return;
  multiples(
    $("choice"),
    numeric.slice(1),
    (c) => h("p.quiet", columns[c]),
    (c, width) =>
      lineChart(
        width,
        150,
        rows.map((row) => row[0]),
        [rows.map((row) => row[c])],
        {
          describe: (i) => `${rows[i][0]} topics: ${shortNumber(rows[i][c])}`,
          label: `${columns[c]} by the number of topics`,
        },
      ),
  );
}

/** A table that is built when it is opened, and sorted by a click on a heading. On paper it is cut into blocks. */
function sortableTable({ title, columns, rows, more }) {
  const [topicColumn, layerColumn] = [columns.indexOf("topic"), columns.indexOf("layer")];
  const kinds = columns.map((_, c) =>
    c !== topicColumn && rows.some((row) => typeof row[c] === "number") ? ".number" : "",
  );
  const cell = (row, c) => {
    const topic = c === topicColumn && typeof row[c] === "number" && layers[row[layerColumn] ?? 0]?.[row[c]];
    if (topic) return h("th", { scope: "row" }, topicLink(topic));
    return h(`td${kinds[c]}`, typeof row[c] === "number" ? shortNumber(row[c]) : h("bdi", `${row[c] ?? ""}`));
  };
  const place = h("div.scrolls", { tabindex: 0 });
  const keys = d3.range(Math.max(topicColumn, layerColumn, 0) + 1); // the columns that every block has
  let [sorted, order] = [null, null];
  const sortBy = (c) => {
    [sorted, order] = [c, sorted === c && order === "ascending" ? "descending" : "ascending"];
    draw();
    place.querySelectorAll("button")[c].focus();
  };
  const heading = (c) =>
    h(
      `th${kinds[c]}`,
      { scope: "col", "aria-sort": c === sorted ? order : "none" },
      state.printing ? columns[c] : h("button", { onclick: () => sortBy(c) }, columns[c]),
    );
  const draw = () => {
    const compare = (a, b) => (a[sorted] === null) - (b[sorted] === null) || d3[order](a[sorted], b[sorted]);
    const ordered = order ? d3.sort(rows, compare) : rows;
    const block = (places) => {
      const line = (each) => h("tr", [...keys, ...places].map(each));
      const body = ordered.map((row) => line((c) => cell(row, c)));
      return h("table", h("thead", line(heading)), h("tbody", body));
    };
    fill(place, blocksOf(d3.range(keys.length, columns.length), 6).map(block));
  };
  on("print", draw);
  return h(
    "details",
    { ontoggle: () => place.firstChild || draw() },
    h("summary", title),
    place,
    more > 0 && h("p.quiet", `${plural(more, "further row")} not shown.`),
  );
}

function startDiagnostics() {
  for (const [part, draw] of [
    [content.trace, drawTrace],
    [content.choice, drawChoice],
  ]) {
    if (!part) continue;
    on("resize", draw);
    draw();
  }
  fill($("tables"), [content.choice, ...content.tables].filter((table) => table?.rows.length).map(sortableTable));
}
