"""`--math fast`, held to the bounds that docs/programs.md states. What is right is worked out in 64 bits."""

import os

import jax
import jax.numpy as jnp
import kiln
import numpy as np
import pytest
from jax import lax

SEEDS = range(int(os.environ.get("KILN_TEST_SEEDS", 10)))
SIZES = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 49, 64, 70, 150]

FUNCTIONS = {
    "exp": (np.exp, 2),
    "log": (np.log, 2),
    "expm1": (np.expm1, 3),
    "log1p": (np.log1p, 3),
    "tanh": (np.tanh, 7),
    "erf": (lax.erf, 8),
    "erfc": (lax.erfc, 9),
}


@pytest.mark.parametrize("target", ["cpu", "cpu:native"])
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_function_is_within_its_bound(name, target):
    ty, (reference, bound) = "tensor<?xf32>", FUNCTIONS[name]
    module = f"func.func @main(%x: {ty}) -> {ty} {{\n%y = math.{name} %x : {ty}\nreturn %y : {ty}\n}}"
    main = kiln.load(module, target, options=kiln.Options(math="fast")).main
    edges = np.array([0, 1, np.inf, np.nan, 1e-45, 3.4028235e38, 88.72283, 88.72284], "f4")
    # With KILN_TEST_EVERY_FLOAT, just that.
    step = 1 if "KILN_TEST_EVERY_FLOAT" in os.environ else 1021
    for start in range(0, 2**32, 2**24 * step):
        x = np.r_[edges, -edges, np.arange(start, min(start + 2**24 * step, 2**32), step).astype("u4").view("f4")]
        with jax.enable_x64():
            result, exact = main(x), np.asarray(reference(x.astype("f8")))
        rounded = exact.astype("f4")
        is_plain = np.isfinite(rounded) & (exact != 0)
        np.testing.assert_array_equal(result[~is_plain], rounded[~is_plain])
        assert (np.signbit(result) == np.signbit(rounded))[~np.isnan(rounded)].all()
        ulp = np.spacing(np.minimum(np.abs(rounded), np.float32(3e38)))
        assert (np.abs(result - exact) / ulp)[is_plain].max(initial=0) <= bound


def product(random):
    spec = random.choice(
        ["ik,kj->ij", "ik,jk->ij", "ki,kj->ji", "bik,bkj->ibj", "bik,kj->bij", "ikb,kjb->ij", "k,kj->j"]
    )
    sizes = dict(zip("ijkb", [*random.choice(SIZES, 3), random.integers(1, 4)], strict=True))
    shapes = [[sizes[axis] for axis in axes] for axes in spec.split("->")[0].split(",")]
    return (lambda a, b: jnp.einsum(str(spec), a, b)), shapes, sizes["k"] * 3


def convolutions(random):
    """Two, so that the layout of the first is the second's to read."""
    groups, size, stride, dilation = random.choice([1, 1, 2, 12]), *random.integers(1, [4, 3, 3])
    channels, features = groups * random.integers(1, 4), groups * random.choice([1, 2, 9, 17])
    is_last = random.random() < 0.4
    axes, padding = ("NHWC", "OIHW", "NHWC") if is_last else ("NCHW", "OIHW", "NCHW"), random.choice(["SAME", "VALID"])
    image = list(random.integers(11, 22, 2))

    def function(x, k):
        how = {"rhs_dilation": (1, dilation), "feature_group_count": groups, "dimension_numbers": axes}
        y = lax.conv_general_dilated(x, k, (stride, stride), padding, **how)
        y = lax.reduce_window(y, 0.0, lax.add, (1, 2, 2, 1) if is_last else (1, 1, 2, 2), (1,) * 4, "SAME")
        return lax.conv_general_dilated(y, k[:, :1], (1, 1), "SAME", **how | {"feature_group_count": features})

    shapes = [[2, *image, channels] if is_last else [2, channels, *image], [features, channels // groups, size, size]]
    return function, shapes, (channels + 1) * size * size + 4


def reduction(random):
    shape, axes = list(random.choice(SIZES, 3)), tuple(random.permutation(3)[: random.integers(1, 4)])
    step = random.choice([1, 1, 2, 3, 5, -1])
    return (lambda a, b: (a * b[..., :1] + a)[..., ::step].sum(axes)), [shape, shape], np.prod(np.take(shape, axes))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [product, convolutions, reduction])
def test_a_sum_is_within_its_bound(make, seed):
    random = np.random.default_rng(seed)
    function, shapes, terms = make(random)
    a, b = (random.standard_normal(shape).astype("f4") for shape in shapes)
    with jax.enable_x64():
        exact, size = (np.asarray(function(*(f(it).astype("f8") for it in (a, b)))) for f in (np.positive, np.abs))
    target = ["cpu:native", "cpu"][seed % 2]
    forms = [(function, [a, b], [a, b]), (lambda a: function(a, b), [a], [a]), (lambda b: function(a, b), [b], [b])]
    if make is not convolutions:
        names = {size: f"n{size}" for shape in shapes for size in shape}
        symbols = dict(zip(names, jax.export.symbolic_shape(", ".join(names.values())), strict=True))
        forms.append(
            (function, [jax.ShapeDtypeStruct([symbols[size] for size in shape], "f4") for shape in shapes], [a, b])
        )
    for own, specs, arguments in forms:
        module = jax.export.export(jax.jit(own))(*specs)
        one, two = (kiln.load(module, target, threads=threads).main(*arguments) for threads in (1, 2))
        assert one.tobytes() == two.tobytes()
        assert (np.abs(one - exact) <= (terms + 4) * 2.0**-24 * size).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_products_of_bytes_are_exact(seed):
    random = np.random.default_rng(seed)
    (rows, depth, columns), dtype = random.choice(SIZES, 3), random.choice(["i1", "u1"])
    a, b = (
        random.integers(0, 256, shape).astype(dtype)
        for shape in ((rows, depth + depth % 2), (depth + depth % 2, columns))
    )
    for function in (lambda a, b: (a, b), lambda a, _, b=b: (a, b), lambda _, b, a=a: (a, b)):
        module = jax.export.export(
            jax.jit(lambda *both, f=function: jnp.matmul(*f(*both), preferred_element_type="i4"))
        )
        np.testing.assert_array_equal(kiln.load(module(a, b)).main(a, b), a.astype("i4") @ b.astype("i4"))


@pytest.mark.parametrize(
    "target", ["cpu:x86-64-v4", "cpu:neoverse-v2,triple=aarch64-linux-gnu", "cpu,triple=riscv64-linux-gnu"]
)
def test_other_processors_get_tiles_too(target):
    x, k = np.ones((1, 20, 9, 9), "f4"), np.random.default_rng(0).random((70, 20, 3, 3), "f4")
    module = jax.export.export(jax.jit(lambda x: jnp.tanh(lax.conv(x, k, (1, 1), "SAME"))))(x).mlir_module()
    assert any(
        kernel.name.startswith("contract") for kernel in kiln.compile(module, target, emit="program").manifest.kernels
    )
