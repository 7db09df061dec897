// Names that a reader types: kept in the browser, and saved in a copy of the page or in a table.

const IN_BROWSER = "Your names are kept in this browser, and not yet in the file.";
const writtenNames = topics.map((topic) => topic.name);
let settling;

/** Chromium gives all local files one storage. So an edit is kept for one fit, one saved copy or none, and one state of
 * the topic's name: it outlives writing the report again, but not naming the topic in the model. */
const storageKey = ({ index, namings }) =>
  `ppl-topics name ${JSON.stringify([content.fingerprint, content.copy, index, namings, writtenNames[index]])}`;

function restoreNames() {
  try {
    // Reports of release 0.1.0 kept [the file's name, the typed name] for each topic, in one item.
    const older = JSON.parse(localStorage.getItem(`ppl-topics names ${content.fingerprint}`)) ?? {};
    for (const topic of topics) {
      const [was, became] = (!content.copy && !topic.namings && older[topic.index]) || [];
      const typed = localStorage.getItem(storageKey(topic)) ?? (was === writtenNames[topic.index] ? became : null);
      if (typed !== null) Object.assign(topic, { name: typed, removed: !typed });
    }
  } catch {
    return; // a browser that keeps nothing says so when a name is typed
  }
  if (topics.some((topic) => topic.name !== writtenNames[topic.index])) remind(IN_BROWSER);
}

const remind = (message) => fill($("kept"), message, " ", h("a", { href: "#sharing" }, "Save or download them"));

function showNames(selector = "[data-topic]") {
  for (const label of document.querySelectorAll(selector)) label.textContent = nameOf(topics[label.dataset.topic]);
}

function rename(topic, name) {
  Object.assign(topic, { name: name.trim(), removed: !name.trim() });
  showNames(`[data-topic="${topic.index}"]`);
  clearTimeout(settling);
  settling = setTimeout(() => emit("names"), 250); // pictures are laid out again when the typing pauses
  try {
    localStorage.setItem(storageKey(topic), topic.name);
    remind(IN_BROWSER);
  } catch {
    remind("This browser cannot keep names, so they go when the page closes.");
  }
}

/** Takes from a copy all that comes from single documents, and the column that they were cited by. */
function removeExcerpts(page, copy) {
  copy.examples = copy.examples.map((examples) => examples.map(({ row, share }) => ({ row, share })));
  copy.columns = copy.columns.filter((column) => column.name !== copy.cited);
  for (const part of page.querySelectorAll(copy.columns.length ? ".excerpted" : ".excerpted, .grouped")) part.remove();
}

function saveCopy() {
  const page = pristine.cloneNode(true);
  const data = page.querySelector("#content");
  const copy = { ...JSON.parse(data.textContent), copy: crypto.getRandomValues(new Uint32Array(2)).join("-") };
  copy.topics.forEach((topic, i) => Object.assign(topic, { name: topics[i].name, removed: topics[i].removed }));
  if ($("without-excerpts")?.checked) removeExcerpts(page, copy);
  data.textContent = JSON.stringify(copy).replaceAll("<", "\\u003c");
  const unscripted = page.querySelector("noscript"); // whose markup is plain text while scripts run
  unscripted.textContent = unscripted.textContent.replace(
    /(<td dir="auto" data-name="(\d+)">)[^<]*/g,
    (_, tag, index) => tag + h("td", topics[index].name).innerHTML,
  );
  download("report.html", "text/html", `<!DOCTYPE html>\n${page.outerHTML}`);
}

function downloadNames() {
  // The words let the model tell that the names are for its own topics; one that was cut short would not match.
  const proof = (topic) => {
    const words = topic.words.slice(0, 5).map((word) => content.forms[word]?.[0] ?? content.vocabulary[word]);
    const whole = words.concat("…").findIndex((word) => word.endsWith("…"));
    return words.slice(0, whole).join(" ");
  };
  const rows = topics.map((t) => [t.layer, t.number, t.name, t.share, proof(t), t.removed ? "yes" : ""]);
  downloadTable("topic-names.csv", [["layer", "topic", "name", "prevalence", "words", "removed"], ...rows]);
}

function startNames() {
  restoreNames();
  showNames();
  addEventListener("storage", () => {
    restoreNames(); // which were typed in another tab
    showNames();
    $("name").value = state.topic.name;
    emit("names");
  });
  $("save-copy").addEventListener("click", saveCopy);
  $("download-names").addEventListener("click", downloadNames);
}
