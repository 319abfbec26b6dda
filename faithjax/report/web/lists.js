// The lists of words and sentences, with search and sorting. Each row opens in the explorer.

const PAGE_ROWS = 12;
const folded = (text) => `${text}`.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const percent = (share) => (share == null ? "" : (100 * share).toFixed(0));

// A column has a `name` and a `value` for each row. It may have `show`, a `kind`, and `open`.
function list(container, name, { rows, columns, sortBy, controls = () => null }) {
  const own = { query: "", column: sortBy, sign: -1, shown: PAGE_ROWS };
  const [choices, body] = [el("span", { class: "controls" }), el("div")];
  const update = (changes) => {
    Object.assign(own, { shown: PAGE_ROWS }, changes);
    draw();
  };

  function cell(column, row) {
    const value = column.value(row);
    const text = isolated(`${column.show ? column.show(value) : (value ?? "")}`);
    const open = column.open?.(row);
    return el("td", { class: column.kind }, open ? el("button", { class: "link", onclick: open }, text) : text);
  }

  function draw() {
    const all = columns();
    const sorted = Math.min(own.column, all.length - 1);
    const searched = all.filter((column) => column.kind !== "number" || column.open);
    const found = rows().filter((row) => searched.some((column) => folded(column.value(row) ?? "").includes(own.query)));
    const compare = (a, b) => (a == null) - (b == null) || own.sign * (a?.localeCompare ? a.localeCompare(b) : a - b);
    found.sort((a, b) => compare(all[sorted].value(a), all[sorted].value(b)));
    const headers = all.map((column, n) =>
      el(
        "th",
        { class: column.kind, "aria-sort": n === sorted ? (own.sign > 0 ? "ascending" : "descending") : null },
        el("button", { name: `sort${n}`, onclick: () => update({ column: n, sign: n === sorted ? -own.sign : 1 }) }, column.name),
      ),
    );
    const shown = found.slice(0, own.shown).map((row) => el("tr", {}, all.map((column) => cell(column, row))));
    redraw(choices, controls());
    redraw(
      body,
      el("div", { class: "scroll" }, el("table", { class: "figures" }, el("thead", {}, el("tr", {}, headers)), el("tbody", {}, shown))),
      el("span", { class: "hint", role: "status" }, `${shown.length} of ${found.length} ${name} `),
      found.length > own.shown && el("button", { name: "more", onclick: () => update({ shown: 4 * own.shown }) }, "Show more"),
    );
  }

  const search = el("input", { type: "search", oninput: () => update({ query: folded(search.value.trim()) }) });
  container.append(el("label", {}, `Search ${name} `, search), choices, body);
  draw();
  return draw;
}

async function visit(sentence, run, piece) {
  await openSentence(sentence, run, piece);
  explorer.scrollIntoView();
  const panel = [...explorer.querySelectorAll(".panel")].find((own) => !run || own.dataset.run === run);
  (panel?.querySelector("[aria-pressed=true]") ?? explorer).focus({ preventScroll: !run });
}

function sentenceColumns() {
  const runs = [...new Set(state.runs.filter(Boolean))];
  const output = (sentence, run) => (Object.hasOwn(sentence.outputs, run) ? sentence.outputs[run] : []);
  const share = (sentence, run) => {
    const [, passed, tested] = output(sentence, run);
    return tested ? passed / tested : null;
  };
  const gap = (sentence) => {
    const [a, b] = runs.map((run) => share(sentence, run));
    return a == null || b == null ? null : Math.abs(a - b);
  };
  return [
    { name: "Line", kind: "number", value: (s) => s.line, open: (s) => () => visit(s) },
    { name: "Source", kind: "text", value: (s) => s.source },
    ...runs.flatMap((run) => [
      { name: run, kind: "text", value: (s) => output(s, run)[0] },
      { name: "Passed, %", kind: "number", value: (s) => share(s, run), show: percent },
    ]),
    ...(runs.length > 1 ? [{ name: "Difference", kind: "number", value: gap, show: percent }] : []),
  ];
}

function exampleOf({ run, example }) {
  if (!example) return null;
  const isIt = (sentence) => sentence.line === example[0] && Object.hasOwn(sentence.outputs, run);
  return () => visit(data.sentences.find(isIt), run, example[1]);
}

if (document.getElementById("sentences")) {
  const options = { rows: () => data.sentences, columns: sentenceColumns, sortBy: Infinity, controls: runChoices };
  runListeners.push(list(document.getElementById("sentences"), "sentences", options));
}
if (data.words) {
  let run = "";
  const runs = [...new Set(data.words.map((entry) => entry.run))].map((name) => [name, name]);
  const choose = (name) => {
    run = name;
    drawWords();
  };
  const drawWords = list(document.getElementById("words"), "words", {
    rows: () => data.words.filter((entry) => !run || entry.run === run),
    columns: () => [
      { name: "Word", value: (entry) => entry.word, open: exampleOf },
      { name: "Run", value: (entry) => entry.run },
      { name: "Class", value: (entry) => entry.class },
      { name: "Count", kind: "number", value: (entry) => entry.count },
      { name: "Failed", kind: "number", value: (entry) => entry.failed },
      { name: "Passed, %", kind: "number", value: (entry) => 1 - entry.failed / entry.count, show: percent },
    ],
    sortBy: 4,
    controls: () => choice("run", "Run", [["", "every"], ...runs], run, choose),
  });
}
