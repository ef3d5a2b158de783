"""Each mistake is a fatal error that says what is wrong, and its repaired twin runs."""

import re
from typing import NamedTuple

import numpy as np
import pytest

from .launching import Launcher, fault_of

_FIRST = "setp.eq.u32 %p0, %r0, 0;"
_INIT = f"{_FIRST} @%p0 mbarrier.init.shared.b64 [%r1+8192], 1; bar.sync 0;"
_WAIT = "{ again: mbarrier.try_wait.parity.shared.b64 %p1, [%r1+8192], 0; @!%p1 bra again; }"
_EXPECT = "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%r1+8192], 256;"
_LOAD = "@%p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
_FETCH = f"{_EXPECT} {_LOAD} [%r1], [%rd1, {{0, 0}}], [%r1+8192];"
_STORE = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"
_PRODUCT = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r4, %r5, %r6, %r7},"
_OPEN = "shr.u32 %r2, %r1, 4; cvt.u64.u32 %rd2, %r2; wgmma.fence.sync.aligned;"
_CLOSE = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
_RELEASE = "mbarrier.arrive.shared.b64 _, [%r1+8200];"
_START = f"{_OPEN} {_PRODUCT} %rd2, %rd2, 0, 1, 1, 0, 0;"


class Case(NamedTuple):
    """`<wrong|right>` marks where the two kernels differ."""

    body: str
    message: str
    threads: int = 32
    directives: str = ""

    def variant(self, number: int) -> str:
        return re.sub(r"<([^|>]*)\|([^>]*)>", rf"\{number}", self.body)


