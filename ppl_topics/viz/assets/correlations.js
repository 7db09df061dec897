// The labels round the graph of correlated topics, which have room for only so many letters.

function startCorrelations() {
  const svg = $("correlations").querySelector("svg");
  const label = () => {
    for (const text of svg.querySelectorAll("text")) {
      const topic = topics[text.dataset.node];
      text.textContent = `${topic.number} ${shortName(topic, 28)}`;
      text.style.fontSize = `${Math.min(12, 1000 / layers[0].length)}px`; // they share the circle's length
    }
    const { x, y, width, height } = svg.getBBox();
    d3.select(svg)
      .attr("viewBox", [x - 4, y - 4, width + 8, height + 8])
      .attr("width", width + 8);
  };
  on("names", label);
  label();
}
