"""The shapes and types of mma.sync, wgmma and TMA that Triton's products leave out."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from .launching import Launcher, TensorMap

_TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "s8": np.int8,
    "u8": np.uint8,
    "s32": np.int32,
}
_BYTE_MIXES = [
    *(("s32", *pair) for pair in itertools.product(("s8", "u8"), repeat=2)),
    *(("f32", *pair) for pair in itertools.product(("e4m3", "e5m2"), repeat=2)),
]


def _matrix(rows: int, columns: int, element: str) -> np.ndarray:
    """Negative numbers become large ones in u8, which tells it from s8."""
    values = np.random.default_rng([rows, columns, *element.encode()]).integers(
        -3, 4, (rows, columns)
    )
    return values.astype(_TYPES[element])


def _fragments(matrix: np.ndarray, run: int | None = None) -> np.ndarray:
    """A row for each thread. Four lanes share a row of the matrix, `run` elements at a time."""
    run = run or max(4 // matrix.itemsize, 1)
    bands = min(len(matrix) // 8, 2)
    split = matrix.reshape(-1, bands, 8, matrix.shape[1] // (4 * run), 4, run)
    return split.transpose(0, 2, 4, 3, 1, 5).reshape(32 * len(split), -1)


class _Registers:
    """Lays operands out in the buffer, and writes the PTX that moves them."""

    def __init__(self) -> None:
        self.bytes, self.loads, self.used = b"", "", 8

    def load(self, fragments: np.ndarray) -> str:
        """Also sets `store`, which puts these registers back."""
        size = max(fragments.itemsize, 4)
        family, row_bytes = "%rd" if size == 8 else "%r", fragments[0].nbytes
        names = [f"{family}{self.used + i}" for i in range(row_bytes // size)]
        places = [f"[%rd2+{len(self.bytes) + i * size}]" for i in range(len(names))]
        self.loads += f"mad.wide.u32 %rd2, %r0, {row_bytes}, %rd0;"
        self.store = ""
        for name, place in zip(names, places, strict=True):
            self.loads += f"ld.global.b{8 * size} {name}, {place};"
            self.store += f"st.global.b{8 * size} {place}, {name};"
        self.bytes += fragments.tobytes()
        self.used += len(names)
        return "{" + ", ".join(names) + "}"

    def check(self, launcher: Launcher, body: str, wanted: np.ndarray, **more) -> None:
        """The operand that was loaded last must become `wanted`."""
        buffer = np.frombuffer(self.bytes, np.uint8).copy()
        ran = launcher.run_snippet(self.loads + body + self.store, buffer, **more)
        assert ran.returncode == 0, ran.stderr
        found = buffer[-wanted.nbytes :].view(wanted.dtype).reshape(wanted.shape)
        np.testing.assert_array_equal(found, wanted)


def _sum(a: np.ndarray, b: np.ndarray, c: np.ndarray, sign: int = 1) -> np.ndarray:
    return _fragments((sign * a.astype(float) @ b.astype(float).T + c).astype(c.dtype), 2)


@pytest.mark.parametrize(
    ("m", "k", "types"),
    [
        *((16, k, (d, "f16", "f16")) for k in (8, 16) for d in ("f16", "f32")),
        *((16, k, ("f32", "bf16", "bf16")) for k in (8, 16)),
        *((16, k, ("f32", "tf32", "tf32")) for k in (4, 8)),
        *((m, 16, types) for m in (8, 16) for types in _BYTE_MIXES[:4]),
        *((16, 32, types) for types in _BYTE_MIXES),
        *((m, k, ("f64",) * 3) for m, k in ((8, 4), (16, 4), (16, 8), (16, 16))),
    ],
    ids=str,
)
def test_mma_sync(m: int, k: int, types: tuple[str, str, str], launcher: Launcher) -> None:
    a, b, c = _matrix(m, k, types[1]), _matrix(8, k, types[2]), _matrix(m, 8, types[0])
    registers = _Registers()
    x, y, d = map(registers.load, (_fragments(a), _fragments(b), _fragments(c, 2)))
    name = f"mma.sync.aligned.m{m}n8k{k}.row.col.{'.'.join(types)}.{types[0]}"
    registers.check(launcher, f"{name} {d}, {x}, {y}, {d};", _sum(a, b, c))


def _fetch(corner: list[int], box_bytes: int) -> str:
    """Loads a box to the start of shared memory. The corner is in the order of NumPy's axes."""
    coordinates = ", ".join(map(str, reversed(corner)))
    return f"""
    setp.eq.u32 %p0, %r0, 0; @%p0 mbarrier.init.shared.b64 [%r1+16000], 1; bar.sync 0;
    @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%r1+16000], {box_bytes};
    @%p0 cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.mbarrier::complete_tx::bytes
        [%r1], [%rd1, {{{coordinates}}}], [%r1+16000];
    again: mbarrier.try_wait.parity.shared.b64 %p1, [%r1+16000], 0; @!%p1 bra again;
    """


