"""A chunk as a row of the store: numbers and JSON only. docs/sweep-store.md gives the format."""

import json
import math
from typing import Any

import numpy as np

from fastsolve.montecarlo.chunks import Chunk
from fastsolve.montecarlo.runs import Fault, Run, Warned
from fastsolve.montecarlo.summary import Summary


def encode_chunk(chunk: Chunk) -> tuple[Any, ...]:
    """The columns first, length, summaries, failures, samples and warnings."""
    run = chunk.run
    summaries = {
        name: [np.asarray(field).tolist() for field in summary]
        for name, summary in chunk.summaries.items()
    }
    ranges: dict[tuple[str, str], list[list[int]]] = {}
    for fault in run.faults:
        ranges.setdefault((fault.error, fault.traceback), []).append([fault.first, fault.length])
    failures = [[error, traceback, trials] for (error, traceback), trials in ranges.items()]
    samples = None
    if chunk.has_samples:
        samples = b"".join(np.asarray(run.samples[name], "<f8").tobytes() for name in summaries)
    warnings = {
        kind: [message, counts.tolist()] for kind, (message, counts) in run.warnings.items()
    }
    return (
        run.first,
        run.length,
        json.dumps(summaries),
        json.dumps(failures),
        samples,
        json.dumps(warnings),
    )


def decode_faults(failures: str) -> list[Fault]:
    return sorted(
        Fault(first, length, error, traceback)
        for error, traceback, ranges in json.loads(failures)
        for first, length in ranges
    )


def decode_chunk(
    first: int, length: int, summaries: str, failures: str, samples: bytes | None, warnings: str
) -> Chunk:
    by_metric = {
        name: Summary(*(np.array(field)[()] for field in fields))
        for name, fields in json.loads(summaries).items()
    }
    values, offset = {}, 0
    if samples is not None:
        for name, summary in by_metric.items():
            shape = (length, *np.shape(summary.mean))
            values[name] = np.frombuffer(samples, "<f8", math.prod(shape), offset).reshape(shape)
            offset += values[name].nbytes
    warned = {
        kind: Warned(message, np.array(counts, np.int64))
        for kind, (message, counts) in json.loads(warnings).items()
    }
    return Chunk(Run(first, length, values, decode_faults(failures), warned), by_metric)
