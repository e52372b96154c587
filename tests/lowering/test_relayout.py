"""Gathers, scatters, packs and unpacks as the dispatches of a program, against NumPy. The oracle has them elsewhere."""

import subprocess

import numpy as np
import pytest

SOURCE = """
!whole = tensor<?x?x3xi32>
!places = tensor<?x2xi64>
!slices = tensor<?x1x?x1xi32>
!packed = tensor<3x?x?x?x2xi32>
func.func @main(%whole: !whole, %places: !places, %tile: index) -> (!slices, !whole, !packed, !whole) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %padding = arith.constant -1 : i32
  %picked = tensor.gather %whole[%places] gather_dims([0, 2]) : (!whole, !places) -> !slices
  %doubled = arith.addi %picked, %picked : !slices
  %placed = tensor.scatter %doubled into %whole[%places] scatter_dims([0, 2]) unique
    : (!slices, !whole, !places) -> !whole
  %shape = shape.shape_of %whole : !whole -> tensor<3xindex>
  %rows = shape.get_extent %shape, %c0 : tensor<3xindex>, index -> index
  %columns = shape.get_extent %shape, %c1 : tensor<3xindex>, index -> index
  %down = arith.ceildivui %rows, %c2 : index
  %across = arith.ceildivui %columns, %tile : index
  %empty = tensor.empty(%down, %across, %tile) : !packed
  %packed = linalg.pack %whole padding_value(%padding : i32) outer_dims_perm = [2, 0, 1] inner_dims_pos = [1, 0]
    inner_tiles = [%tile, 2] into %empty : !whole -> !packed
  %again = linalg.unpack %packed outer_dims_perm = [2, 0, 1] inner_dims_pos = [1, 0] inner_tiles = [%tile, 2]
    into %placed : !packed -> !whole
  return %picked, %placed, %packed, %again : !slices, !whole, !packed, !whole
}
func.func @scatter(%slices: !slices, %whole: !whole, %places: !places) -> !whole {
  %placed = tensor.scatter %slices into %whole[%places] scatter_dims([0, 2]) unique
    : (!slices, !whole, !places) -> !whole
  return %placed : !whole
}
"""
WHOLE = np.arange(5 * 7 * 3, dtype=np.int32).reshape(5, 7, 3)


def call(kiln, target, entry, *arguments):
    source, flags = kiln.folder / "input.mlir", []
    source.write_text(SOURCE)
    program = kiln.compile(source, target, "program", "-O1").path
    for number, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            np.save(kiln.folder / f"given{number}.npy", argument)
            argument = kiln.folder / f"given{number}.npy"
        flags.append(f"--arg={argument}")
    command = kiln.command("run", program, "--entry", entry, "--save", kiln.folder, *flags)
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("target", ["cpu", "spirv"])
def test_program_gives_what_numpy_gives(kiln, target):
    rows, last = [4, 0, 4], [2, 1, 0]
    done = call(kiln, target, "main", WHOLE, np.array([rows, last]).T.copy(), 4)
    assert done.returncode == 0, done.stderr
    picked, placed, packed, again = (np.load(kiln.folder / f"result{number}.npy") for number in range(4))
    doubled = WHOLE.copy()
    doubled[rows, :, last] *= 2
    tiles = np.pad(WHOLE, [(0, 1), (0, 1), (0, 0)], constant_values=-1).reshape(3, 2, 2, 4, 3)
    np.testing.assert_array_equal(picked, WHOLE[rows, :, last].reshape(3, 1, 7, 1), strict=True)
    np.testing.assert_array_equal(placed, doubled, strict=True)
    np.testing.assert_array_equal(packed, tiles.transpose(4, 0, 2, 3, 1), strict=True)
    np.testing.assert_array_equal(again, WHOLE, strict=True)


@pytest.mark.parametrize("target", ["cpu", "spirv"])
@pytest.mark.parametrize("row", [-1, 5, 2**32])
def test_coordinate_out_of_range_fails_the_call(kiln, target, row):
    places, slices = np.array([[row, 0]]), np.zeros((1, 1, 7, 1), np.int32)
    for done in [call(kiln, target, "main", WHOLE, places, 4), call(kiln, target, "scatter", slices, WHOLE, places)]:
        assert done.returncode == 1
        assert "an index is out of range" in done.stderr


@pytest.mark.parametrize("target", ["nvvm:sm_80", "rocdl:gfx942"])
def test_nothing_is_left_to_the_host(kiln, target):
    source = kiln.folder / "input.mlir"
    source.write_text(SOURCE)
    command = kiln.command("compile", source, "-t", target, "--emit=program", "-O0", "-o", kiln.folder / "output")
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "runs on the host" in done.stderr) == (0, False), done.stderr
