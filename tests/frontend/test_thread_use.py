import pytest
from choreo.frontend.thread_use import find_thread_uses


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("int f() { return threadIdx.x; }", "threads"),
        ("int g() { __syncthreads(); } template <class T> T f(T a = 1) { return g(); }", "block"),
        ("#define LANE \\\n (threadIdx.x % 32)\nint f() { return LANE; }", "threads"),
        (
            "namespace a { struct S { int operator()() { return blockDim.x; } }; int f(S); }",
            "block",
        ),
        ("struct S { static int f() { return __shfl_sync(~0u, 1, 0); } };", "threads"),
        ("extern __shared__ float s[]; float f() { if (1) { return s[0]; } }", "threads"),
        ('extern "C" { int f() { asm("mov.u32 %0, %laneid;"); } }', "threads"),
        ("int f() {\n#ifdef __CUDA_ARCH__\nreturn threadIdx.x;\n#endif\n}", "threads"),
        ("int f() { return 1; /* threadIdx */ } int g() { return threadIdx.x + f(); }", None),
        ("void g() { __shared__ int n; } int f(int n) { return n; }", None),
    ],
)
def test_what_a_function_sees(text: str, kind: str | None) -> None:
    assert find_thread_uses([text]).get("f") == kind
