// The hierarchy or concept graph: at the places that the library gave its topics, or as an outline where that is too wide.

const LEAST_GAP = 50; // between columns, for the lines
const mainParents = new Map(content.graph?.edges.filter((edge) => edge[3]).map(([parent, child]) => [child, parent]));

/** No label is cut. One that is a path leaves out what its parent's says. */
function nodeLink(index) {
  const [topic, parent] = [topics[index], topics[mainParents.get(index)]];
  const rest = parent && nameOf(topic).startsWith(nameOf(parent)) ? nameOf(topic).slice(nameOf(parent).length) : "";
  const text = rest.match(/^\s*[/\\>›→:|.]+\s*(\S.*)/s)?.[1] ?? nameOf(topic);
  return topicLink(topic, topic.share !== null && h("span.figure", percent(topic.share)), text);
}

function drawOutline() {
  const { nodes, edges } = content.graph;
  const further = d3.group(
    edges.filter((edge) => !edge[3]),
    (edge) => edge[1],
  );
  const children = d3.group(nodes, ([index]) => mainParents.get(index));
  const branch = (parent) => children.has(parent) && h("ul.outline", children.get(parent).map(item));
  const item = ([index]) => {
    const others = further.get(index)?.map(([parent]) => numberOf(topics[parent]));
    return h("li", h("div", nodeLink(index), others && h("span.quiet", `also under ${others.join(", ")}`)), branch(index));
  };
  fill($("graph-chart"), branch(undefined));
}

/** Columns are as wide as their labels, and the widest give way until all fit. Null if labels would be too narrow. */
function columnWidths(wanted, room) {
  const capped = (cap) => wanted.map((width) => Math.min(width, cap));
  const fits = (cap) => d3.sum(capped(cap)) + LEAST_GAP * (wanted.length - 1) <= room;
  const cap = d3.range(480, 190, -10).find(fits);
  return cap ? capped(cap) : null;
}

/** Returns whether there was room. A row is as high as its labels, which wrap. */
function drawColumns() {
  const { nodes, edges } = content.graph;
  const links = new Map(nodes.map(([index]) => [index, nodeLink(index)]));
  const canvas = h("div.canvas", [...links.values()]);
  fill($("graph-chart"), canvas);
  const wanted = d3.range(d3.max(nodes, (node) => node[1]) + 1).fill(0);
  for (const [index, column] of nodes) wanted[column] = Math.max(wanted[column], links.get(index).offsetWidth + 1);
  const widths = columnWidths(wanted, canvas.clientWidth);
  if (!widths) return false;
  const gap = Math.min(170, (canvas.clientWidth - d3.sum(widths)) / Math.max(widths.length - 1, 1));
  const lefts = widths.map((_, column) => d3.sum(widths.slice(0, column)) + gap * column);
  for (const [index, column] of nodes) links.get(index).style.width = `${widths[column]}px`;

  const heights = d3.range(Math.ceil(d3.max(nodes, (node) => node[2])) + 1).fill(0);
  for (const [index, , row] of nodes) {
    for (const near of [Math.floor(row), Math.ceil(row)]) {
      heights[near] = Math.max(heights[near], links.get(index).offsetHeight + 4);
    }
  }
  const middles = d3.cumsum(heights).map((bottom, row) => bottom - heights[row] / 2);
  const middle = (row) => (middles[Math.floor(row)] + middles[Math.ceil(row)]) / 2;
  const places = new Map(nodes.map(([index, column, row]) => [index, [lefts[column], middle(row), widths[column]]]));

  const svg = picture(lefts.at(-1) + widths.at(-1), d3.sum(heights));
  const end = ([x, y, width], side) => [x + side * width, y];
  const paths = svg
    .selectAll("path")
    .data(d3.reverse(edges))
    .join("path")
    .attr("class", (edge) => (edge[3] ? null : "further"))
    .attr("stroke-width", (edge) => 0.8 + 6 * edge[2])
    .attr(
      "d",
      d3
        .linkHorizontal()
        .source((edge) => end(places.get(edge[0]), 1))
        .target((edge) => end(places.get(edge[1]), 0)),
    );
  canvas.prepend(svg.attr("aria-hidden", true).node());

  const light = (index) => {
    const touches = (edge) => edge[0] === index || edge[1] === index;
    const near = new Set(edges.filter(touches).flatMap((edge) => edge.slice(0, 2)));
    paths.classed("lit", touches);
    links.forEach((link, other) => link.classList.toggle("lit", near.has(other)));
  };
  for (const [index, [x, y, width]] of places) {
    links.get(index).style.cssText = `left:${x}px;top:${y}px;width:${width}px`;
    d3.select(links.get(index))
      .on("pointerenter focus", () => light(index))
      .on("pointerleave blur", () => light(-1));
  }
  return true;
}

function drawGraph() {
  const drawn = !state.printing && drawColumns();
  if (!drawn) drawOutline();
  $("graph-caption").textContent = drawn
    ? "General topics are on the left. Each stands beside its main parent, and a line is as thick as the child's share of the parent. Point at a topic, or reach it with Tab, to see all its links."
    : "Each topic stands under its main parent.";
}

function startGraph() {
  on("resize", drawGraph);
  on("names", drawGraph);
  drawGraph();
}
