"""A user's program, which knows nothing of kiln. It triples each argument, and counts what it had to compile."""

import json
import sys

import numba


@numba.njit(cache=True)
def triple(value):
    return 3 * value


results = [triple(json.loads(argument)) for argument in sys.argv[1:]]
print(json.dumps({"results": results, "compiled": triple.stats.cache_misses.total()}))
