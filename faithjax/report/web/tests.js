// The selected output: its real attention beside each perturbed one, as in Figure 1 of the paper.

const piece = (text) => isolated(text || "▁"); // One that only starts a word has no text.

function testTable(view, t, sources, methods) {
  const token = view.tokens[t];
  const inside = new Set(sources.flatMap((unit) => unit.pieces));
  const rest = range(view.source.pieces.length).filter((i) => !inside.has(i));
  const columns = rest.length ? [...sources, { text: "(no word)", pieces: rest }] : sources;
  const tests = Object.entries(token?.tests ?? {});
  const weights = [view.scores.attention?.[t], ...tests.map(([, test]) => test[3])].filter(Boolean);
  const mostWeight = largest(weights.flatMap((row) => pooled(row, sources)));

  function bars(row, scale = largest(pooled(row, sources))) {
    const digits = decimals(scale, 2);
    return pooled(row, columns).map((score, i) => {
      const height = i < sources.length ? (100 * Math.abs(score)) / (scale || 1) : 0;
      const style = `background-image:linear-gradient(to top,${color(score, 0.45)} ${height}%,transparent ${height}%)`;
      const isZero = Math.abs(score) < 0.5 * 10 ** -digits;
      return el("td", { "data-score": "", style, class: isZero ? "zero" : null }, (isZero ? 0 : score).toFixed(digits));
    });
  }

  const row = (name, word, probability, result, cells) =>
    el(
      "tr",
      { "data-test": name },
      el("th", { scope: "row" }, name),
      el("td", {}, word != null && piece(word)),
      el("td", {}, probability?.toFixed(2)),
      el("td", { class: result.startsWith(MARKS.failed) ? "kept" : null }, result),
      cells,
    );

  const text = view.target.pieces[t];
  const isOwn = !token || token.predicted === text;
  const real = view.scores.attention && bars(view.scores.attention[t], mostWeight);
  return el(
    "table",
    { class: "tests" },
    el("caption", {}, "Why “", piece(text), "”?", !isOwn && [" The model itself would put “", piece(token.predicted), "”."]),
    el(
      "thead",
      {},
      el("tr", {}, ["Attention", "Output", "p", ""].map((name) => el("th", {}, name)),
        columns.map((unit) => el("th", { scope: "col", class: "source" }, isolated(unit.text)))),
    ),
    real && row("Real", text, token?.probability, "", real),
    tests.map(([name, [changed, word, probability, attention]]) =>
      row(TESTS[name], word, probability, changed ? "✓ changes" : "✗ stays", attention && bars(attention, mostWeight)),
    ),
    [...new Set(methods)]
      .filter((method) => method !== "attention" && view.scores[method])
      .map((method) => row(method, null, null, "", bars(view.scores[method][t]))),
  );
}
