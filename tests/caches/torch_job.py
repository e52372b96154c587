"""A user's program, which knows nothing of kiln. It prints what Inductor's own counters say of one compile.

With `pause` it says when it is about to compile, and waits for a line.
"""

import json
import sys

import torch
import torch._inductor.compile_fx
from torch._dynamo.utils import counters


def product(left, right):
    # A product is a call into ATen. Anything else is C++, which every process with an empty folder compiles for itself.
    return left @ right @ left


left, right = torch.arange(16.0).reshape(4, 4), torch.eye(4) + 1
compiled = torch.compile(product)
if "pause" in sys.argv:
    print("ready", flush=True)
    sys.stdin.readline()
torch.testing.assert_close(compiled(left, right), product(left, right))
counts = {**counters["inductor"], **counters["aot_autograd"]}
print(json.dumps({name: count for name, count in counts.items() if "_cache_" in name}))
