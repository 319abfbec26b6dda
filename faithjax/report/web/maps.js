// One method's scores, as a heatmap or as lines between the words.

const ROW_HEIGHT = 20;
const LINE_SPAN = 130;
const FAINTEST_LINE = 0.15;
const MOST_LINES = 5;

const labelled = (unit) => [isolated(unit.text), ` ${MARKS[unit.verdict]}`];

function heatmap({ sources, targets, scores, scales, greys, gold }) {
  const cell = (score, t, i) =>
    el(
      "td",
      {
        title: `${targets[t].text} ← ${sources[i].text}: ${score.toFixed(decimals(scales[t], 3))}`,
        style: `background:${color(score, Math.abs(score) / scales[t], greys[t])}`,
      },
      { sure: "●", possible: "○" }[gold(sources[i], targets[t])],
    );
  return el(
    "table",
    { class: "map" },
    el("tr", {}, el("td"), sources.map((unit) => el("th", { scope: "col" }, isolated(unit.text)))),
    scores.map((row, t) =>
      el("tr", { "data-row": t }, el("th", { scope: "row" }, labelled(targets[t])), row.map((s, i) => cell(s, t, i))),
    ),
  );
}

function lines({ sources, targets, scores, scales, greys, gold }) {
  const line = (i, t, style) =>
    svg("line", { x1: 0, x2: LINE_SPAN, y1: (i + 0.5) * ROW_HEIGHT, y2: (t + 0.5) * ROW_HEIGHT, ...style });
  const groups = scores.map((row, t) => {
    const strength = (i) => Math.abs(row[i]) / scales[t];
    const strongest = range(row.length)
      .filter((i) => strength(i) >= FAINTEST_LINE)
      .sort((a, b) => strength(b) - strength(a))
      .slice(0, MOST_LINES);
    return svg(
      "g",
      { "data-row": t },
      strongest.map((i) => line(i, t, { stroke: color(row[i], strength(i), greys[t]), "stroke-width": 1 + 3 * strength(i) })),
      sources.map((unit, i) => {
        const kind = gold(unit, targets[t]);
        return kind && line(i, t, { class: "gold", stroke: "#000", "stroke-dasharray": kind === "sure" ? "6 3" : "1 3" });
      }),
    );
  });
  const height = ROW_HEIGHT * Math.max(sources.length, targets.length);
  return el(
    "div",
    { class: "lines" },
    el("div", {}, sources.map((unit) => el("div", {}, isolated(unit.text)))),
    svg("svg", { width: LINE_SPAN, height, "aria-hidden": true }, groups),
    el("div", {}, targets.map((unit, t) => el("div", { "data-row": t }, labelled(unit)))),
  );
}

function drawMap(view, method, sources, targets, options) {
  const rows = scoresOf(view, method, options);
  if (!rows) return el("div", {}, el("h4", {}, method), el("p", { class: "hint" }, "Not computed for this record."));
  const scores = pooledMatrix(rows, sources, targets);
  const tops = scores.map(largest);
  const scales = tops.map((top) => (options.scale === "row" ? top : largest(tops)) || 1);
  const greys = targets.map((unit) => method === "attention" && unit.verdict === "failed");

  const hints = [];
  const outside = method === "attention" ? 1 - sum(scores.map(sum)) / (scores.length || 1) : 0;
  if (outside >= 0.01) hints.push(`${(100 * outside).toFixed(0)}% lies outside the words: see by piece.`);
  if (view.gold) hints.push(options.shape === "lines" ? "Human links are dashed." : "Human links: ● sure, ○ possible.");
  const draw = options.shape === "lines" ? lines : heatmap;
  return el(
    "div",
    { "data-method": method },
    el("h4", {}, method),
    el("p", { class: "hint" }, hints.join(" ") || "\u00a0"),
    scrolling(draw({ sources, targets, scores, scales, greys, gold: goldOf(view) })),
  );
}
