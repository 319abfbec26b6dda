// The list of checked lines, and the scores of the one that the explorer shows.

const SHADED = 0.2;
const twoDecimals = (score) => score.toFixed(2);
const packed = new Map(data.sentences.map((sentence) => [sentence.id, sentence]));

function shadedText(row, side) {
  const word = (text, score) =>
    el("mark", { class: score > data.marked ? `${side} marked` : side, style: `--score: ${score}`, title: twoDecimals(score) }, text);
  return row[side].map(([flags, parts]) => {
    const shaded = parts.map(([text, score]) => (score < SHADED ? text : word(text, score)));
    return flags ? el("span", { class: "fault" }, shaded, el("small", {}, `\u00a0${flags}`)) : shaded;
  });
}

const sideColumn = (side, name) => ({
  id: side,
  name,
  kind: "text",
  searched: true,
  value: (row) => row[side].flatMap(([, parts]) => parts.map(([text]) => text)).join(""),
  draw: (row) => shadedText(row, side),
});

const scoreColumn = (id, name, value) => ({ id, name, value, kind: "number", highIsWorse: true, show: twoDecimals });

const checked = list("lines", {
  rows: () => data.lines,
  columns: () => [
    { id: "line", name: "Line", kind: "number", searched: true, value: (row) => row.line, open: (row) => row.id && (() => openLine(row)) },
    ...(data.lines.some((row) => row.unit) ? [{ id: "unit", name: "Id", kind: "unit", searched: true, value: (row) => row.unit }] : []),
    scoreColumn("worst", "Worst", (row) => row.worst),
    scoreColumn("hallucination", "Hallucination", (row) => row.hallucination),
    scoreColumn("omission", "Omission", (row) => row.omission),
    { id: "flags", name: "Flags", kind: "flags", searched: true, highIsWorse: true, value: (row) => row.flags.join(", ") },
    sideColumn("source", "Source"),
    sideColumn("target", "Translation"),
  ],
  sort: () => "-worst",
});

async function openLine(row) {
  await visit(placeOf(packed.get(row.id)));
  document.getElementById("verdict").scrollIntoView();
}

function drawVerdict() {
  const row = data.lines.find(({ id }) => id === sentenceShown().id);
  redraw(
    document.getElementById("verdict"),
    el("p", { class: "hint" }, `Line ${row.line}: hallucination ${twoDecimals(row.hallucination)}, omission ${twoDecimals(row.omission)}`),
    ["source", "target"].map((side) => el("p", {}, isolated(shadedText(row, side)))),
    el("p", { class: "hint" }, row.faults.map((fault, n) => [n > 0 && " · ", isolated(fault)])),
  );
}

if (data.sentences.length) {
  watch(["line"], drawVerdict);
  watch(["line", ...checked.keys], () => drawSteps(checked.found().flatMap((row) => packed.get(row.id) ?? []), sentenceShown()));
}
