// The Poincaré disk. Labels are placed in order of importance wherever they fit, so zooming in shows more.

const ruler = document.createElement("canvas").getContext("2d");
const offsetOf = ({ topic }) => (topic ? 7 + 1.5 * topic.layer : 4); // from a point to its label
let relabelDisk;

/** Give each point in turn a `label` and its `angle`, if there is room. Bottom topics' labels point outwards. */
function placeLabels(points, width, height) {
  const taken = d3.quadtree(points.filter((point) => point.topic).map((point) => point.shown));
  const family = getComputedStyle(document.body).fontFamily;
  for (const point of points) {
    const { topic, word, shown } = point;
    const texts = topic ? [`${numberOf(topic)} ${shortName(topic, 24)}`, numberOf(topic)] : [word];
    ruler.font = `${topic ? 600 : 400} 11px ${family}`;
    // A label is a row of circles as high as its letters. A word's own point must be clear too.
    const along = ([text, angle]) => {
      const [first, last] = [topic ? offsetOf(point) + 3 : 0, offsetOf(point) + ruler.measureText(text).width - 3];
      return [...d3.range(first, last, 4), last].map((r) => [
        shown[0] + r * Math.cos(angle),
        shown[1] + r * Math.sin(angle),
      ]);
    };
    const free = ([u, v]) =>
      u > 4 && u < width - 4 && v > 4 && v < height - 4 && !taken.find(u, v, 12);
    const outwards = Math.atan2(-point.at[1], point.at[0]);
    const level = point.at[0] < 0 ? [0, Math.PI] : [Math.PI, 0];
    const around = [outwards, outwards + 0.5, outwards - 0.5, ...d3.reverse(level), outwards + Math.PI];
    const angles = topic?.layer === 0 ? around : topic ? [...level, outwards + Math.PI] : level;
    taken.remove(shown);
    const fitting = d3.cross(texts, angles).find((each) => along(each).every(free));
    [point.label, point.angle] = fitting ?? ["", 0];
    taken.addAll([...(topic ? [shown] : []), ...(fitting ? along(fitting) : [])]);
  }
}

function drawDisk() {
  const { disk } = content;
  const width = widthOf($("disk-chart"), 680);
  const height = Math.min(width, 900);
  const colour = (topic) => palette[topic.layer % palette.length];
  const points = [
    ...[layers[0], ...layers.slice(1).reverse()]
      .flatMap(byShare)
      .map((topic) => ({ topic, at: disk.topics[topic.index] })),
    ...disk.words.map(([word, ...at]) => ({ word, at })),
  ];
  const radius = height / 2 - 6;
  const unzoomed = ([x, y]) => [width / 2 + radius * x, height / 2 - radius * y];

  const svg = picture(width, height)
    .attr("tabindex", 0)
    .attr("role", "group")
    .attr("aria-label", "Poincaré disk. Plus and minus zoom, and the arrow keys move it.");
  // The rim, and circles at equal hyperbolic distances from the origin.
  const circles = svg
    .selectAll("circle")
    .data([1, ...d3.range(1, 6).map((distance) => Math.tanh(distance / 2))])
    .join("circle")
    .attr("class", (_, i) => (i ? "ring" : "rim"));
  const paths = svg.selectAll("path").data(disk.lines).join("path");
  const marks = svg
    .selectAll("a")
    .data(d3.reverse(points))
    .join("a")
    .attr("href", ({ topic }) => topic && addressOf(topic));
  marks
    .append("title")
    .text(({ topic, word }) => word ?? `${numberOf(topic)} ${wordsOf(topic).slice(0, 10).join(" ")}`);
  marks
    .append("circle")
    .attr("r", ({ topic }) => (topic ? 4 + 1.5 * topic.layer : 1.8))
    .style("fill", ({ topic }) => (topic ? colour(topic) : "var(--grey)"));
  const labels = marks
    .append("text")
    .style("fill", ({ topic }) => topic && colour(topic))
    .style("font-weight", ({ topic }) => topic && 600);

  function place(transform) {
    const project = (at) => transform.apply(unzoomed(at));
    const [cx, cy] = project([0, 0]);
    circles
      .attr("cx", cx)
      .attr("cy", cy)
      .attr("r", (r) => r * radius * transform.k);
    paths.attr("d", (line) => d3.line()(line.map(project)));
    for (const point of points) point.shown = project(point.at);
    placeLabels(points, width, height);
    marks.attr("transform", (point) => `translate(${point.shown})`);
    labels
      .text((point) => point.label)
      .each(function (point) {
        const { angle } = point;
        const side = Math.cos(angle) < 0 ? -1 : 1; // text is never upside down
        d3.select(this)
          .attr("transform", `rotate(${(angle * 180) / Math.PI + (side < 0 ? 180 : 0)})`)
          .attr("x", side * offsetOf(point))
          .attr("text-anchor", side < 0 ? "end" : "start");
      });
  }

  // The wheel alone goes on scrolling the page, and so does one finger until the disk is zoomed.
  const reach = d3.max(points, (point) => Math.hypot(...point.at));
  const home = reach < 0.5 ? 0.9 / Math.max(reach, 0.01) : 1;
  const scale = () => d3.zoomTransform(svg.node()).k;
  const zoomed = () => scale() > 1.01 * home;
  const frame = [
    [0, 0],
    [width, height],
  ];
  const zoom = d3
    .zoom()
    .extent(frame)
    .translateExtent(frame)
    .scaleExtent([1, 500])
    .touchable(true)
    .on("zoom", (event) => (place(event.transform), svg.classed("zoomed", zoomed())))
    .filter((event) =>
      event.type === "wheel" ? event.ctrlKey : event.touches ? event.touches.length > 1 || zoomed() : !event.button,
    );
  const reset = () => svg.call(zoom.transform, d3.zoomIdentity).call(zoom.scaleBy, home);
  const magnify = (factor) => () => svg.call(zoom.scaleBy, factor);
  const pan = (x, y) => () => svg.call(zoom.translateBy, (80 * x) / scale(), (80 * y) / scale());
  const zooms = { "+": magnify(1.6), "=": magnify(1.6), "-": magnify(1 / 1.6), 0: reset };
  const pans = { ArrowLeft: pan(1, 0), ArrowRight: pan(-1, 0), ArrowUp: pan(0, 1), ArrowDown: pan(0, -1) };
  $("disk-card").onkeydown = (event) => {
    const action = zooms[event.key] ?? (scale() > 1 && pans[event.key]);
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  marks
    .filter(({ topic }) => topic)
    .on("focus", (_, { at, shown: [x, y] }) => {
      if (x < 0 || x > width || y < 0 || y > height) svg.call(zoom.translateTo, ...unzoomed(at));
    });
  fill($("disk-chart"), svg.call(zoom).node());
  reset();
  [$("zoom-in").onclick, $("zoom-out").onclick, $("zoom-reset").onclick] = [zooms["+"], zooms["-"], reset];
  relabelDisk = () => place(d3.zoomTransform(svg.node()));
}

function startDisk() {
  const key = (colour, text) => [h("i", { style: `background:${colour}` }), ` ${text} `];
  const keys = layers.map((_, layer) =>
    key(palette[layer % palette.length], layers.length > 1 ? `layer ${layer}` : "topics"),
  );
  fill($("disk-legend"), keys, key("var(--grey)", "top words"));
  on("resize", drawDisk);
  on("names", () => relabelDisk());
  drawDisk();
}
