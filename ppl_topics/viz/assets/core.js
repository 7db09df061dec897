// The content, the state that sections share, and small helpers. Users' text reaches the page only as text nodes.

const pristine = document.documentElement.cloneNode(true); // what "Save a copy" starts from
const $ = (id) => document.getElementById(id);
const content = JSON.parse($("content").textContent);
const topics = content.topics;
topics.forEach((topic, index) => (topic.index = index));
const layers = d3.groups(topics, (topic) => topic.layer).map(([, members]) => members);
const byShare = (members) => d3.sort(members, (topic) => -topic.share);

const state = { topic: byShare(layers[0])[0], layer: 0, column: content.columns[0], printing: false };
const listeners = new d3.InternMap();
const on = (event, listener) => listeners.set(event, [...(listeners.get(event) ?? []), listener]);
const emit = (event) => listeners.get(event)?.forEach((listener) => listener());

/** An element, as in h("p.quiet", {title: "…"}, "text", child). Children that are false or null are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else element.setAttribute(name, value);
    }
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

const fill = (element, ...children) => element.replaceChildren(...h("div", ...children).childNodes);
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.00995 ? 2 : 1)}%`;
const thousands = d3.format(",");
const plural = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;
const wordsOf = (topic) => topic.words.map((word) => content.vocabulary[word]);
const nameOf = (topic) => topic.name || topic.fallback;
const numberOf = (topic) => (topic.layer ? `L${topic.layer}·${topic.number}` : `${topic.number}`);
const addressOf = (topic) => `#topic-${topic.layer}-${topic.number}`;

const stabilityOf = (topic) => topic.stability?.toFixed(2) ?? "";

/** The width to draw at. Paper's is not known beforehand, so charts are drawn for A4, and scale with the page. */
const widthOf = (element, printed) => (state.printing ? printed : element.clientWidth);
const picture = (width, height) =>
  d3.create("svg").attr("width", width).attr("height", height).attr("viewBox", [0, 0, width, height]);

/** The places of a table's columns: all together on a screen, which scrolls, and at most `size` at a time on paper. */
function blocksOf(places, size) {
  const even = Math.ceil(places.length / Math.ceil(places.length / size));
  if (!state.printing || !places.length) return [places];
  return d3.range(0, places.length, even).map((start) => places.slice(start, start + even));
}

/** A topic's name cut to `size` letters, for a picture. A path that begins as another name does keeps its end. */
function shortName(topic, size) {
  const name = nameOf(topic);
  const head = name.length > size && name.match(/^(.+)\/./s)?.[1];
  const shared = head && topics.some((other) => other !== topic && nameOf(other).startsWith(head));
  const letters = [...(shared ? `…${name.slice(head.length)}` : name)];
  return letters.length > size ? `${letters.slice(0, size - 1).join("")}…` : letters.join("");
}

/** A link to a topic in the browser. Its label follows the topic's name, unless it is given. */
function topicLink(topic, more, text) {
  const label = text ? h("bdi", text) : h("bdi", { "data-topic": topic.index }, nameOf(topic));
  const title = wordsOf(topic).slice(0, 10).join(" ");
  return h("a.topic", { href: addressOf(topic), title }, h("span.badge", numberOf(topic)), label, more);
}

function download(name, type, text) {
  const address = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}

/** A quote keeps a spreadsheet from running a cell as a formula, and the byte-order mark tells it the encoding. */
function downloadTable(name, rows) {
  const inert = (cell) => (/^'*\s*[=+\-@]/.test(cell) && !/^-\d+(\.\d+)?$/.test(cell) ? `'${cell}` : cell);
  const quoted = (cell) => (typeof cell === "string" ? `"${inert(cell).replaceAll('"', '""')}"` : (cell ?? ""));
  download(name, "text/csv", "\ufeff" + rows.map((row) => row.map(quoted).join(",") + "\r\n").join(""));
}
