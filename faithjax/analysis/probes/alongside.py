"""Runs probes in two threads, so that their compile times overlap.

On a single sentence, as in `explain`, nearly all time goes to XLA's compiler, which uses few cores.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from faithjax.analysis.examine import Probe, merge
from faithjax.analysis.example import Example
from faithjax.runtime import devices
from faithjax.runtime.precision import keeping_precision
from faithjax.storage.schema import Findings


@dataclasses.dataclass
class Alongside(Probe[tuple[Probe, Any]]):
    """Runs `last` in a background thread while `first` runs in this one.

    The record is the same as if `last` ran after it. For that, `last` must not read its
    results, nor run the same jitted function, whose cache of batch shapes is not thread-safe.
    """

    first: Probe
    last: Probe

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, tuple[Probe, Any]]]:
        def results(*probes: Probe) -> Iterable[tuple[Example, tuple[Probe, Any]]]:
            return ((e, (probe, found)) for probe in probes for e, found in probe.run(examples))

        if devices.mesh().size > 1:  # All devices must start their programs in one order.
            yield from results(self.first, self.last)
            return
        with ThreadPoolExecutor(1) as pool:
            later = pool.submit(list, keeping_precision(results(self.last)))
            yield from results(self.first)
            yield from later.result()

    def prepare(self) -> None:
        self.last.prepare()
        self.first.prepare()

    def write(self, found: tuple[Probe, Any], example: Example) -> Findings:
        return found[0].write(found[1], example)

    def blank(self) -> Findings:
        findings: Findings = {}
        for probe in (self.first, self.last):
            merge(findings, probe.blank())
        return findings
