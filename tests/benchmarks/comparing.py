"""How often `compare` cries wolf on real recordings, and whether it finds a planted slowdown."""

import os
from collections import Counter

import asc_notebook as an
from tests.benchmarks.measuring import Measure

ROUNDS, PLANTED_ROUNDS, STEPS, SKIPPED = 20, 5, 20, 3
LAYERS, SLOWDOWN, PLANTED = 48, 0.2, "aten::cumsum"


def measures():
    import torch

    torch.set_num_threads(1)
    layers = [
        layer for _ in range(LAYERS) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())
    ]
    model, batch, row = torch.nn.Sequential(*layers), torch.randn(96, 256), torch.randn(2**14)

    def record(planted_calls=0):
        with an.profile(device="cpu", skip=SKIPPED, steps=STEPS) as run, torch.no_grad():
            for _ in range(SKIPPED + STEPS):
                model(batch)
                for _ in range(planted_calls):
                    row.cumsum(0)
                an.step()
        return run.profile

    # The first recording in a process is slow.
    record()
    print(f"  load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores; this needs a free one")
    verdicts = Counter(an.compare(record(), record()).verdict for _ in range(ROUNDS))
    print(f"  with itself: {dict(verdicts)}")
    alarms = verdicts["slower"] + verdicts["faster"]
    yield Measure(f"slower or faster, of {ROUNDS} comparisons with itself", alarms, 1, "")

    missed, calls = 0, 100
    for _ in range(PLANTED_ROUNDS):
        # Each guess improves on the last, and the right number drifts with the machine.
        for _ in range(2):
            calls = round(calls * SLOWDOWN / planted_size(record(calls)))
        baseline, current = record(), record(calls)
        result = an.compare(baseline, current)
        leader = result.table["name"][0]
        missed += (result.verdict, leader) != ("slower", PLANTED)
        size = planted_size(current)
        print(f"  planted {size:.1%}: {result.verdict}, {result.change:+.1%}, led by {leader}")
    yield Measure(f"planted {SLOWDOWN:.0%} slowdowns missed, of {PLANTED_ROUNDS}", missed, 0, "")


def planted_size(profile):
    """The end of the median step, from its first planted call, against the part before it.

    Both are of one recording, so the machine's speed cancels out.
    """
    steps = profile.steps.set_index("step")
    first_ns = profile.ops[profile.ops.name == PLANTED].groupby("step").start_ns.min()
    return (steps.duration_ns / (first_ns - steps.start_ns)).median() - 1