@pytest.mark.parametrize(
    "types", [*_BYTE_MIXES, ("f16", "f16", "f16"), ("f32", "tf32", "tf32")], ids=str
)
def test_wgmma_without_swizzle(types: tuple[str, str, str], launcher: Launcher) -> None:
    n, k = 24, 32 // np.dtype(_TYPES[types[1]]).itemsize
    a, b, c = _matrix(64, k, types[1]), _matrix(n, k, types[2]), _matrix(64, n, types[0])
    halves = np.stack(np.hsplit(b, 2))
    descriptor = (n * 16 >> 4) << 16 | (8 * 16 >> 4) << 32
    registers = _Registers()
    x, d = map(registers.load, (_fragments(a), _fragments(c, 2)))
    options = {"s32": "", "f32": ", -1, 1", "f16": ", 1, -1, 0"}[types[0]]
    body = f"""{_fetch([0, 0, 0], b.nbytes)}
    shr.u32 %r2, %r1, 4; cvt.u64.u32 %rd3, %r2; or.b64 %rd3, %rd3, {descriptor};
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n{n}k{k}.{".".join(types)} {d}, {x}, %rd3, 1{options};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    """
    wanted = _sum(a, b, c, -1 if options else 1)
    registers.check(launcher, body, wanted, tensor=TensorMap(halves, halves.shape), threads=128)


