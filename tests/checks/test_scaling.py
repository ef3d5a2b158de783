"""Checking work grows with the text, and not with shapes. Work is counted in Python calls."""

import cProfile

import pytest
from checks.long_programs import PROGRAMS
from checks.marks import ALL_WARNINGS
from choreo.passes import registry
from choreo.tools.driver import Compilation, with_deep_stack

OPTIONS = ALL_WARNINGS._replace(local_bytes=1 << 30)
QUICK = ("one_future", "swapped_futures", "barriers", "interleaved_threads", "chained_futures")


def work(source):
    def count():
        compilation, profile = Compilation(source.encode(), "long.co", OPTIONS), cProfile.Profile()
        passes = [compilation.configured(name) for name in registry.CHECK]
        profile.runcall(compilation.apply, passes)
        assert not compilation.diagnostics.has_errors, compilation.report()
        return sum(entry.callcount for entry in profile.getstats())

    return with_deep_stack(count)


@pytest.mark.parametrize("name", QUICK)
def test_four_times_the_text_is_at_most_five_times_the_work(name):
    assert work(PROGRAMS[name](480)) <= 5 * work(PROGRAMS[name](120))


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_ten_times_the_text_is_at_most_twelve_times_the_work(name):
    statements = 100 if name.startswith("else_if") else 1000
    assert work(PROGRAMS[name](10 * statements)) <= 12 * work(PROGRAMS[name](statements))


def test_shapes_and_thread_counts_cost_nothing():
    def kernel(rows, columns, blocks):
        return f"""
        __co__ auto f(f32 [{rows}, {columns}] x) {{
          f32 [x.span] y;
          parallel b by {blocks}, q by {columns // 4} {{
            with t in [{rows // blocks}] {{
              now = dma.copy.async x.chunkat(b # t, _) => shared;
              next = dma.any;
              foreach t {{
                if (t + 1 < #t) next = dma.copy.async x.chunkat(b # t + 1, _) => shared;
                wait now;
                foreach j in [4] y.at(b # t, j # q) = now.data.at(0, q # j);
                swap(now, next);
              }}
            }}
          }}
          return y;
        }}"""

    assert work(kernel(1_000_000, 4096, 20_000)) <= 1.1 * work(kernel(32, 16, 4))


def test_a_fault_at_the_end_of_a_long_function_is_found():
    source = PROGRAMS["one_future"](6000).replace("\n\n}", "\nwait f;\n}")
    compilation = Compilation(source.encode(), "long.co")
    with_deep_stack(lambda: compilation.run(["check-futures"]))
    assert [d.code for d in compilation.diagnostics.reported] == ["double-wait"]


def test_code_grows_linearly_with_the_buffer_parameters():
    def size(count):
        parameters = ", ".join(f"f32 [N] a{n}" for n in range(count))
        body = "".join(f"a{n}.at(i) += a{n - 1}.at(i);" for n in range(1, count))
        source = f"__co__ void f({parameters}) {{ foreach i in [N] {{ {body} }} }}"
        return len(Compilation(source.encode(), "long.co").to_cpp())

    assert size(60) <= 5 * size(15)


def test_early_returns_cost_about_as_much_as_other_branches():
    def work_with(statement):
        body = "".join(
            f"if (n == {n}) {statement}; foreach i in [n] y.at(i) += x.at(i);" for n in range(24)
        )
        source = f"__co__ void f(f32 [N] x, f32 [N] y, int n) {{ {body} }}"
        profile = cProfile.Profile()
        profile.runcall(Compilation(source.encode(), "long.co").to_cpp)
        return sum(entry.callcount for entry in profile.getstats())

    assert work_with("return") <= 2 * work_with("y.at(0) = 0")
