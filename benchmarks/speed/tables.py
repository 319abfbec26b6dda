"""The tables of docs/performance.md."""

from faithjax.report.cells import MISSING, Table
from faithjax.storage.files import Json

_RACES = {
    "cross_entropy": ("Cross-entropy training, LSTM", "PyTorch"),
    "all": ("`all` training, LSTM", "PyTorch"),
    "guarded": ("`guarded` training, LSTM", "Our `all`"),
    "saliency": ("Word saliency, t5-small", "inseq"),
    "causal_saliency": ("Word saliency, SmolLM2", "inseq"),
    "greedy": ("Greedy translation, t5-small", "CTranslate2"),
    "beam": ("Beam of 4, t5-small", "CTranslate2"),
    "early_beam": ("Beam of 4 that stops early, t5-small", "CTranslate2"),
    "transformers_greedy": ("Greedy translation, t5-small", "transformers"),
    "transformers_beam": ("Beam of 4, t5-small", "transformers"),
    "stress": ("Three stress tests, LSTM", "Our greedy translation"),
}
_MEMORY = {
    "paper_step": "An `all` step of the paper's model, 64 sentences of 50 tokens",
    "long_smoothgrad": "SmoothGrad on t5-small, 200 pieces a side",
}
_WAITS = {
    "sentences": ("Saliency of twelve sentences, one call each", "inseq"),
    "process": ("Saliency of 96 pairs, the whole process", "inseq"),
    "demo": ("The demo", "The same less compiling"),
}


def tables(results: Json) -> list[Table]:
    kinds = race_table, waiting_table, calls_table, memory_table, scaling_table
    found = [table(results) for table in kinds]
    return [table for table in found if table.rows]


def race_table(results: Json) -> Table:
    rate, rows = max(results["machine"]["flops_per_second"].values()), []
    for name, labels in _RACES.items():
        if not (race := results["races"].get(name)):
            continue
        ours, peer = race["ours"], race["peer"]
        low, high = race["range"]
        rows.append(
            [
                *labels,
                f"{race['ratio']:.2f}" + f" [{low:.2f}, {high:.2f}]" * (low < high),
                f"{race['ratio'] * _running_share(ours) / _running_share(peer):.2f}",
                " / ".join(f"{ours['tokens'] / side['seconds']:,.0f}" for side in (ours, peer)),
                f"{ours['flops'] / ours['seconds'] / rate:.0%}" if ours["flops"] else MISSING,
                f"{ours['compile_seconds']:.0f}",
                f"{_gib(ours)} / {_gib(peer)}",
            ]
        )
    header = ["Job", "Peer", "Speed ratio", "With compiling", "Tokens/s", "Share of rate"]
    header += ["Compiling, s", "Peak GiB"]
    title = f"faithjax / peer, where a large matrix product reaches {rate / 1e9:.0f} GFLOP/s"
    return Table(title, header, rows, labels=2)


def waiting_table(results: Json) -> Table:
    rows = [
        [*labels, f"{wait['ours']:.1f} / {wait['peer']:.1f}", f"{wait['peer'] / wait['ours']:.2f}"]
        for name, labels in _WAITS.items()
        if (wait := results.get(name))
    ]
    explain = results.get("explain", {"ours": []})
    for n, seconds in enumerate(explain["ours"]):
        row = [
            ("The first default `explain`", "The same call again")[n],
            MISSING,
            f"{seconds:.1f}",
            MISSING,
        ]
        if before := explain.get("peer"):
            row[1:] = (
                "The earlier version",
                f"{row[2]} / {before[n]:.1f}",
                f"{before[n] / seconds:.2f}",
            )
        rows.append(row)
    header = ["Job", "Beside", "Seconds", "Speed ratio"]
    return Table("From an empty cache, with compiling", header, rows, labels=2)


def calls_table(results: Json) -> Table:
    def cells(found: Json) -> list[str]:
        keys = "first", "again", "command_on_one", "many", "command_on_many"
        seconds = [f"{found[key]:.2f}" if key in found else MISSING for key in keys]
        return [*seconds[:3], f"{found['count']:,}" if found["count"] else MISSING, *seconds[3:]]

    rows = [[name, *cells(found)] for name, found in results.get("calls", {}).items()]
    header = ["Call", "One, first", "One, again", "One, command", "Sentences", "All, first"]
    return Table("Seconds, with t5-small", [*header, "All, command"], rows)


def memory_table(results: Json) -> Table:
    rows = [[_MEMORY[name], _gib(run)] for name, run in results.get("memory", {}).items()]
    return Table("The largest jobs", ["Job", "Peak GiB"], rows)


def scaling_table(results: Json) -> Table:
    rows = [
        [
            f"`{name}`",
            f"{int(size):,}",
            f"{run['seconds']:.1f}",
            f"{run['compile_seconds']:.0f}",
            str(run["compilations"]),
            _gib(run),
        ]
        for name, runs in results.get("scaling", {}).items()
        for size, run in runs.items()
    ]
    header = ["Command", "Lines", "Seconds", "Compiling, thread-s", "Compilations", "Peak GiB"]
    return Table("Ten times the corpus, with the LSTM", header, rows)


def _running_share(side: Json) -> float:
    return side["seconds"] / (side["seconds"] + side["compile_seconds"])


def _gib(run: Json) -> str:
    return f"{run['peak_bytes'] / 2**30:.2f}"
