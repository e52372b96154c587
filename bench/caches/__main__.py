"""Runs the benchmarks of other tools' caches, and prints each ratio beside its goal."""

from ..command_line import Groups, main
from . import bazel_build, jax_first_call, rates, tenants, torch_first_call

GROUPS: Groups = {
    "redis": rates.over_redis,
    "http": rates.over_http,
    "bazel": bazel_build.rows,
    "torch": torch_first_call.without_cpp,
    "torch-cpp": torch_first_call.with_cpp,
    "jax": jax_first_call.rows,
    "tenants": tenants.among_tenants,
    "million": tenants.among_a_million,
}

main("python -m bench.caches", __doc__, GROUPS)
