// The two kinds of chart that several sections use.

const palette = ["var(--accent)", "var(--second)", "var(--third)", "var(--fourth)"];

/** Lines over `xs`. Options: band ([low, high] for each x), zero, dated, fractions, shadeFrom, format, describe(i), label. */
function lineChart(width, height, xs, lines, options) {
  const { band, zero, dated, fractions, shadeFrom, format, describe, label } = options;
  const values = [...lines.flat(), ...(zero ? [0] : [])];
  const [low, high] = d3.extent(values);
  // A wide interval of one small group must not flatten the line.
  const top = band
    ? Math.min(
        d3.max(band, (pair) => pair[1]),
        1.3 * high,
      )
    : high;
  const y = d3.scaleLinear([low, top], [height - 20, 14]).nice(3);
  const ticks = y.ticks(height > 120 ? 4 : 2);
  const tickLabel = y.tickFormat(height > 120 ? 4 : 2, format);
  const left = 10 + 6.5 * d3.max(ticks, (tick) => tickLabel(tick).length);
  const x = (dated ? d3.scaleUtc : d3.scaleLinear)(d3.extent(xs), [left, width - 14]);
  const svg = d3
    .create("svg")
    .attr("width", width)
    .attr("height", height)
    .attr("role", "img")
    .attr("aria-label", label);

  if (shadeFrom) {
    svg
      .append("rect")
      .attr("class", "band")
      .attr("x", x(shadeFrom))
      .attr("y", 14)
      .attr("width", width - 14 - x(shadeFrom))
      .attr("height", height - 34);
  }
  const count = Math.max(2, (width - left) / 80);
  const across = dated
    ? d3.axisBottom(x).ticks(count)
    : fractions
      ? d3.axisBottom(x).ticks(count, "~f")
      : d3.axisBottom(x).tickValues(x.ticks(count).filter(Number.isInteger)).tickFormat(d3.format("d"));
  svg
    .append("g")
    .attr("class", "axis")
    .attr("transform", `translate(0,${height - 20})`)
    .call(across.tickSize(4));
  svg
    .append("g")
    .attr("class", "axis")
    .attr("transform", `translate(${left},0)`)
    .call(
      d3
        .axisLeft(y)
        .tickValues(ticks)
        .tickFormat(tickLabel)
        .tickSize(left + 14 - width),
    );
  svg.selectAll(".domain").remove();
  svg.selectAll(".axis").attr("font-family", null);

  const at = (_, i) => x(xs[i]);
  if (band) {
    const area = d3.area(
      at,
      (pair) => y(Math.max(pair[0], 0)),
      (pair) => Math.max(y(pair[1]), 14),
    );
    svg.append("path").attr("class", "band").attr("d", area(band));
  }
  lines.forEach((line, i) => {
    const colour = palette[i % palette.length];
    svg
      .append("path")
      .attr("class", "curve")
      .style("stroke", colour)
      .attr("d", d3.line(at, y).defined((v) => v !== null)(line));
    if (xs.length > 16) return;
    svg
      .append("g")
      .selectAll("circle")
      .data(line)
      .join("circle")
      .style("fill", colour)
      .attr("r", (v) => (v === null ? 0 : 2.5))
      .attr("cx", at)
      .attr("cy", (v) => y(v ?? low));
  });

  if (describe) {
    const dot = svg.append("circle").attr("class", "point");
    const readout = svg
      .append("text")
      .attr("class", "readout")
      .attr("x", width - 2)
      .attr("y", 10)
      .attr("text-anchor", "end");
    svg.on("pointermove", (event) => {
      const i = d3.bisectCenter(xs, +x.invert(d3.pointer(event)[0]));
      dot
        .attr("r", 3.5)
        .attr("cx", x(xs[i]))
        .attr("cy", y(lines[0][i] ?? low));
      readout.text(describe(i));
    });
    svg.on("pointerleave", () => (dot.attr("r", 0), readout.text("")));
  }
  return svg.node();
}

/** Horizontal bars from zero. Each row has a label (an element), a value, and perhaps an interval and a title. */
function barChart(rows, format) {
  const ends = rows.flatMap((row) => [0, row.value, ...(row.interval ?? [])]);
  const x = d3.scaleLinear(d3.extent(ends), [0, 100]);
  const span = (a, b) => ({ style: `left:${x(Math.min(a, b))}%;width:${Math.abs(x(b) - x(a))}%` });
  const cells = rows.map(({ label, value, interval, title }) => [
    label,
    h(
      "div.track",
      { title: title ?? "" },
      h("i.zero", { style: `left:${x(0)}%` }),
      h(value < 0 ? "i.bar.negative" : "i.bar", span(0, value)),
      interval && h("i.whisker", span(...interval)),
    ),
    h("span.figure", format(value)),
  ]);
  return h("div.rows", cells);
}

/** Fill a grid with one cell for each item, then draw in each at the width that the grid gave it. */
function multiples(grid, items, heading, draw) {
  const cells = items.map((item) => h("div", heading(item)));
  fill(grid, cells);
  const width = cells[0]?.clientWidth;
  cells.forEach((cell, i) => cell.append(draw(items[i], width)));
}
