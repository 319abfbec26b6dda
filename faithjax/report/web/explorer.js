// The explorer: one sentence, under one model or two.

const data = JSON.parse(document.getElementById("data").textContent);
const explorer = document.getElementById("explorer");
const state = {
  sentence: null,
  views: new Map(),
  runs: [data.labels[0], data.labels[1] ?? ""],
  selected: new Map(), // A target piece for each run.
  methods: ["attention", "saliency"],
  by: "words",
  shape: "heatmap",
  scale: "row",
  layer: "",
  head: "",
};
const runListeners = [];
for (const [name, ink] of Object.entries(INK)) document.body.style.setProperty(`--${name}`, `${ink}`);

async function openSentence(sentence, run, piece) {
  explorer.setAttribute("aria-busy", true);
  const bytes = Uint8Array.from(atob(sentence.views), (char) => char.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  state.views = new Map(Object.entries(await new Response(stream).json()));
  state.sentence = sentence;
  state.selected = new Map(run ? [[run, piece]] : []);
  const wanted = run ?? (state.runs.some((own) => state.views.has(own)) ? null : [...state.views.keys()][0]);
  if (wanted && !state.runs.includes(wanted)) chooseRun(state.runs[1] ? 1 : 0, wanted);
  else drawExplorer();
  explorer.setAttribute("aria-busy", false);
}

function chooseRun(place, label) {
  state.runs[place] = label;
  drawExplorer();
  runListeners.forEach((listener) => listener());
}

function runChoices() {
  const labels = data.labels.map((label) => [label, label]);
  return (
    labels.length > 1 && [
      choice("first", "Show", labels, state.runs[0], (label) => chooseRun(0, label)),
      choice("second", "and", [["", "no other"], ...labels], state.runs[1], (label) => chooseRun(1, label)),
    ]
  );
}

function drawExplorer() {
  const runs = [...new Set(state.runs)].filter((run) => state.views.has(run));
  const views = runs.map((run) => state.views.get(run));
  const known = [...new Set(views.flatMap((view) => Object.keys(view.scores)))];
  const methods = state.methods.map((method, place) => (known.includes(method) ? method : (known[place] ?? known[0])));
  const set = (target, key) => (value) => {
    target[key] = value;
    drawExplorer();
  };
  const option = (name, label, options) => choice(name, label, options, state[name], set(state, name));
  const numbered = (size) => range(Math.max(...views.map(size))).map((n) => [n, n]);
  redraw(
    document.getElementById("controls"),
    runChoices(),
    option("by", "By", [["words", "word"], ["pieces", "piece"]]),
    option("shape", "As", [["heatmap", "heatmap"], ["lines", "lines"]]),
    option("scale", "Scaled within", [["row", "each output"], ["all", "the sentence"]]),
    ["Left", "Right"].map((name, place) =>
      choice(name.toLowerCase(), name, known.map((m) => [m, m]), methods[place], set(state.methods, place)),
    ),
    views.some((view) => view.heads) && [
      option("layer", "Attention of layer", [["", "usual"], ["all", "all"], ...numbered((v) => v.heads?.length ?? 0)]),
      state.layer !== "" && option("head", "head", [["", "all"], ...numbered((v) => v.heads?.[0].length ?? 0)]),
    ],
  );
  const panels = runs.map((run) => drawPanel(run, methods));
  redraw(document.getElementById("panels"), runs.length ? panels : "These runs do not have this sentence.");
}

function drawPanel(run, methods) {
  const view = state.views.get(run);
  const [sources, targets] = [view.source, view.target].map((side) => unitsOf(side, state.by));
  targets.forEach((unit) => (unit.verdict = verdict(view, unit.pieces)));
  const dir = direction(view.target.words.join(""));
  const details = el("div", { "aria-live": "polite" });

  function select(row) {
    state.selected.set(run, targets[row].pieces[0]);
    buttons.forEach((button, t) => fill(button, { "aria-pressed": t === row, tabindex: t === row ? 0 : -1 }, []));
    panel.querySelectorAll("[data-row]").forEach((node) => node.classList.toggle("selected", +node.dataset.row === row));
    redraw(details, targets[row].pieces.map((t) => scrolling(testTable(view, t, sources, methods))));
  }

  function move(event, row) {
    const step = dir === "rtl" ? -1 : 1;
    const moves = { ArrowRight: row + step, ArrowLeft: row - step, ArrowDown: row + 1, ArrowUp: row - 1 };
    const next = { ...moves, Home: 0, End: targets.length - 1 }[event.key];
    if (!buttons[next]) return;
    event.preventDefault();
    select(next);
    buttons[next].focus();
  }

  const buttons = targets.map((unit, row) =>
    el("button", { class: `word ${unit.verdict}`, "data-row": row, onkeydown: (event) => move(event, row) }, labelled(unit)),
  );
  const pick = (event) => event.target.closest("[data-row]") && select(+event.target.closest("[data-row]").dataset.row);
  const panel = el(
    "section",
    { class: "panel", "data-run": run, onclick: pick },
    el("h3", {}, isolated(run), data.total > 1 && `, line ${state.sentence.line}`),
    el("p", { class: "sentence", dir: "auto" }, state.sentence.source),
    el("div", { class: "sentence output", dir, role: "toolbar", "aria-label": "Output words" }, buttons),
    view.note ? el("p", { class: "note" }, view.note) : "",
    el("div", { class: "maps" }, [...new Set(methods)].map((method) => drawMap(view, method, sources, targets, state))),
    details,
  );
  const kept = targets.findIndex((unit) => unit.pieces.includes(state.selected.get(run)));
  if (targets.length) select(kept >= 0 ? kept : Math.max(targets.findIndex((unit) => unit.verdict === "failed"), 0));
  return panel;
}

if (data.sentences.length) openSentence(data.sentences[0]);
