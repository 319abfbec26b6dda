// One model's part of the explorer: the sentence, the selected word's numbers, and the maps.

function drawPanel(sentence, run, view, methods) {
  const [sources, targets] = [view.source, view.target].map((side) => unitsOf(side, state.by));
  targets.forEach((unit) => (unit.verdict = verdict(view, unit.pieces)));
  const charts = methods.map((method) => chartOf(view, method, sources, targets));
  markDisagreement(charts);
  const dir = direction(view.target.words.join(""));
  const details = el("div", { class: "details", "aria-live": "polite" });
  let piece;

  // An end token lies in no word, so by word the last one stands for it.
  function rowOf(t) {
    const row = targets.findIndex((unit) => unit.pieces.includes(t));
    return row < 0 ? targets.findLastIndex((unit) => unit.pieces.length) : row;
  }

  function show(t) {
    const row = rowOf((piece = t));
    if (row < 0) return;
    const own = targets[row].pieces.includes(t) ? t : targets[row].pieces[0];
    const table = scrolling(testTable(view, own, sources, methods));
    redraw(details, testHeading(view, own, targets[row], select), table, foil(view, own, methods), pointing(view, own));
    fitTable(table);
    outputs.forEach((button, n) => fill(button, { "aria-pressed": n === row, tabindex: n === row ? 0 : -1 }));
    inputs?.forEach((button, i) => fill(button, { "aria-pressed": `${i}` === state.source }));
    node.querySelectorAll("[data-row]").forEach((part) => part.classList.toggle("selected", +part.dataset.row === row));
  }

  async function select(t, source = state.source) {
    await update({ run, piece: t, source });
    details.scrollIntoView({ block: "nearest" });
  }

  function selectRow(row, source) {
    if (!targets[row]?.pieces.length) return;
    outputs[row].focus({ preventScroll: true });
    select(row === rowOf(piece) ? piece : targets[row].pieces[0], source);
  }

  function click({ target }) {
    const row = target.closest("[data-row]")?.dataset.row;
    const source = view.pointing && target.closest("[data-source]")?.dataset.source;
    if (row != null) selectRow(+row, source ?? "");
    else if (source != null) select(piece, source === state.source ? "" : source);
  }

  function move(event) {
    const [row, step] = [rowOf(piece), dir === "rtl" ? -1 : 1];
    const moves = { ArrowRight: row + step, ArrowLeft: row - step, ArrowDown: row + 1, ArrowUp: row - 1 };
    const next = { ...moves, Home: 0, End: targets.length - 1 }[event.key];
    if (!targets[next] || event.altKey || event.metaKey) return;
    event.preventDefault();
    selectRow(next, "");
  }

  const inputs = view.pointing && view.source.words.map((text, i) => el("button", { class: "word", "data-source": i }, isolated(text)));
  const outputs = targets.map((unit, row) =>
    el("button", { class: `word ${unit.verdict}`, "data-row": row }, isolated(unit.text), ` ${MARKS[unit.verdict]}`),
  );
  const [passed, untested] = ["passed", "untested"].map((kind) => targets.filter((unit) => unit.verdict === kind).length);
  const title = data.total > 1 ? `${run}, line ${sentence.line}` : run;
  const node = el(
    "section",
    { class: "panel", "data-run": run, onclick: click },
    el("header", {}, el("h3", {}, isolated(title)),
      untested < targets.length && el("span", { class: "hint tally" }, `${passed} of ${targets.length - untested} pass`)),
    el("div", { class: inputs ? "sentence input" : "sentence", dir: direction(sentence.source) }, inputs ?? sentence.source),
    el("div", { class: "sentence output", dir, role: "toolbar", "aria-label": "Output words", onkeydown: move }, outputs),
    view.note ? el("p", { class: "note" }, view.note) : null,
    contrasts(view),
    steering(view),
    details,
    el("div", { class: "maps" }, charts.map(drawMap)),
  );
  const failed = targets.find((unit) => unit.verdict === "failed");
  return { run, view, title, charts, node, show, opening: failed?.pieces[0] ?? targets[0]?.pieces[0] ?? 0 };
}
