// Prevalence by a column: lines over time, and otherwise bars for one topic and a table for all.

const FIRST_TOPICS = 24;
let allTopics = false;

/** For each group, the topic's share and its interval; a group of one document or cluster has none. */
function sharesOf(topic, column) {
  return column.shares[topic.index].map((parts, i) => {
    const [value, margin] = [parts / content.parts, column.margins[topic.index][i] / content.parts];
    const interval = margin >= 0 ? [Math.max(value - margin, 0), Math.min(value + margin, 1)] : null;
    return { value, interval, title: `${percent(value)} in ${plural(column.sizes[i], "document")}` };
  });
}

function overTime(topic, column, width, height) {
  const shares = sharesOf(topic, column);
  const peak = d3.maxIndex(shares, (share) => share.value);
  return lineChart(
    width,
    height,
    column.times.map((time) => (column.dated ? 1000 * time : time)),
    [shares.map((share) => share.value)],
    {
      band: shares.map((share) => share.interval ?? [share.value, share.value]),
      zero: true,
      dated: column.dated,
      format: "%",
      describe: (i) => {
        const { value, interval } = shares[i];
        const range = interval ? ` (${interval.map((end) => (100 * end).toFixed(1)).join("–")})` : "";
        return `${column.labels[i]}: ${percent(value)}${range}, n = ${thousands(column.sizes[i])}`;
      },
      label: `Prevalence by ${column.name}, highest in ${column.labels[peak]}: ${shares[peak].title}`,
    },
  );
}

function drawTopicPrevalence() {
  const { topic, column } = state;
  const place = $("topic-prevalence");
  if (column.times) return fill(place, overTime(topic, column, widthOf(place, 380), 160));
  const label = (i) => h("bdi", column.labels[i], h("small.quiet", ` · ${thousands(column.sizes[i])}`));
  fill(
    place,
    barChart(
      sharesOf(topic, column).map((share, i) => ({ ...share, label: label(i) })),
      percent,
    ),
  );
}

/** Colour compares a group with the whole corpus, so that small topics show as well as large ones. */
function heatTable(members, column, places) {
  const tint = (ratio) => {
    const strength = Math.min(Math.abs(ratio > 1 ? (ratio - 1) / 2 : (1 - ratio) * 0.55), 1) * 62;
    return `background:color-mix(in srgb, var(${ratio > 1 ? "--accent" : "--second"}) ${strength.toFixed()}%, var(--card))`;
  };
  const head = places.map((i) =>
    h("th", { scope: "col" }, h("bdi", column.labels[i]), h("small", thousands(column.sizes[i]))),
  );
  const rows = members.map((topic) =>
    h(
      "tr",
      h("th", { scope: "row" }, topicLink(topic)),
      d3.permute(sharesOf(topic, column), places).map(({ value, title }) =>
        h("td", { title, style: tint(value / (topic.share || 1)) }, (100 * value).toFixed(1)),
      ),
    ),
  );
  const table = h(
    places.length > 9 && !state.printing ? "table.heat.crowded" : "table.heat",
    h("thead", h("tr", h("th"), head)),
    h("tbody", rows),
  );
  return h("div.scrolls", { tabindex: 0 }, table);
}

function guessed({ name, guess }) {
  const meanings = { category: "codes", number: "amounts", date: "years" };
  const others = Object.keys(meanings).filter((kind) => kind !== guess);
  const choices = others.map((kind) => `“${name}:${kind}”`).join(" or ");
  return `The column's numbers are taken for ${meanings[guess]}; a report by ${choices} takes them otherwise.`;
}

function drawPrevalence() {
  const { column } = state;
  const members = byShare(layers[state.layer]);
  const whole = allTopics || state.printing || members.length <= 1.5 * FIRST_TOPICS;
  const shown = whole ? members : members.slice(0, FIRST_TOPICS);
  const blocks = blocksOf(d3.range(column.labels.length), column.labels.some((label) => /\S{8}/.test(label)) ? 6 : 11);
  const chart = column.times ? h("div.multiples") : blocks.map((places) => heatTable(shown, column, places));
  const onclick = () => ((allTopics = true), drawPrevalence());
  fill(
    $("prevalence-chart"),
    chart,
    shown !== members && h("button.more", { onclick }, `Show all ${members.length} topics`),
  );
  if (column.times)
    multiples(
      chart,
      shown,
      (topic) => topicLink(topic),
      (topic, width) => overTime(topic, column, width, 104),
    );
  $("prevalence-caption").textContent =
    (column.times
      ? "Each topic's share of a period's tokens, on its own scale, with a 95% interval where it has several independent documents."
      : "Each topic's percentage of a group's tokens, under the group's number of documents. Blue is above the topic's share of the whole corpus, and orange below.") +
    (layers.length > 1 ? ` These are the topics of layer ${state.layer}.` : "") +
    (column.guess ? ` ${guessed(column)}` : "") +
    (column.missing ? ` Left out for want of a value: ${plural(column.missing, "document")}.` : "") +
    content.caveats.map((caveat) => ` ${caveat}`).join("");
}

function downloadPrevalence() {
  const { column } = state;
  const rows = topics.flatMap((topic) =>
    sharesOf(topic, column).map(({ value, interval }, i) => [
      column.labels[i],
      column.sizes[i],
      topic.layer,
      topic.number,
      nameOf(topic),
      value,
      ...(interval?.map((end) => +end.toFixed(5)) ?? [null, null]),
    ]),
  );
  downloadTable("prevalence.csv", [
    [column.name, "documents", "layer", "topic", "name", "prevalence", "low", "high"],
    ...rows,
  ]);
}

function startPrevalence() {
  const menus = [$("column"), $("topic-column")];
  const draw = () => (drawTopicPrevalence(), drawPrevalence());
  for (const menu of menus) {
    fill(
      menu,
      content.columns.map((column, i) => h("option", { value: i }, column.name)),
    );
    menu.addEventListener("change", () => {
      state.column = content.columns[menu.value];
      for (const each of menus) each.value = menu.value;
      allTopics = false;
      draw();
    });
  }
  $("download-prevalence").addEventListener("click", downloadPrevalence);
  on("topic", drawTopicPrevalence);
  on("layer", drawPrevalence);
  on("resize", draw);
  draw();
}
