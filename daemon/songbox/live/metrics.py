"""The Prometheus metrics. They are read off the boxes at each scrape, and cost nothing in between."""

import math
from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from songbox.capture.source import Source
from songbox.live.box import LiveBox
from songbox.outputs.store import Store
from songbox.song import SAMPLE_RATE

LATENCY_BUCKETS_S = (0.02, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.15, 0.25, 0.5, 1.0, 2.5)
QUIETEST = 1e-7  # -140 dBFS stands for digital silence

HELP = {
    "provider_info": "Where the network really runs.",
    "store_backlog": "Records waiting to be written to the database.",
    "store_dropped_total": "Records never stored because the backlog was full.",
    "model_info": "The hash of the box's model.",
    "listening": "1 while the box's audio is arriving.",
    "level_dbfs": "RMS level over the last quarter second.",
    "peak_dbfs": "Peak level over the last quarter second.",
    "clipped_samples_total": "Samples at full scale.",
    "overflows_total": "Gaps in the audio, from the card or from overload.",
    "lost_seconds_total": "Audio not heard, counted when hearing resumes.",
    "lag_seconds": "Age of the oldest sample at the latest read.",
    "syllables_total": "Syllables published, in bouts or not.",
    "bouts_total": "Bouts published.",
    "grammar_syllables": "Syllables in bouts in the last 60 minutes.",
    "grammar_transitions": "Transitions in bouts in the last 60 minutes.",
    "syllable_entropy": "Bits of entropy of the labels in the last 60 minutes.",
    "transition_entropy": "Bits of entropy of a label given the one before, in the last 60 minutes.",
}

Reading = tuple[str, dict[str, str], float]


class Metrics(Collector):
    def __init__(
        self, boxes: Sequence[LiveBox], sources: Sequence[Source], store: Store, provider: str
    ) -> None:
        self._boxes, self._sources, self._store, self._provider = boxes, sources, store, provider
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(namespace="songbox", registry=self.registry)
        self.latency = Histogram(
            "songbox_latency_seconds",
            "From the end of a syllable to its publication.",
            buckets=LATENCY_BUCKETS_S,
            registry=self.registry,
        )

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(
                f"songbox_{name.removesuffix('_total')}",
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in HELP.items()
        }
        for name, labels, value in self._readings():
            families[name].add_sample(f"songbox_{name}", labels, value)
        return list(families.values())

    def _readings(self) -> Iterator[Reading]:
        yield "provider_info", {"provider": self._provider}, 1
        yield "store_backlog", {}, len(self._store.backlog)
        yield "store_dropped_total", {}, self._store.dropped
        for source in self._sources:
            for row, index in enumerate(source.boxes):
                box = self._boxes[index]
                for name, labels, value in (*_sound(box, source, row), *_song(box)):
                    yield name, {"box": box.config.name, "bird": box.config.bird, **labels}, value


def _sound(box: LiveBox, source: Source, row: int) -> Iterator[Reading]:
    yield "listening", {}, box.state == "listening"
    yield "clipped_samples_total", {}, source.ring.clipped[row]
    yield "overflows_total", {}, box.gap_count
    yield "lost_seconds_total", {}, box.lost_samples / SAMPLE_RATE
    if box.state == "listening":
        yield "lag_seconds", {}, source.lag_s
        yield "level_dbfs", {}, 20 * math.log10(max(source.ring.rms[row], QUIETEST))
        yield "peak_dbfs", {}, 20 * math.log10(max(source.ring.peak[row], QUIETEST))


def _song(box: LiveBox) -> Iterator[Reading]:
    yield "model_info", {"model": box.model_hash}, 1
    yield "bouts_total", {}, box.bout_count
    for label, count in box.syllable_counts.items():
        yield "syllables_total", {"label": label}, count
    if grammar := box.recent_grammar:
        for label, count in grammar.syllables.items():
            yield "grammar_syllables", {"label": label}, count
        for label, following in grammar.transitions.items():
            for next_label, count in following.items():
                yield "grammar_transitions", {"label": label, "next": next_label}, count
        for name in ("syllable_entropy", "transition_entropy"):
            if (bits := getattr(grammar, f"{name}_bits")) is not None:
                yield name, {}, bits