_CASES = {
    "unknown instruction": Case("<suld.b.1d.b32.trap|mov.b32> %r2, %r0;", "unknown .* `suld`"),
    "unknown modifier": Case("prmt.b32<.f4e|> %r2, %r0, %r0, 0;", r"`prmt` with `\.f4e`"),
    "global overrun": Case("st.global.u32 [%rd0+<1024|1020>], 1;", "offset 1024 of an allocation"),
    "global underrun": Case("ld.global.u32 %r2, [%rd0+<-4|0>];", "offset -4 of an allocation"),
    "null": Case("mov.b64 %rd2, <0|%rd0>; ld.u8 %r2, [%rd2];", "not device memory"),
    "misaligned": Case("ld.global.v2.u32 {%r2, %r3}, [%rd0+<4|8>];", "misaligned: 8 bytes"),
    "shared overrun": Case("st.shared.u8 [%r1+<16384|16383>], 1;", "16384 bytes of shared memory"),
    "local overrun": Case(".local .b8 l[128]; st.local.u8 [l+<128|127>], 1;", "of local memory"),
    "early read of cp.async": Case(
        f"{_FIRST} @%p0 cp.async.cg.shared.global [%r1], [%rd0], 16; <|cp.async.commit_group;>"
        "cp.async.wait_group 0; @%p0 ld.shared.u32 %r2, [%r1];",
        r"still being written\n  by `@%p0 cp.async.cg",
    ),
    "early read behind an mbarrier": Case(
        f"{_INIT} @%p0 cp.async.ca.shared.global [%r1], [%rd0], 4;"
        "@%p0 <mbarrier.arrive.shared.b64 _,|cp.async.mbarrier.arrive.noinc.shared.b64>"
        f" [%r1+8192]; {_WAIT} ld.shared.u32 %r2, [%r1];",
        "still being written",
    ),
    "exit during a load": Case(f"{_INIT} {_FETCH} <|{_WAIT}>", "bulk copy outstanding"),
    "misaligned box": Case(
        f"{_INIT} {_EXPECT} {_LOAD} [%r1+<64|128>], [%rd1, {{0, 0}}], [%r1+8192]; {_WAIT}",
        "not a multiple of 128",
    ),
    "misaligned corner": Case(
        f"{_INIT} {_EXPECT} {_LOAD} [%r1], [%rd1, {{<2|4>, 0}}], [%r1+8192]; {_WAIT}",
        "starts 8 bytes into a row",
    ),
    "no tensor map": Case(
        f"{_INIT} {_EXPECT} {_LOAD} [%r1], [<%rd0|%rd1>, {{0, 0}}], [%r1+8192]; {_WAIT}",
        "no tensor map",
    ),
    "refill without a fence": Case(
        f"{_INIT} ld.shared.u32 %r2, [%r1]; <|fence.proxy.async;> bar.sync 0; {_FETCH} {_WAIT}",
        r"missing fence.proxy.async after thread \d+ read",
    ),
    "product without a fence": Case(
        f"st.shared.u32 [%r1], 0; <|fence.proxy.async;> bar.sync 0; {_START} {_CLOSE}",
        r"missing fence.proxy.async after thread \d+ wrote",
        threads=128,
    ),
    "stage released before the wait": Case(
        f"{_INIT} @%p0 mbarrier.init.shared.b64 [%r1+8200], 128; bar.sync 0;"
        f"setp.eq.u32 %p0, %r0, 128; setp.ge.u32 %p2, %r0, 128; @%p2 bra producer; {_START}"
        f"<{_RELEASE} {_CLOSE}|{_CLOSE} {_RELEASE}> exit;"
        f"producer: {_WAIT.replace('8192', '8200')} {_FETCH} {_WAIT}",
        "a write to shared memory at offset 0, which is still being read\n  by `wgmma",
        threads=160,
    ),
    "source of a store reused by other lanes": Case(
        f"{_FIRST} @%p0 {_STORE} [%rd1, {{0, 0}}], [%r1]; cp.async.bulk.commit_group;"
        "bar.warp.sync -1; @%p0 cp.async.bulk.wait_group.read 0; <|bar.warp.sync -1;>"
        "st.shared.u32 [%r1], 1;",
        "still being read",
    ),
    "source of a store reused": Case(
        f"{_STORE} [%rd1, {{0, 0}}], [%r1]; cp.async.bulk.commit_group;"
        "cp.async.bulk.wait_group.read <1|0>; st.shared.u32 [%r1], 1;",
        "still being read",
        threads=1,
    ),
    "no mbarrier": Case(
        f"{_INIT} @%p0 mbarrier.arrive.shared.b64 _, [%r1+<0|8192>];", "no mbarrier"
    ),
    "mbarrier overwritten": Case(
        f"{_INIT} st.shared.u8 [%r1+<8199|8200>], 1; {_EXPECT}", "was overwritten", threads=1
    ),
    "arrivals beyond the count": Case(
        f"{_INIT} @%p0 mbarrier.arrive.shared.b64 _, [%r1+8192], <2|1>;", "too many arrivals"
    ),
    "arrivals of a whole warp": Case(
        f"{_INIT} <|@%p0> mbarrier.arrive.shared.b64 _, [%r1+8192]; {_WAIT}", "too many arrivals"
    ),
    "wait that polls a flag": Case(
        f"{_INIT} st.shared.u32 [%r1], 0; bar.sync 0;"
        "<|@%p0 mbarrier.arrive.shared.b64 _, [%r1+8192];>"
        "again: ld.volatile.shared.u32 %r2, [%r1]; setp.ne.u32 %p2, %r2, 0; @%p2 exit;"
        "mbarrier.try_wait.parity.shared.b64 %p1, [%r1+8192], 0, 1000; @!%p1 bra again;",
        "deadlock\n  threads 0 to 63 .* mbarrier at offset 8192, in phase 0, which lacks 1 of 1",
        threads=64,
    ),
    "spin on a flag": Case(
        "setp.eq.u32 %p0, %r0, <99|17>; again: ld.volatile.global.u32 %r2, [%rd0];"
        "@%p0 st.global.u32 [%rd0], 1; setp.eq.u32 %p1, %r2, 0; @%p1 bra again;",
        "deadlock\n.* in a loop",
    ),
    "barrier that lacks a warp": Case(
        "setp.lt.u32 %p0, %r0, 32; @%p0 bar.sync 1, 64; @!%p0 bar.arrive <2|1>, 64;",
        "deadlock\n  threads 0 to 31 .* barrier 1, which has 32 of 64",
        threads=64,
    ),
    "lanes that never meet": Case(
        "setp.lt.u32 %p0, %r0, 8; @%p0 bar.warp.sync <-1|255>; bar.sync 0;",
        "deadlock\n  threads 0 to 7 .* other lanes",
    ),
    "part of a warp": Case(
        "setp.gt.u32 %p0, %r0, <15|31>; @%p0 exit;"
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r2}, [%r1];",
        "needs all 32 lanes",
    ),
    "part of a warpgroup": Case(
        f"setp.ge.u32 %p0, %r0, <96|128>; @%p0 exit; {_START} {_CLOSE}", "is split", threads=128
    ),
    "accumulator read through a move": Case(
        f"{_START} mov.b32 %r8, %r4; <|{_CLOSE}> add.f32 %r9, %r8, %r8; {_CLOSE}",
        "a read of an accumulator",
        threads=128,
    ),
    "operand register written": Case(
        f"{_OPEN} {_PRODUCT} {{%r8, %r9, %r10, %r11}}, %rd2, 0, 1, 1, 0;"
        f"add.u32 <%r8|%r12>, %r0, 1; {_CLOSE}",
        "a write to a register",
        threads=128,
    ),
    "registers that do not add up": Case(
        "setp.lt.u32 %p0, %r0, 128; @%p0 setmaxnreg.dec.sync.aligned.u32 40;"
        "@!%p0 setmaxnreg.inc.sync.aligned.u32 <240|232>;",
        "deadlock\n.* more registers",
        threads=384,
        directives=".maxntid 384",
    ),
    "registers that shrink upwards": Case(
        "setp.lt.u32 %p0, %r0, 128; @%p0 setmaxnreg.dec.sync.aligned.u32 <240|40>;"
        "@!%p0 setmaxnreg.inc.sync.aligned.u32 232;",
        "wrong way: the warp has 232",
        threads=256,
        directives=".maxntid 256",
    ),
    "block of the cluster gone": Case(
        f"{_INIT} barrier.cluster.arrive; barrier.cluster.wait; mov.u32 %r2, %cluster_ctarank;"
        "xor.b32 %r2, %r2, 1; mapa.shared::cluster.u32 %r3, %r1, %r2;"
        "@%p0 mbarrier.arrive.shared::cluster.b64 _, [%r3+8192];"
        "<|barrier.cluster.arrive; barrier.cluster.wait;>",
        "has exited",
        directives=".reqnctapercluster 2",
    ),
}


