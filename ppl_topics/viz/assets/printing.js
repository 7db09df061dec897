// Paper neither scrolls nor opens. So before printing, all that the screen hides is drawn, or else named.

function topicTable(members) {
  const figures = [
    members[0].share !== null && ["Prevalence", (topic) => percent(topic.share)],
    members.some((topic) => topic.stability !== null) && ["Stability", stabilityOf],
  ].filter(Boolean);
  const head = [h("th", "Topic"), figures.map(([name]) => h("th.number", name)), h("th", "Likeliest words")];
  const row = (topic) =>
    h(
      "tr",
      h("th", { scope: "row" }, topicLink(topic)),
      figures.map(([, figure]) => h("td.number", figure(topic))),
      h("td", { dir: "auto" }, wordsOf(topic).slice(0, 10).join(" ")),
    );
  return h("table", h("thead", h("tr", head)), h("tbody", d3.sort(members, orders[$("order").value]).map(row)));
}

/** A menu prints as its choice, and its section says what else it offers. */
function printMenu(menu) {
  menu.after(h("bdi.printed", menu.selectedOptions[0]?.text));
  const others = [...menu.options].filter((option) => !option.selected).map((option) => option.text);
  if (!others.length) return;
  menu.closest("h2")?.after(h("p.quiet.printed", `Not printed, but in this heading's menu: ${others.join("; ")}.`));
}

let closed = [];

function setPrinting(printing) {
  if (state.printing === printing) return;
  state.printing = printing;
  for (const part of document.querySelectorAll(".printed")) part.remove();
  if (printing) {
    closed = [...document.querySelectorAll("details:not([open])")];
    $("topics").before(h("section.printed.overview", h("h2", "Topics"), layers.map(topicTable)));
    $("name").after(h("h2.printed", { dir: "auto" }, nameOf(state.topic)));
    $("notes").append(h("span.printed", "Only this chosen topic is printed in full."));
    document.querySelectorAll("h2 select, h3 select").forEach(printMenu);
  }
  for (const details of closed) details.open = printing;
  emit("print");
  emit("resize");
}

function startPrinting() {
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  matchMedia("print").addEventListener("change", (event) => setPrinting(event.matches)); // a preview of the styles
}
