// The lists of sentences and of words. Each row opens in the explorer.

const percent = (share) => (share == null ? "" : (100 * share).toFixed(0));

function sentenceColumns() {
  const runs = chosenRuns();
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
    { id: "line", name: "Line", kind: "number", searched: true, value: (s) => s.line, open: (s) => () => visit(s) },
    { id: "source", name: "Source", kind: "text", searched: true, value: (s) => s.source },
    ...runs.flatMap((run, n) => [
      { id: `output${n}`, name: run, kind: "text", searched: true, value: (s) => output(s, run)[0] },
      { id: `passed${n}`, name: "Passed, %", kind: "number", value: (s) => share(s, run), show: percent },
    ]),
    ...(runs.length > 1 ? [{ id: "difference", name: "Difference", kind: "number", value: gap, show: percent }] : []),
  ];
}

// Previous and next, in the order of the list as it is searched and sorted.
function drawSteps(sentences) {
  const place = sentences.indexOf(sentenceShown());
  const step = (name, text, sentence) => {
    const onclick = () => update({ line: sentence.id, run: "", piece: "", source: "" });
    return el("button", { name, onclick, disabled: sentence ? null : "" }, text);
  };
  redraw(
    document.getElementById("steps"),
    step("previous", "← Previous", sentences[place - 1]),
    step("next", "Next →", sentences[place + 1]),
    el("span", { class: "hint" }, place < 0 ? "Not in the list" : `${place + 1} of ${sentences.length} in the list`),
  );
}

function exampleOf({ run, example }) {
  const isIt = (sentence) => sentence.line === example[0] && Object.hasOwn(sentence.outputs, run);
  return example && (() => visit(data.sentences.find(isIt), run, example[1]));
}

if (document.getElementById("sentences")) {
  const { found, keys } = list("sentences", {
    rows: () => data.sentences,
    columns: sentenceColumns,
    sort: () => ["line", "passed0", "-difference"][chosenRuns().length],
    keys: ["first", "second"],
    controls: runChoices,
  });
  watch(["line", ...keys], () => drawSteps(found()));
}

if (data.words) {
  const runs = [...new Set(data.words.map((entry) => entry.run))];
  list("words", {
    rows: () => data.words.filter((entry) => !runs.includes(state["words.run"]) || entry.run === state["words.run"]),
    columns: () => [
      { id: "word", name: "Word", searched: true, value: (entry) => entry.word, open: exampleOf },
      { id: "run", name: "Run", value: (entry) => entry.run },
      { id: "class", name: "Class", value: (entry) => entry.class },
      { id: "count", name: "Count", kind: "number", value: (entry) => entry.count },
      { id: "failed", name: "Failed", kind: "number", value: (entry) => entry.failed },
      { id: "passed", name: "Passed, %", kind: "number", value: (entry) => 1 - entry.failed / entry.count, show: percent },
    ],
    sort: () => "-failed",
    keys: ["words.run"],
    controls: () => choice("words.run", "Run", [["", "every"], ...runs.map((run) => [run, run])]),
  });
}