@pytest.mark.parametrize("name", _CASES)
def test_fault(name: str, launcher: Launcher) -> None:
    case = _CASES[name]
    shape = {"threads": case.threads, "directives": case.directives}
    shape["blocks"] = (2 if "cluster" in case.directives else 1, 1)
    message = fault_of(launcher.run_snippet(case.variant(1), **shape))
    assert re.search(case.message, message), message
    for seed in range(4):
        ran = launcher.run_snippet(case.variant(2), seed=seed, **shape)
        assert (ran.returncode, ran.stderr) == (0, "")


def test_a_trap_is_an_error_for_the_host(launcher: Launcher) -> None:
    ran = launcher.run_snippet("trap;")
    assert (ran.returncode, ran.stderr) == (1, "cudaErrorLaunchFailure\n")


def test_many_atomics_that_change_nothing_are_no_deadlock(launcher: Launcher) -> None:
    values = np.zeros(40000, np.uint32)
    values[-1] = 7
    body = f"""mov.u32 %r2, 0; again: mad.wide.u32 %rd2, %r2, 4, %rd0; ld.global.u32 %r3, [%rd2];
    red.global.max.u32 [%rd0], %r3;
    add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, {values.size}; @%p0 bra again;"""
    assert launcher.run_snippet(body, values, threads=1).stderr == ""
    assert values[0] == 7


def test_shared_memory_starts_as_garbage(launcher: Launcher) -> None:
    seen = np.zeros(2, np.uint8)
    launcher.run_snippet("ld.shared.u16 %h0, [%r1+100]; st.global.u16 [%rd0], %h0;", seen)
    assert set(seen) <= {0x7F, 0xFF}


@pytest.mark.parametrize(("threads", "blocks"), [(32, 1), (128, 1), (1, 40)])
def test_the_seed_decides_a_race(threads: int, blocks: int, launcher: Launcher) -> None:
    def last_writer(seed: int) -> int:
        body = "mov.u32 %r2, %ctaid.x; add.u32 %r2, %r2, %r0; st.global.u32 [%rd0], %r2;"
        winner = np.zeros(1, np.uint32)
        launcher.run_snippet(body, winner, threads=threads, blocks=(blocks, 1), seed=seed)
        return int(winner[0])

    winners = [last_writer(seed) for seed in range(40)]
    assert len(set(winners)) > 1
    assert winners[:8] == [last_writer(seed) for seed in range(8)]
