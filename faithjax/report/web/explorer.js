// The explorer: one sentence, under one model or two.

const explorer = document.getElementById("explorer");
const unpacked = new Map();
let panels = [];

const sentenceShown = () => data.sentences.find(({ id }) => id === state.line) ?? data.sentences[0];
const panelOf = (run) => panels.find((panel) => panel.run === run) ?? panels[0];
const withMaps = () => panels.filter((panel) => panel.charts);
const chosenRuns = () => [...new Set([state.first, state.second])].filter((run) => data.labels.includes(run));

async function viewsOf(sentence) {
  if (!unpacked.has(sentence)) {
    const bytes = Uint8Array.from(atob(sentence.views), (char) => char.charCodeAt(0));
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(sentence, new Map(Object.entries(await new Response(stream).json())));
  }
  return unpacked.get(sentence);
}

function runChoices() {
  const labels = data.labels.map((label) => [label, label]);
  return labels.length > 1 && [choice("first", "Show", labels), choice("second", "and", [["", "no other"], ...labels])];
}

function drawControls(sentence, views, known, methods) {
  const numbered = (size) => range(Math.max(...views.map(size))).map((n) => [n, n]);
  const save = (kind) =>
    el("button", { name: kind, onclick: () => savePicture(withMaps(), `line-${sentence.id}`, kind) }, `Save ${kind.toUpperCase()}`);
  redraw(
    document.getElementById("controls"),
    runChoices(),
    choice("by", "By", [["words", "word"], ["pieces", "piece"]]),
    choice("shape", "As", [["heatmap", "heatmap"], ["lines", "lines"]]),
    choice("scale", "Scale", [["row", "each row"], ["all", "all rows"]]),
    ["Left", "Right"].map((name, n) => choice(name.toLowerCase(), name, known.map((m) => [m, m]), methods[n])),
    views.some((view) => view.heads) && [
      choice("layer", "Layer", [["", "default"], ["all", "all"], ...numbered((view) => view.heads?.length ?? 0)]),
      state.layer !== "" && choice("head", "Head", [["", "all"], ...numbered((view) => view.heads?.[0].length ?? 0)]),
    ],
    el("span", {}, save("svg"), " ", save("png")),
  );
}

async function drawExplorer() {
  const sentence = sentenceShown();
  explorer.setAttribute("aria-busy", true);
  const views = await viewsOf(sentence);
  if (sentence !== sentenceShown()) return;
  const chosen = chosenRuns().filter((run) => views.has(run));
  const runs = chosen.length ? chosen : [...views.keys()].slice(0, 1);
  const mapped = runs.map((run) => views.get(run)).filter((view) => !view.answers);
  const known = [...new Set(mapped.flatMap((view) => Object.keys(view.scores)))];
  const methods = [state.left, state.right].map((method, n) => (known.includes(method) ? method : (known[n] ?? known[0])));
  if (mapped.length) drawControls(sentence, mapped, known, methods);
  else redraw(document.getElementById("controls"), runChoices());
  panels = runs.map((run) => (views.get(run).answers ? drawAnswers : drawPanel)(sentence, run, views.get(run), [...new Set(methods)]));
  const hadFocus = document.activeElement.closest(".panel")?.dataset.run;
  redraw(document.getElementById("panels"), panels.map((panel) => panel.node));
  showSelection();
  if (hadFocus != null) focusSelection(hadFocus);
  // For print, where a map shrinks to the paper's width.
  for (const box of explorer.querySelectorAll(".maps .scroll")) box.style.setProperty("--width", box.scrollWidth);
  explorer.setAttribute("aria-busy", false);
}

// The selection is made in one panel, and the other follows it.
function showSelection() {
  const leader = withMaps().find((panel) => panel.run === state.run) ?? withMaps()[0];
  const isChosen = state.piece !== "" && leader?.view.target.members[+state.piece];
  const piece = isChosen ? +state.piece : leader?.opening;
  for (const panel of withMaps()) panel.show(panel === leader ? piece : counterpart(leader.view, piece, panel.view));
}

function focusSelection(run) {
  (panelOf(run).node.querySelector(".output [aria-pressed=true]") ?? explorer).focus({ preventScroll: true });
}

// The state that shows a sentence, perhaps at a piece of one run.
function placeOf(sentence, run = "", piece = "") {
  const shown = !run || chosenRuns().includes(run) ? {} : { [state.second ? "second" : "first"]: run };
  return { line: sentence.id, run, piece, source: "", word: "", ...shown };
}

async function visit(place) {
  await update(place, { step: "explorer" });
  explorer.scrollIntoView();
  focusSelection(place.run);
  if (place.run) document.activeElement.scrollIntoView({ block: "nearest" });
}

// The keys work wherever the focus is, except in a control that has its own use for them.
function pressKey(event) {
  if (event.defaultPrevented || event.ctrlKey || event.altKey || event.metaKey || event.target.matches("input, select")) return;
  const inView = panels.filter(({ node }) => rect(node).top < innerHeight && rect(node).bottom > 0);
  const panel = inView.find(({ run }) => run === state.run) ?? inView[0];
  const step = { n: "next", p: "previous" }[event.key];
  // Once the reader has scrolled the page, Up and Down go on scrolling it.
  const arrows = scrollY ? ["ArrowLeft", "ArrowRight"] : ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
  if (panel && step) explorer.querySelector(`[name=${step}]`)?.click();
  else if (arrows.includes(event.key) && !event.target.matches(".scroll, .output *")) panel?.move(event);
}

if (data.sentences.length) {
  addEventListener("keydown", pressKey);
  for (const name of ["scroll", "resize"]) addEventListener(name, () => panels.forEach((panel) => panel.pin()));
  watch(["run", "piece", "source"], showSelection);
  const drawn = watch(["line", "first", "second", "left", "right", "by", "shape", "scale", "layer", "head"], drawExplorer);
  if (data.total > 1 && (inAddress().line || inAddress().piece)) drawn.then(() => explorer.scrollIntoView());
}
