"""The `torch` dialect and what torch-mlir makes of it, held to PyTorch's own results."""

import kiln
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_mlir import fx

torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def indexed(x, i):
    gathered = x[i], x.gather(1, i[None] % 4), functional.embedding(i, x)
    return *gathered, x.index_put((i,), x[:5], accumulate=True), x.scatter_add(0, i[:, None], x[:5, :1])


def ordered(x):
    holes = torch.where(x > 1, torch.nan, x.round())
    return x.cumsum(1), *x.topk(3), holes.sort()[0], holes.sort(0, True)[0], *x.sort(), *x.max(1)


def places(x):
    holes = torch.where(x > 3, torch.nan, x)[:, :999]
    return x.argmax(1), x.argmin(), x.int().argmax(1), *holes.max(1), holes.argmin(0)


def image():
    block = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU6(), nn.Conv2d(8, 8, 3, groups=8), nn.MaxPool2d(3, 2, 1)
    more = nn.ConvTranspose2d(8, 4, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear"), nn.AvgPool2d(2)
    return nn.Sequential(*block, *more, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 20))


ENCODER = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, activation="gelu").eval()

CASES = {
    "encoder": (ENCODER, torch.randn(2, 9, 16)),
    "image": (image(), torch.randn(2, 3, 17, 20)),
    "recurrent": (nn.LSTMCell(8, 16), torch.randn(3, 8)),
    "indexed": (Function(indexed), torch.randn(6, 4), torch.tensor([5, 0, 2, 2, 0])),
    "ordered": (Function(ordered), torch.randn(4, 50)),
    "top-k": (Function(lambda x: (*x.topk(4), *x.T.topk(3, 0, largest=False))), torch.randn(3, 999)),
    "depthwise-last": (
        nn.Sequential(nn.Conv2d(16, 24, 1), nn.Conv2d(24, 24, 5, 1, 2, groups=24)),
        torch.randn(1, 16, 9, 9),
    ),
    "from-the-end": (Function(lambda x, i: x.index_put((i,), x[:2] * 2)), torch.randn(6, 4), torch.tensor([-1, 1])),
    "sorted-bytes": (Function(lambda u: (*u.sort(), *u.topk(2))), torch.tensor([200, 3, 130, 7], dtype=torch.uint8)),
    "places": (Function(places), torch.randn(3, 70_000).round(decimals=1) + torch.arange(70_000) // 66_000),
    "bytes": (
        Function(lambda u, b: (u + u, u.float(), ~b, u > 100)),
        torch.arange(250).to(torch.uint8),
        torch.randn(9) > 0,
    ),
    "moved": (
        Function(
            lambda x: (functional.pad(x, (2, 1), "reflect"), torch.cat([x, x.flip(1)], 2), x.triu(), x[:, ::2].mT)
        ),
        torch.randn(2, 5, 6),
    ),
}


def results(model, *arguments):
    with torch.no_grad():
        given = model.eval()(*arguments)
    return [tensor.numpy() for tensor in (given if isinstance(given, tuple) else [given])]


@pytest.mark.parametrize("name", CASES)
def test_a_module_gives_pytorchs_results(check, name):
    model, *arguments = CASES[name]
    module = str(fx.export_and_import(model.eval(), *arguments))
    check(module, [tensor.numpy() for tensor in arguments], results(model, *arguments))


@pytest.mark.parametrize("form", ["torch", "linalg-on-tensors", "tosa", "stablehlo"])
def test_each_form_of_an_encoder(check, form):
    x = torch.randn(2, 9, 16)
    module = fx.export_and_import(ENCODER, x, output_type=form)
    check(str(module), [x.numpy()], results(ENCODER, x), simulated=form == "torch")


def test_an_exported_program_with_a_dynamic_batch():
    model = image().eval()
    program = kiln.load(
        torch.export.export(model, (torch.randn(2, 3, 17, 20),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    )
    for batch in (1, 5):
        x = torch.randn(batch, 3, 17, 20)
        np.testing.assert_allclose(program.main(x), results(model, x)[0], 1e-4, 1e-5)


@pytest.mark.parametrize("target", ["cpu", "spirv"])
@pytest.mark.parametrize("index", [6, 2**40, -7])
def test_an_index_out_of_range_is_an_error(target, index):
    x, i = CASES["indexed"][1:]
    program = kiln.load(torch.export.export(Function(lambda x, i: functional.embedding(i, x)), (x, i)), target)
    with pytest.raises(kiln.Error, match="index"):
        program.main(x, torch.tensor([0, 1, index, 3, 4]))
    assert (program.main(x, i) == x[i].numpy()).all()


def test_the_fused_ops_of_inference():
    attention = nn.MultiheadAttention(16, 2, batch_first=True).eval()
    first = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=True).eval()

    def function(x, padding, causal):
        masked = attention(x, x, x, key_padding_mask=padding), attention(x, x, x, attn_mask=causal, need_weights=False)
        return *masked, first(x, causal, padding)

    arguments = torch.randn(2, 5, 16), torch.arange(5) > torch.tensor([[2], [4]]), torch.ones(5, 5).triu(1).bool()
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(function, backend="kiln")(*arguments), function(*arguments))


def test_torch_compile():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.calls = ENCODER, nn.Buffer(torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            return self.encoder(x).bfloat16(), x.shape[1] + 1

    model = Counting().eval()
    compiled, compiles = torch.compile(model, backend="kiln"), kiln.stats().compiles
    for length in (9, 4, 7):
        x = torch.randn(2, length, 16)
        with torch.no_grad():
            torch.testing.assert_close(compiled(x), (ENCODER(x).bfloat16(), length + 1))
    assert model.calls == 3
    assert kiln.stats().compiles > compiles
    x = torch.randn(3, 16)
    torch.testing.assert_close(torch.compile(ENCODER.linear1, backend="kiln")(x), ENCODER.linear1(x))


def test_an_exported_program_takes_its_arguments_as_pytorch_does():
    class Model(nn.Module):
        def forward(self, both, times, nothing, *, plus):
            return (both["a"] - both["b"]) * times + plus

    a, b, c = torch.randn(3, 4)
    main = kiln.load(torch.export.export(Model(), ({"a": a, "b": b}, 3, None), {"plus": c})).main
    np.testing.assert_allclose(main({"b": b, "a": a}, 3, None, plus=c), (a - b) * 3 + c, 1e-6)
    negated = torch.complex(c, c).conj().imag
    np.testing.assert_allclose(main({"b": b, "a": a}, 3, None, plus=negated), (a - b) * 3 - c, 1e-6)
    for arguments, named, words in [
        (({"a": a, "b": b}, 4, None), {"plus": c}, "fixed `times` as 3"),
        (({"a": a}, 3, None), {"plus": c}, "arranged as in the export"),
        (({"a": a, "b": b}, 3, None), {"plus": c, "more": c}, "arranged as in the export"),
        (({"a": a.bfloat16(), "b": b}, 3, None), {"plus": c}, "needs f32, and got bfloat16"),
    ]:
        with pytest.raises(kiln.ArgumentError, match=words):
            main(*arguments, **named)


def test_an_exported_program_that_changes_a_buffer_is_refused():
    with pytest.raises(kiln.CompileError, match="changes `running_mean`"):
        kiln.load(torch.export.export(nn.BatchNorm1d(4), (torch.randn(3, 4),)))


def test_torch_compile_keeps_strides_across_a_break_in_the_graph():
    def function(x):
        y, wide = x.T * 2, (x[0] + 1).expand(4, 3)
        torch._dynamo.graph_break()
        return y, y.T.view(-1) + 1, wide * 2

    x = torch.randn(2, 3)
    torch.testing.assert_close(
        torch.compile(function, backend="kiln", mode="max-autotune")(x), function(x), check_stride=True
    )


def test_a_call_keeps_subnormals_that_its_caller_flushes():
    x = np.full(1 << 20, 1e-39, "f4")
    main, expected = kiln.load(torch.export.export(Function(lambda x: x + x), (torch.tensor(x),))).main, x + x
    assert torch.set_flush_denormal(True)
    try:
        result, callers = main(x), x + x
    finally:
        torch.set_flush_denormal(False)
    assert (result == expected).all()
    assert not callers.any()
