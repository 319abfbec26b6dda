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
    { id: "line", name: "Line", kind: "number", searched: true, value: (s) => s.line, open: (s) => () => visit(placeOf(s)) },
    { id: "source", name: "Source", kind: "text", searched: true, value: (s) => s.source },
    ...runs.flatMap((run, n) => [
      { id: `output${n}`, name: run, kind: "text", searched: true, value: (s) => output(s, run)[0] },
      ...(data.maps ? [{ id: `passed${n}`, name: "Passed, %", kind: "number", value: (s) => share(s, run), show: percent }] : []),
    ]),
    ...(runs.length > 1 && data.maps ? [{ id: "difference", name: "Difference", kind: "number", highIsWorse: true, value: gap, show: percent }] : []),
  ];
}

// Previous and next, in the order of a list as it is searched and sorted. `place` gives a row's state.
function drawSteps(rows, current, place = placeOf, noun = "in the list") {
  const index = rows.indexOf(current);
  // A `disabled` button would lose the keyboard's focus at the end of the list.
  const step = (name, text, row) => el("button", { name, "aria-disabled": !row, onclick: () => row && update(place(row)) }, text);
  redraw(
    document.getElementById("steps"),
    step("previous", "← Previous", rows[index - 1]),
    step("next", "Next →", rows[index + 1]),
    el("span", { class: "hint" }, index < 0 ? "Not in the list" : `${index + 1} of ${rows.length} ${noun}`, ". Keys: P and N"),
  );
}

function exampleOf(entry) {
  const { run, example: [line, piece] } = entry;
  const sentence = data.sentences.find((other) => other.line === line && Object.hasOwn(other.outputs, run));
  return { ...placeOf(sentence, run, piece), word: data.words.indexOf(entry) };
}

function wordList() {
  const runs = [...new Set(data.words.map((entry) => entry.run))];
  const counted = { kind: "number", highIsWorse: true };
  return list("words", {
    rows: () => data.words.filter((entry) => !runs.includes(state["words.run"]) || entry.run === state["words.run"]),
    columns: () => [
      { id: "word", name: "Word", searched: true, value: (entry) => entry.word, open: (entry) => entry.example && (() => visit(exampleOf(entry))) },
      { id: "run", name: "Run", value: (entry) => entry.run },
      { id: "class", name: "Class", value: (entry) => entry.class },
      { id: "count", name: "Count", ...counted, value: (entry) => entry.count },
      { id: "failed", name: "Failed", ...counted, value: (entry) => entry.failed },
      { id: "passed", name: "Passed, %", kind: "number", value: (entry) => 1 - entry.failed / entry.count, show: percent },
    ],
    sort: () => "-failed",
    keys: ["words.run"],
    controls: () => choice("words.run", "Run", [["", "every"], ...runs.map((run) => [run, run])]),
  });
}

if (document.getElementById("sentences")) {
  const words = data.words && wordList();
  const sentences = list("sentences", {
    rows: () => data.sentences,
    columns: sentenceColumns,
    sort: () => ["line", "passed0", "-difference"][data.maps ? chosenRuns().length : 0],
    keys: ["first", "second"],
    controls: runChoices,
  });
  // The steps follow the list from which the explorer was opened.
  watch(["line", "word", ...sentences.keys, ...(words?.keys ?? [])], () => {
    const entry = state.word !== "" && data.words?.[+state.word];
    if (entry) drawSteps(words.found().filter(({ example }) => example), entry, exampleOf, "in the list of words");
    else drawSteps(sentences.found(), sentenceShown());
  });
}
