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
  const svg = picture(width, height).attr("role", "img").attr("aria-label", label);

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
    const nearest = (event) => d3.bisectCenter(xs, +x.invert(d3.pointer(event)[0]));
    addReadout(svg, xs.length, nearest, (i) => [x(xs[i]), y(lines[0][i] ?? low)], describe);
  }
  return svg.node();
}

/** The figures of one of a chart's `count` points, which is chosen by pointing, by touch or with the arrow keys. */
function addReadout(svg, count, nearest, position, describe) {
  const dot = svg.append("circle").attr("class", "point");
  const readout = svg.append("text").attr("class", "readout").attr("y", 10).attr("text-anchor", "end");
  const room = svg.attr("width") - 2;
  let current = count - 1;
  const show = (i) => {
    current = Math.max(0, Math.min(count - 1, i));
    const [x, y] = position(current);
    dot.attr("r", 3.5).attr("cx", x).attr("cy", y);
    readout.attr("x", room).style("font-size", null).text(describe(current));
    readout.style("font-size", `${11 * Math.min(1, room / readout.node().getComputedTextLength())}px`);
    svg.attr("aria-valuenow", current).attr("aria-valuetext", describe(current));
  };
  const hide = () => (dot.attr("r", 0), readout.text(""));
  svg
    .attr("role", "slider")
    .attr("tabindex", 0)
    .attr("aria-valuemin", 0)
    .attr("aria-valuemax", count - 1)
    .attr("aria-valuenow", current)
    .on("pointerdown pointermove", (event) => show(nearest(event)))
    .on("pointerleave", (event) => event.pointerType === "mouse" && hide()) // a finger leaves as it is lifted
    .on("focus", () => show(current))
    .on("blur", hide)
    .on("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, Home: -count, End: count }[event.key];
      if (!step || event.altKey) return;
      event.preventDefault();
      show(current + step);
    });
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
    h("span.figure", format(value), interval && h("small", ` (${format(interval[0])} to ${format(interval[1])})`)),
  ]);
  return h("div.rows", cells);
}

/** Fill a grid with one cell for each item, then draw in each at the width that the grid gave it. */
function multiples(grid, items, heading, draw) {
  const cells = items.map((item) => h("div", heading(item)));
  fill(grid, cells);
  const width = cells.length && widthOf(cells[0], 215);
  cells.forEach((cell, i) => cell.append(draw(items[i], width)));
}
