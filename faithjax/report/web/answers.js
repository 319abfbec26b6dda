// One model's answer about a focus or a context: each span, and all that it read, shaded by score.

function scoredText({ name, runs }) {
  const run = ([text, score, strength, isCue]) => {
    if (score == null) return text;
    const look = { class: isCue ? "scored cue" : "scored", title: `${text}: ${+score.toPrecision(3)}` };
    const style = `background:${color(score < 0 ? "orange" : "blue", 0.6 * strength)}`;
    return el("span", { ...look, style }, text, isCue && ` ${CUE}`);
  };
  const text = el("dd", { dir: "auto" }, runs.map(run));
  // A long text scrolls in its box, which the keyboard must be able to reach.
  return [el("dt", {}, name), runs.length > 300 ? fill(text, { class: "scroll long", tabindex: 0 }) : text];
}

function reading({ method, unit, signed, largest, parts, strongest }) {
  const listed = strongest.map(([text, score]) => [el("b", {}, isolated(text)), ` ${number(score, largest)}`]);
  return el(
    "div",
    { class: "reading", "data-method": method },
    el("p", { class: "key" }, el("b", {}, method), `: ${unit}. `, el("span", { class: "range" },
      signed ? number(-largest) : "0", " ", el("span", { class: signed ? "ramp signed" : "ramp" }), " ", number(largest),
      Math.abs(strongest[0]?.[1]) > largest && " or more")),
    el("dl", {}, parts.map(scoredText), listed.length > 0 && [el("dt", {}, "Strongest"), el("dd", {}, joined(listed, ", "))]),
  );
}

function drawAnswers(sentence, run, view) {
  const title = data.total > 1 ? `${run}, line ${sentence.line}` : run;
  const answer = ({ target: [before, span, after], findings, readings }) =>
    el(
      "div",
      { class: "answer" },
      el("p", { class: "sentence", dir: "auto" }, before, el("mark", {}, span), after),
      el("div", { class: "finding" }, findings.map((text) => el("p", {}, text))),
      readings.map(reading),
    );
  const node = el(
    "section",
    { class: "panel", "data-run": run },
    el("header", {}, el("h3", { title }, isolated(title))),
    view.note ? el("p", { class: "note" }, view.note) : null,
    view.answers.length
      ? view.answers.map(answer)
      : [view.texts.map((text) => el("p", { class: "sentence", dir: "auto" }, text)), el("p", { class: "finding" }, NO_SPANS)],
  );
  return { run, view, node, pin() {}, move() {} };
}
