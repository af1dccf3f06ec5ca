// The search, its matches and the answer. All that is chosen stands in the address, so Back and a reload restore it.

const MOST_MATCHES = 50;
const fold = (text) => text.normalize("NFKC").toLowerCase();
const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// A choice, such as `{ table, column }`, keeps the search unless it has its own.
function address(choice) {
  const entries = Object.entries({ q: byId("words").value, show: byId("show").value, ...choice });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

const link = (choice, text) => html("a", { class: "name", href: address(choice) }, breakable(text));

// Those of the items whose `text` has every word, with the ones that are named exactly so first.
function matching(items, query) {
  const words = fold(query).split(/\s+/).filter(Boolean);
  const found = items.filter((it) => words.every((word) => it.text.includes(word)));
  const isExact = (it) => words.some((word) => [it.name, it.fullName ?? it.name].map(fold).includes(word));
  const groups = groupBy(found, isExact);
  return [...(groups.get(true) ?? []), ...(groups.get(false) ?? [])];
}

function listMatches(groups, chosen) {
  const entry = (it) => {
    const attributes = { href: address(it.choice), "aria-current": it === chosen ? "true" : null };
    const where = it.fullName && html("small", { class: "where" }, breakable(it.choice.table));
    return html("a", attributes, breakable(it.name), " ", html("small", { class: "label" }, it.label), " ", where);
  };
  const list = ([title, items, most = MOST_MATCHES]) => [
    html("h2", {}, `${title} (${items.length.toLocaleString("en")})`),
    capped(items.indexOf(chosen) < most ? items : [chosen, ...items.filter((it) => it !== chosen)], most, entry),
  ];
  const lists = groups.filter(([, items]) => items.length > 0).map(list);
  fill(byId("matches"), lists.length > 0 ? lists : paragraph("Nothing matches."));
}

// Scrolls only the container, so that the search stays where it is.
function reveal(container, element) {
  if (!element) return;
  const [outer, inner] = [container, element].map((it) => it.getBoundingClientRect());
  container.scrollTop += inner.top - outer.top - (container.clientHeight - inner.height) / 2;
  container.scrollLeft += inner.left - outer.left - Math.max(0, (container.clientWidth - inner.width) / 2);
}

function fitButton(graph) {
  const button = html("button", { class: "more hint", "aria-pressed": false }, "Fit the graph to the window");
  button.onclick = () => {
    button.ariaPressed = graph.classList.toggle("fitted");
    reveal(graph, graph.querySelector(".chosen"));
  };
  return button;
}

// `view` takes the state, and gives `{ groups, chosen, answer }`. `appendix` gives what only paper shows.
function explore(view, appendix) {
  let shown;
  const render = () => {
    const { q = "", show = "", ...choice } = state();
    if (byId("words").value !== q) byId("words").value = q;
    byId("show").value = show;
    if (byId("show").selectedIndex < 0) byId("show").value = "";
    shown = view({ q, show: byId("show").value, ...choice });
    fill(byId("answer"), shown.answer);
    if (isPrinting) return;
    listMatches(shown.groups, shown.chosen);
    byId("matches").scrollTop = 0;
    reveal(byId("matches"), byId("matches").querySelector("[aria-current]"));
    for (const graph of document.querySelectorAll(".graph")) {
      reveal(graph, graph.querySelector(".chosen") ?? graph.querySelector("a:not(.dim)"));
      if (graph.scrollWidth > graph.clientWidth) graph.after(fitButton(graph));
    }
  };
  const replace = (choice) => {
    history.replaceState(null, "", address(choice));
    render();
  };
  const focusAnswer = () => {
    byId("answer").focus({ preventScroll: true });
    if (byId("answer").getBoundingClientRect().top < 0) scrollTo(0, 0);
  };

  byId("search").oninput = () => replace({});
  byId("search").onsubmit = (event) => event.preventDefault();
  byId("words").onkeydown = (event) => {
    // These keys belong to the input method while it is composing Japanese.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Enter") focusAnswer();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const items = shown.groups.flatMap(([, items]) => items);
    const next = items[items.indexOf(shown.chosen) + step];
    if (next) replace(next.choice);
  };
  onhashchange = () => {
    render();
    focusAnswer();
  };
  onpageshow = (event) => event.persisted && render();

  let closed = [];
  const setPrinting = (value) => {
    isPrinting = value;
    if (isPrinting) closed = [...document.querySelectorAll("details:not([open])")];
    for (const details of closed) details.open = isPrinting;
    render();
    fill(byId("appendix"), isPrinting && appendix(state()));
  };
  onbeforeprint = () => setPrinting(true);
  onafterprint = () => setPrinting(false);
  render();
}
