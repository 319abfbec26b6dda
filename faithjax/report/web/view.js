// One record's numbers, by word or by piece. `for_page` in views.py makes the view.

const MARKS = { passed: "✓", mixed: "◐", failed: "✗", untested: "" };
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

function mean(rows, length) {
  return range(length).map((i) => sum(rows.map((row) => row[i])) / (rows.length || 1));
}

// A side's rows or columns, each with its pieces and the words that it lies in.
function unitsOf(side, by) {
  if (by === "pieces") {
    return side.pieces.map((text, i) => ({ text: text || "▁", pieces: [i], words: side.members[i] }));
  }
  const all = range(side.pieces.length);
  return side.words.map((text, word) => ({
    text,
    pieces: all.filter((i) => side.members[i].includes(word)),
    words: [word],
  }));
}

// A source word has the sum of its pieces' scores, and a target word the mean of its own.
const pooled = (row, sources) => sources.map((unit) => sum(unit.pieces.map((i) => row[i])));

function pooledMatrix(rows, sources, targets) {
  return targets.map((unit) => pooled(mean(unit.pieces.map((t) => rows[t]), rows[0].length), sources));
}

function scoresOf(view, method, { layer, head }) {
  if (method !== "attention" || !view.heads || layer === "") return view.scores[method];
  const layers = layer === "all" ? view.heads : [view.heads[layer] ?? []];
  const chosen = layers.flatMap((heads) => (head === "" ? heads : heads.slice(+head, +head + 1)));
  if (!chosen.length) return undefined;
  return chosen[0].map((row, t) => mean(chosen.map((rows) => rows[t]), row.length));
}

function verdict(view, pieces) {
  const tested = pieces.map((t) => Object.values(view.tokens[t]?.tests ?? {})).filter((own) => own.length);
  const passed = tested.filter((own) => own.every(([changed]) => changed)).length;
  return !tested.length ? "untested" : passed === tested.length ? "passed" : passed ? "mixed" : "failed";
}

// A function that gives "sure", "possible" or undefined for a source and a target unit.
function goldOf(view) {
  const kinds = new Map(
    ["possible", "sure"].flatMap((kind) => (view.gold?.[kind] ?? []).map((link) => [`${link}`, kind])),
  );
  return (source, target) => {
    const found = kinds.size ? source.words.flatMap((i) => target.words.map((j) => kinds.get(`${i},${j}`))) : [];
    return ["sure", "possible"].find((kind) => found.includes(kind));
  };
}

// At least `fewest`, and enough for two digits of `scale`: a confident word's saliency is tiny.
function decimals(scale, fewest) {
  return Math.min(Math.max(fewest, 1 - Math.floor(Math.log10(scale || 1))), 8);
}

function color(score, strength, grey) {
  return `rgba(${grey ? INK.grey : score < 0 ? INK.orange : INK.blue},${strength.toFixed(3)})`;
}
