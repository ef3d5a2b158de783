"""What the reader learns from the declarations in C++ text."""

import re

import pytest
from choreo.frontend.importer import import_choreo
from choreo.frontend.reader import read

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import find


def functions(text: str):
    return read(text.encode(), "f.co", {}, Diagnostics()).host_functions


@pytest.mark.parametrize(
    ("text", "read_only"),
    [
        ("void k(const float* a, float* b, float const* __restrict__ c);", {0, 2}),
        ("int k(float* const a, const float** b, const float& c, const int d);", set()),
        ("bool k(const f32 a[], const f32 (*b)[4], const f32 c[2][2]) {}", {0, 1, 2}),
        ("double k(std::map<int, const int*> a, Pair b = {1, 2}, const f32* c = 0);", {2}),
        ('extern "C" { [[nodiscard]] static inline unsigned long long k(); }', set()),
        ("__attribute__((noinline)) std::int16_t k(const u8*);", {0}),
        ("auto k(const u8*) noexcept -> float { return 1; }", {0}),
        ("template <class T, int N = 2> float k(const T* a) { if (a) { f(); } }", {0}),
        ("template <class... T> void k(T... a, const int* b);", set()),
        ("namespace a::b { struct S { static int k(const int*); }; }", {0}),
        ("struct S { void k(int*) {} }; __cok__ { int k(const int*); }", {0}),
        ("int k(const int*, const int*); float k(const f32*, f32*);", {0}),
        ("#if 0\nint k(int*);\n#endif\n/* void k(int*); */ f32 k(const int*);", {0}),
        ("#define ARGS int a, int* b\nvoid k(ARGS, const int* c);", set()),
        ("float* k();", set()),
    ],
)
def test_facts(text, read_only):
    declared = (declaration.read_only for declaration in functions(text)["k"].declarations)
    assert frozenset.intersection(*declared) == read_only


def test_only_declarations_count():
    text = "int a = k(1); TEST(x) { int b(2); } void f() { return k(); } __co__ void g();"
    assert list(functions(text)) == ["f"]


def test_device_marks():
    found = functions("void a(); __co_device__ void b(); void b(int); __host__ void c();")
    assert [function.device for function in found.values()] == [False, True, False]


def test_references():
    text = "void k(int& a, const int& b, int&& c, int*& d, int e); void k(int, int, int, int, T&);"
    assert functions(text)["k"].by_reference == {0, 4}


def the_call(text: str) -> ops.CallOp:
    """In `text`, `@k` stands for a Choreo function that calls `k`."""
    source = re.sub(r"@([\w:]+)", r"\n__co__ void f(f32 [4] x) { call \1(x, 4); }\n", text)
    (call,) = find(import_choreo(source.encode(), "f.co", {}, Diagnostics()), ops.CallOp)
    return call


READER = "void k(const float* p, int n);"


@pytest.mark.parametrize(
    "text",
    [
        f"{READER} @k",
        f"{READER} namespace a {{ @::k }}",
        f"namespace a {{ {READER} }} @a::k",
        f"namespace a::b {{ {READER} }} namespace a {{ @b::k }}",
        f"namespace a {{ {READER} }} using namespace a; @k",
        f"namespace {{ inline namespace v1 {{ {READER} }} }} @k",
        f"struct S {{ static {READER} }}; @S::k",
        f"namespace a {{ void k(float*, int); }} {READER} @k",
        f"{READER} void k(float*); void k(int*, int); @k",
        "template <class T> void k(const T* p, int n, int m = 1); @k",
    ],
)
def test_the_callee_only_reads(text):
    assert the_call(text).read_only


@pytest.mark.parametrize(
    "text",
    [
        f"namespace a {{ {READER} }} @k",
        f"namespace a {{ {READER} }} @b::k",
        f"struct S {{ static {READER} }}; @k",
        f"{READER} @std::k",
        f"namespace a {{ {READER} @::k }}",
        f"@k {READER}",
        "void k(const float* p); @k",
        "void k(const int* p, int n); @k",
        f"{READER} namespace a {{ auto k = [](float* p, int) {{ *p = 0; }}; @k }}",
        f"{READER} namespace a {{ void (*k)(float*, int); @k }}",
        f"{READER} namespace a {{ using other::k; @k }}",
        "using namespace std; void fill_n(const float* p, int n); @fill_n",
    ],
)
def test_the_const_of_a_namesake_does_not_count(text):
    assert not the_call(text).read_only


@pytest.mark.parametrize(
    ("text", "throws"),
    [
        ("void k(float* p, int n) noexcept; @k", "never"),
        ("void k(float* p, int n) { for (int i = 0; i < n; ++i) p[i] = 2 * p[i]; } @k", "never"),
        ("void k(float* p, int n) noexcept(false); @k", None),
        ("void k(float* p, int n) { other(p); } @k", None),
        ("void k(float* p, int n) { table[n] = 1; } @k", None),
        ("void k(float* p, int n) { int other(); other(); } @k", None),
        ("void k(float* p, int n) { if (n) throw n; } @k", "seen"),
        ("void fail() { throw 1; } void k(float* p, int n) { fail(); } @k", "seen"),
    ],
)
def test_whether_the_callee_throws(text, throws):
    found = the_call(text).throws
    assert (found and found.data) == throws
