"""An evaluator's own Prometheus metrics, counted from its boot."""

from prometheus_client import Counter, Gauge

STAGES = Counter("shadow_evaluator_samples", "Samples that passed a stage.", ["stage"])
DROPPED = Counter("shadow_evaluator_dropped", "Samples that gave no pair, by reason.", ["reason"])
IN_FLIGHT = Gauge("shadow_evaluator_in_flight", "Samples being replayed, judged or stored.")
CALLS = Counter("shadow_evaluator_calls", "Calls to judges and candidates.", ["role", "name", "result"])

for _stage in ("replayed", "judged", "stored"):
    STAGES.labels(_stage)
