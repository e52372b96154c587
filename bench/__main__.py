"""Runs the benchmarks, and prints each ratio beside its goal."""

from . import fleet, generated_code, hits, misses, triton_kernels, units
from .command_line import Groups, main

GROUPS: Groups = {
    "hit": hits.whole_process,
    "rate": hits.per_second,
    "large": hits.large,
    "miss": misses.small,
    "edits": units.edits,
    "cold": units.cold,
    "weights": units.weights,
    "scaling": units.scaling,
    "linked": units.run_time,
    "batch": misses.batch,
    "mixed": misses.mixed_batch,
    "fleet": fleet.miss,
    "busy": hits.while_busy,
    "triton": triton_kernels.hit,
    "iree": generated_code.dispatches,
    "matmul": generated_code.matmul,
    "many": hits.among_many,
}

main("python -m bench", __doc__, GROUPS, has_corpus=True)