def _swizzled(rows: np.ndarray) -> np.ndarray:
    """In each line of 128 bytes, 16-byte pieces trade places by the line's number."""
    pieces = rows.view(np.uint8).reshape(-1, 16)
    index = np.arange(len(pieces))
    return pieces[index ^ index // 8 % (rows.shape[-1] * rows.itemsize // 16)].ravel()


@pytest.mark.parametrize("swizzle", range(4))
@pytest.mark.parametrize("rank", range(1, 6))
def test_tma_fills_and_clips(rank: int, swizzle: int, launcher: Launcher) -> None:
    width = 8 << swizzle
    shape, box = [3, 4, 3, 9, 2 * width][-rank:], [2, 2, 2, 8, width][-rank:]
    corner = [2, 1, 0, 4, width + 8][-rank:]
    tensor = np.random.default_rng(rank).integers(1, 9999, shape, np.uint16)
    window = tuple(slice(start, start + side) for start, side in zip(corner, box, strict=True))
    image = _swizzled(np.ascontiguousarray(np.pad(tensor, [(0, side) for side in box])[window]))

    found = np.zeros_like(image)
    finish = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
    dump = f"cp.async.bulk.global.shared::cta.bulk_group [%rd0], [%r1], {image.size}; {finish}"
    layout = TensorMap(tensor, box, swizzle)
    ran = launcher.run_snippet(_fetch(corner, image.size) + dump, found, layout, threads=1)
    assert ran.returncode == 0, ran.stderr
    np.testing.assert_array_equal(found, image)

    wanted = tensor.copy()
    wanted[window] = tensor[tuple(slice(0, side) for side in tensor[window].shape)]
    coordinates = ", ".join(map(str, reversed(corner)))
    store = f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group"
    body = f"{_fetch([0] * rank, image.size)} {store} [%rd1, {{{coordinates}}}], [%r1]; {finish}"
    assert launcher.run_snippet(body, tensor=layout, threads=1).returncode == 0
    np.testing.assert_array_equal(tensor, wanted)


@pytest.mark.parametrize(
    ("shape", "box", "swizzle"),
    [
        pytest.param((8, 12), (8, 8), 0, id="a stride of 24 bytes"),
        pytest.param((8, 16), (8, 12), 0, id="a box of 24 bytes"),
        pytest.param((8, 16), (257, 8), 0, id="a box of 257 rows"),
        pytest.param((8, 16), (0, 8), 0, id="an empty box"),
        pytest.param((8, 64), (8, 24), 1, id="a box wider than its swizzle"),
        pytest.param((1, 1, 1, 1, 1, 8), (1, 1, 1, 1, 1, 8), 0, id="rank 6"),
    ],
)
def test_refused_maps(shape: tuple, box: tuple, swizzle: int, launcher: Launcher) -> None:
    ran = launcher.run_snippet("", tensor=TensorMap(np.zeros(shape, np.uint16), box, swizzle))
    assert (ran.returncode, ran.stderr) == (1, "cudaErrorInvalidValue\n")


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix_and_stmatrix(count: int, transposed: bool, launcher: Launcher) -> None:
    matrices = np.arange(64 * count, dtype=np.uint16).reshape(count, 8, 8)
    turned = matrices.transpose(0, 2, 1) if transposed else matrices
    plain, suffix = f"sync.aligned.m8n8.x{count}", ".trans" * transposed
    for store, load in ((plain + suffix, plain), (plain, plain + suffix)):
        registers = _Registers()
        held = registers.load(_fragments(np.hstack(matrices)))
        body = f"""mad.lo.u32 %r2, %r0, 16, %r1; stmatrix.{store}.shared.b16 [%r2], {held};
        bar.warp.sync -1; ldmatrix.{load}.shared.b16 {held}, [%r2];"""
        registers.check(launcher, body, _fragments(np.hstack(turned)))


def test_multicast_reaches_each_block_of_a_cluster(launcher: Launcher) -> None:
    tensor, found = np.arange(8, dtype=np.uint32).reshape(2, 4), np.zeros((2, 8), np.uint32)
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    body = f"""mov.u32 %r2, %cluster_ctarank; mad.lo.u32 %r3, %r2, 128, %r1;
    mbarrier.init.shared.b64 [%r1+256], 1; {meet}
    mbarrier.arrive.expect_tx.shared.b64 _, [%r1+256], 32;
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
        [%r3], [%rd1, {{0, %r2}}], [%r1+256], 3;
    again: mbarrier.try_wait.parity.shared.b64 %p1, [%r1+256], 0; @!%p1 bra again;
    mad.wide.u32 %rd2, %r2, 32, %rd0;
    ld.shared.v2.b64 {{%rd3, %rd4}}, [%r1]; st.global.v2.b64 [%rd2], {{%rd3, %rd4}};
    ld.shared.v2.b64 {{%rd3, %rd4}}, [%r1+128]; st.global.v2.b64 [%rd2+16], {{%rd3, %rd4}};
    {meet}"""
    cluster = {"threads": 1, "blocks": (2, 1), "directives": ".reqnctapercluster 2"}
    assert launcher.run_snippet(body, found, TensorMap(tensor, (1, 4)), **cluster).stderr == ""
    np.testing.assert_array_equal(found, [range(8)] * 2)
