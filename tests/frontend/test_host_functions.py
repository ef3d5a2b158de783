"""What the reader learns from the declarations in C++ text."""

import pytest
from choreo.frontend.reader import read

from choreo_dialect.diagnostics import Diagnostics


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
    assert functions(text)["k"].read_only == read_only


def test_only_declarations_count():
    text = "int a = k(1); TEST(x) { int b(2); } void f() { return k(); } __co__ void g();"
    assert list(functions(text)) == ["f"]


def test_device_marks():
    found = functions("void a(); __co_device__ void b(); void b(int); __host__ void c();")
    assert [function.device for function in found.values()] == [False, True, False]


def test_references():
    text = "void k(int& a, const int& b, int&& c, int*& d, int e); void k(int, int, int, int, T&);"
    assert functions(text)["k"].by_reference == {0, 4}
