// The list of topics with its search, and the chosen topic's words and documents.

const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
const spellings = content.vocabulary.map((word, i) => [word, ...(content.forms[i] ?? [])].map(folded));
const typedTerms = () =>
  folded($("search").value)
    .split(/[\s,]+/)
    .filter(Boolean);
const isStemOf = (stem, term) => content.stemmed && stem.length > 3 && term.startsWith(stem) && !term[stem.length + 3];

/** A form that the page does not know is sought by the longest stem that it begins with. */
const searchTerms = () =>
  typedTerms().map((term) => {
    if (!content.stemmed || spellings.some((forms) => forms.some((form) => form.startsWith(term)))) return term;
    const stems = spellings.map((forms) => forms[1]).filter((stem) => isStemOf(stem, term));
    return d3.greatest(stems, (stem) => stem.length) ?? term;
  });

/** 1 if a term is one of a word's forms, less if it begins one or lies inside, and otherwise 0. */
function likeness(word, term) {
  const forms = spellings[word].filter((form) => form.includes(term));
  return !forms.length ? 0 : forms.includes(term) ? 1 : forms.some((form) => form.startsWith(term)) ? 0.3 : 0.01;
}

// With a small vocabulary, a topic's list reaches down to words that it avoids.
const belongs = (topic, place) => topic.weights[place] >= content.overall[topic.layer][topic.words[place]] / 10;
const namedByWords = (topic) => nameOf(topic) === wordsOf(topic).slice(0, 3).join(" ");
const orders = {
  share: (a, b) => b.share - a.share,
  stability: (a, b) => b.stability - a.stability,
  number: (a, b) => a.number - b.number,
  name: (a, b) => nameOf(a).localeCompare(nameOf(b)),
};
let listed = [];

/** How well a topic fits every term, 0 if it lacks one, and the places of the words that do. */
function match(topic, terms) {
  const name = namedByWords(topic) ? "" : folded(nameOf(topic));
  const places = [];
  let score = 0;
  for (const term of terms) {
    let part = term === `${topic.number}` ? 10 : name.includes(term) ? 1 : 0;
    topic.words.forEach((word, place) => {
      const like = likeness(word, term);
      if (!like || !belongs(topic, place)) return;
      part += topic.weights[place] * like + 1e-12;
      places.push(place);
    });
    if (!part) return { score: 0, places };
    score += part;
  }
  return { score, places: [...new Set(places)] };
}

function drawList() {
  const terms = searchTerms();
  const members = layers[state.layer];
  const matches = new Map(terms.length ? members.map((topic) => [topic, match(topic, terms)]) : []);
  listed = terms.length
    ? d3.sort(
        members.filter((topic) => matches.get(topic).score),
        (topic) => -matches.get(topic).score,
      )
    : d3.sort(members, orders[$("order").value]);
  const largest = d3.max(members, (topic) => topic.share);
  const rows = listed.map((topic) => {
    const words = wordsOf(topic);
    const hits = matches.get(topic)?.places.slice(0, 4) ?? [];
    const first = namedByWords(topic) ? 3 : 0;
    const rest = words.slice(first, 10).filter((_, i) => !hits.includes(first + i));
    return h(
      "div",
      { role: "option", id: `option-${topic.index}`, "aria-selected": false, onclick: () => select(topic) },
      h("span.badge", numberOf(topic)),
      h("b", { "data-topic": topic.index, dir: "auto" }, nameOf(topic)),
      h("span.figure", topic.share !== null && percent(topic.share)),
      topic.stability !== null &&
        h(topic.stability < 0.8 ? "span.stability.low" : "span.stability", { title: "Stability" }, stabilityOf(topic)),
      h(
        "span.quiet.cut",
        { dir: "auto" },
        hits.map((place) => [h("mark", words[place]), " "]),
        rest.join(" "),
      ),
      topic.share !== null && h("i.bar", { style: `width:${(100 * topic.share) / largest}%` }),
    );
  });
  fill($("list"), rows.length ? rows : h("p.quiet", "No topic has that in its name or among its main words."));
  $("found").textContent = (terms.length ? `${listed.length} of ` : "") + plural(members.length, "topic");
  const common = typedTerms().filter((term) =>
    content.common.map(folded).some((word) => word === term || isStemOf(word, term)),
  );
  $("common").textContent = common.length ? `Left out of the fit as too common (max_df): ${common.join(", ")}.` : "";
  markSelected();
}

function markSelected() {
  const list = $("list");
  const option = $(`option-${state.topic.index}`);
  list.querySelector('[aria-selected="true"]')?.setAttribute("aria-selected", false);
  if (!option) return list.removeAttribute("aria-activedescendant");
  option.setAttribute("aria-selected", true);
  list.setAttribute("aria-activedescendant", option.id);
  const bottom = option.offsetTop + option.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(option.offsetTop, Math.max(list.scrollTop, bottom)); // the list moves, and the page stays
}

function select(topic) {
  state.topic = topic;
  if (topic.layer !== state.layer) {
    state.layer = $("layer").value = topic.layer;
    emit("layer");
  }
  markSelected();
  emit("topic");
}

function search() {
  drawList();
  const terms = searchTerms();
  const first = terms.length ? (listed[0] ?? topics.find((topic) => match(topic, terms).score)) : null; // in any layer
  if (first) select(first);
  else drawWords();
}

function drawWords() {
  const { topic } = state;
  const words = wordsOf(topic);
  const terms = searchTerms();
  const places = topic.ranking[Math.round($("relevance").value * (topic.ranking.length - 1))];
  const overall = (place) => content.overall[topic.layer][topic.words[place]];
  const largest = d3.max(places, (place) => Math.max(topic.weights[place], overall(place)));
  const width = (value) => ({ style: `width:${(100 * value) / largest}%` });
  $("lambda").textContent = `λ = ${(+$("relevance").value).toFixed(1)}`;
  fill(
    $("words"),
    places.map((place) => {
      const word = words[place];
      const onclick = () => (($("search").value = word), drawList(), $("search").focus({ preventScroll: true }));
      const sought = terms.some((term) => likeness(topic.words[place], term));
      return h(
        "li",
        h(
          "button.cut",
          { dir: "auto", title: "Find the topics with this word", onclick },
          sought ? h("mark", word) : word,
        ),
        h("span", h("i.bar", width(topic.weights[place])), h("i.bar.overall", width(overall(place)))),
        h("span.figure", percent(topic.weights[place])),
      );
    }),
  );
  if (!places.length) fill($("words"), h("li.quiet", "None stands out."));
}

function drawExamples() {
  const marked = (parts) => parts.map((part, i) => (i % 2 ? h("mark", part) : part));
  fill(
    $("examples"),
    content.examples[state.topic.index].map(({ row, share, title, text }) =>
      h(
        "li",
        h("p.quiet", title && [h("bdi", title), " · "], `row ${row} · ${d3.format(".0%")(share)} this topic`),
        text && h("p", { dir: "auto" }, marked(text)),
      ),
    ),
  );
  if (!$("examples").firstChild) fill($("examples"), h("li.quiet", "No document has enough of this topic to show it."));
}

function drawTopic() {
  const { topic } = state;
  $("number").textContent = numberOf(topic);
  $("name").value = topic.name;
  $("name").placeholder = topic.fallback;
  const shown = (value) =>
    typeof value === "number" && !Number.isInteger(value) ? d3.format("+.3~r")(value) : `${value}`;
  fill(
    $("notes"),
    topic.share !== null && h("span", `${percent(topic.share)} of the tokens`),
    topic.stability !== null && h("span", `stability ${stabilityOf(topic)}`),
    Object.entries(topic.notes).map(([name, value]) => h("span", h("bdi", name), ": ", h("bdi", shown(value)))),
  );
  const linked = (own, other) =>
    (content.graph?.edges ?? []).filter((edge) => edge[own] === topic.index).map((edge) => edge[other]);
  const related = { Parents: linked(1, 0), Children: linked(0, 1), "Similar topics": topic.similar };
  fill(
    $("related"),
    Object.entries(related).map(
      ([heading, others]) =>
        others.length > 0 && [
          h("h3", heading),
          others.slice(0, 6).map((other) => topicLink(topics[other])),
          others.length > 6 && h("a.quiet", { href: "#graph" }, `and ${others.length - 6} more`),
        ],
    ),
  );
  drawWords();
  if ($("examples")) drawExamples();
}

function moveInList(event) {
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };
  const step = (event.target.id === "list" ? { ...steps, Home: -Infinity, End: Infinity } : steps)[event.key];
  if (event.key === "Enter" && !event.isComposing) {
    // In the search box it stays there, so that the next query replaces this one and is never taken for a name.
    if (event.target.id === "list") $("name").focus();
    else $("search").select();
  }
  if (!step || !listed.length) return;
  event.preventDefault();
  select(listed[Math.max(0, Math.min(listed.length - 1, listed.indexOf(state.topic) + step))]);
  $(`option-${state.topic.index}`).scrollIntoView({ block: "nearest" });
}

/** Enter keeps what was typed, and Escape brings back the name from before. */
function startNaming() {
  let before;
  $("name").addEventListener("focus", () => (before = state.topic.name));
  $("name").addEventListener("input", () => rename(state.topic, $("name").value));
  $("name").addEventListener("keydown", (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    if (event.key === "Escape" && before !== state.topic.name) rename(state.topic, ($("name").value = before));
    $("list").focus({ preventScroll: true });
  });
}

/** Show the topic that an address names, if it names one. */
function visit(address) {
  const topic = topics.find((each) => addressOf(each) === address);
  if (!topic) return;
  $("search").value = "";
  select(topic);
  drawList();
  $("topics").scrollIntoView();
  $("list").focus({ preventScroll: true });
}

function startBrowser() {
  on("layer", drawList);
  on("topic", drawTopic);
  $("search").addEventListener("input", search);
  $("order").addEventListener("change", drawList);
  $("relevance").addEventListener("input", drawWords);
  $("layer")?.addEventListener("change", () => select(byShare(layers[$("layer").value])[0]));
  for (const id of ["list", "search"]) $(id).addEventListener("keydown", moveInList);
  $("list").addEventListener("keydown", (event) => {
    if (!/^\S$/u.test(event.key) || event.ctrlKey || event.metaKey) return;
    $("search").focus(); // typing in the list searches
    $("search").select();
  });
  startNaming();
  addEventListener("hashchange", () => visit(location.hash));
  // A link to the address that the page already has fires no hashchange.
  addEventListener("click", (event) => {
    if (event.target.closest("a")?.getAttribute("href") === location.hash) visit(location.hash);
  });
  drawList();
  drawTopic();
}
