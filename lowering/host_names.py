"""Decides which names the runtime supplies to a file, and which the file keeps for itself."""

import re
from collections.abc import Iterable, Iterator

# What the headers in runtime/choreo/stand_in declare. A test keeps the lists equal to them.
RUNTIME_NAMES = """
    CUDART_CB CUDA_ERROR_INVALID_VALUE CUDA_SUCCESS CUevent_st CUresult CUstream_st __align__
    __constant__ __forceinline__ __global__ __grid_constant__ __launch_bounds__ __managed__ cuInit
    cudaChooseDevice cudaComputeMode cudaComputeModeDefault cudaComputeModeExclusive
    cudaComputeModeProhibited cudaCpuDeviceId cudaCtxResetPersistingL2Cache
    cudaDevAttrAsyncEngineCount cudaDevAttrCanMapHostMemory cudaDevAttrClockRate
    cudaDevAttrClusterLaunch cudaDevAttrComputeCapabilityMajor cudaDevAttrComputeCapabilityMinor
    cudaDevAttrComputeMode cudaDevAttrConcurrentKernels cudaDevAttrConcurrentManagedAccess
    cudaDevAttrCooperativeLaunch cudaDevAttrEccEnabled cudaDevAttrGlobalMemoryBusWidth
    cudaDevAttrIntegrated cudaDevAttrL2CacheSize cudaDevAttrManagedMemory cudaDevAttrMaxBlockDimX
    cudaDevAttrMaxBlockDimY cudaDevAttrMaxBlockDimZ cudaDevAttrMaxBlocksPerMultiprocessor
    cudaDevAttrMaxGridDimX cudaDevAttrMaxGridDimY cudaDevAttrMaxGridDimZ
    cudaDevAttrMaxPersistingL2CacheSize cudaDevAttrMaxRegistersPerBlock
    cudaDevAttrMaxRegistersPerMultiprocessor cudaDevAttrMaxSharedMemoryPerBlock
    cudaDevAttrMaxSharedMemoryPerBlockOptin cudaDevAttrMaxSharedMemoryPerMultiprocessor
    cudaDevAttrMaxThreadsPerBlock cudaDevAttrMaxThreadsPerMultiProcessor cudaDevAttrMemoryClockRate
    cudaDevAttrMemoryPoolsSupported cudaDevAttrMultiProcessorCount
    cudaDevAttrReservedSharedMemoryPerBlock cudaDevAttrTotalConstantMemory
    cudaDevAttrUnifiedAddressing cudaDevAttrWarpSize cudaDeviceAttr cudaDeviceGetAttribute
    cudaDeviceGetLimit cudaDeviceGetStreamPriorityRange cudaDeviceMapHost cudaDeviceProp
    cudaDeviceReset cudaDeviceScheduleAuto cudaDeviceScheduleBlockingSync cudaDeviceScheduleSpin
    cudaDeviceScheduleYield cudaDeviceSetCacheConfig cudaDeviceSetLimit cudaDeviceSynchronize
    cudaDriverGetVersion cudaError cudaErrorAssert cudaErrorCudartUnloading
    cudaErrorHostMemoryAlreadyRegistered cudaErrorHostMemoryNotRegistered cudaErrorIllegalAddress
    cudaErrorIllegalInstruction cudaErrorInitializationError cudaErrorInsufficientDriver
    cudaErrorInvalidConfiguration cudaErrorInvalidDevice cudaErrorInvalidDeviceFunction
    cudaErrorInvalidDevicePointer cudaErrorInvalidMemcpyDirection cudaErrorInvalidPitchValue
    cudaErrorInvalidResourceHandle cudaErrorInvalidValue cudaErrorLaunchFailure
    cudaErrorLaunchOutOfResources cudaErrorLaunchTimeout cudaErrorMemoryAllocation
    cudaErrorMisalignedAddress cudaErrorNoDevice cudaErrorNoKernelImageForDevice cudaErrorNotReady
    cudaErrorNotSupported cudaErrorUnknown cudaError_t cudaEventBlockingSync cudaEventCreate
    cudaEventCreateWithFlags cudaEventDefault cudaEventDestroy cudaEventDisableTiming
    cudaEventElapsedTime cudaEventInterprocess cudaEventQuery cudaEventRecord cudaEventSynchronize
    cudaEvent_t cudaFree cudaFreeAsync cudaFreeHost cudaFuncCache cudaFuncCachePreferEqual
    cudaFuncCachePreferL1 cudaFuncCachePreferNone cudaFuncCachePreferShared cudaGetDevice
    cudaGetDeviceCount cudaGetDeviceProperties cudaGetErrorName cudaGetErrorString cudaGetLastError
    cudaHostAlloc cudaHostAllocDefault cudaHostAllocMapped cudaHostAllocPortable
    cudaHostAllocWriteCombined cudaHostFn_t cudaHostGetDevicePointer cudaHostRegister
    cudaHostRegisterDefault cudaHostRegisterMapped cudaHostRegisterPortable cudaHostUnregister
    cudaLaunchHostFunc cudaLimit cudaLimitMallocHeapSize cudaLimitMaxL2FetchGranularity
    cudaLimitPersistingL2CacheSize cudaLimitPrintfFifoSize cudaLimitStackSize cudaMalloc
    cudaMallocAsync cudaMallocHost cudaMallocManaged cudaMallocPitch cudaMemAdvise
    cudaMemAdviseSetAccessedBy cudaMemAdviseSetPreferredLocation cudaMemAdviseSetReadMostly
    cudaMemAdviseUnsetAccessedBy cudaMemAdviseUnsetPreferredLocation cudaMemAdviseUnsetReadMostly
    cudaMemAttachGlobal cudaMemAttachHost cudaMemGetInfo cudaMemLocation cudaMemLocationType
    cudaMemLocationTypeDevice cudaMemLocationTypeHost cudaMemLocationTypeInvalid
    cudaMemPrefetchAsync cudaMemcpy cudaMemcpy2D cudaMemcpy2DAsync cudaMemcpyAsync cudaMemcpyDefault
    cudaMemcpyDeviceToDevice cudaMemcpyDeviceToHost cudaMemcpyFromSymbol cudaMemcpyHostToDevice
    cudaMemcpyHostToHost cudaMemcpyKind cudaMemcpyToSymbol cudaMemoryAdvise cudaMemoryType
    cudaMemoryTypeDevice cudaMemoryTypeHost cudaMemoryTypeManaged cudaMemoryTypeUnregistered
    cudaMemset cudaMemset2D cudaMemset2DAsync cudaMemsetAsync cudaPeekAtLastError
    cudaPointerAttributes cudaPointerGetAttributes cudaProfilerStart cudaProfilerStop
    cudaRuntimeGetVersion cudaSetDevice cudaSetDeviceFlags cudaStreamCreate
    cudaStreamCreateWithFlags cudaStreamCreateWithPriority cudaStreamDefault cudaStreamDestroy
    cudaStreamGetFlags cudaStreamLegacy cudaStreamNonBlocking cudaStreamPerThread cudaStreamQuery
    cudaStreamSynchronize cudaStreamWaitEvent cudaStream_t cudaSuccess cudaThreadSynchronize
"""
FLOAT_NAMES = """
    __NV_E4M3 __NV_E5M2 __NV_NOSAT __NV_SATFINITE __bfloat162float __bfloat162int_rn
    __bfloat162int_rz __bfloat16_as_short __bfloat16_as_ushort __double2bfloat16 __double2half
    __float2bfloat16 __float2bfloat16_rd __float2bfloat16_rn __float2bfloat16_ru __float2bfloat16_rz
    __float2half __float2half_rd __float2half_rn __float2half_ru __float2half_rz __habs __hadd
    __half __half2float __half2int_rn __half2int_rz __half_as_short __half_as_ushort __half_raw
    __hdiv __heq __hfma __hge __hgt __hisinf __hisnan __hle __hlt __hmax __hmin __hmul __hne __hneg
    __hsub __int2bfloat16_rn __int2half_rn __nv_bfloat16 __nv_bfloat16_raw
    __nv_cvt_bfloat16raw_to_fp8 __nv_cvt_double_to_fp8 __nv_cvt_float_to_fp8 __nv_cvt_fp8_to_halfraw
    __nv_cvt_halfraw_to_fp8 __nv_fp8_e4m3 __nv_fp8_e5m2 __nv_fp8_interpretation_t __nv_fp8_storage_t
    __nv_half __nv_saturation_t __short_as_bfloat16 __short_as_half __uint2bfloat16_rn
    __uint2half_rn __ushort_as_bfloat16 __ushort_as_half nv_bfloat16 nv_half
"""

_NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/
      | \b(?:u8|[uUL])?R"([^\s()\\]*)\(.*?\)\1"
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])+'
      | \b\d[\w.']*""",
    re.S | re.X,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)[ \t]*(\w*)(.*)", re.M)
_TOKEN = re.compile(r'\boperator\s*[^\w\s(]+|\w+|::|->|""|\S')
_CUDA_NAME = re.compile(r"\b(?:cuda[A-Z]|cuInit|CU|nv_|__)\w*")

_MARKS_WITH_ARGUMENTS = ("__align__", "__launch_bounds__")
_NOT_TYPES = ("public", "protected", "private", "virtual")

# As in choreo/everyday_names.h. A file's functions overload those of the second kind.
_EVERYDAY_TYPES = ("TimerOption", "croq", "f8", "tf32", "utils")
_EVERYDAY_FUNCTIONS = ("fill", "timing")


def stand_in_preamble(host_text: str) -> str:
    """The lines after `#include "choreo.h"` that supply the CUDA names which the file lacks."""
    if not _CUDA_NAME.search(host_text):
        return ""
    code = _Code(host_text)
    own = code.macros | code.functions | code.others
    missing = code.mentioned - own
    runtime, floats = set(RUNTIME_NAMES.split()), set(FLOAT_NAMES.split())
    headers = ["cuda_runtime.h"] if missing & runtime else []
    headers += ["cuda_bf16.h", "cuda_fp16.h", "cuda_fp8.h"] if missing & floats else []
    lines = [f"#include <{header}>" for header in headers]
    if lines and (displaced := sorted(own & {*runtime, *floats, "half"})):
        # The stand-in declares these under other names. CUDA's real headers are left as they are.
        lines = [
            *(f'#pragma push_macro("{name}")' for name in displaced),
            "#if defined(CHOREO_CUDA_STAND_IN) || !__has_include(<driver_types.h>)",
            *(f"#undef {name}\n#define {name} co_displaced_{name}" for name in displaced),
            "#endif",
            *lines,
            *(f'#pragma pop_macro("{name}")' for name in displaced),
        ]
    if "__noinline__" in missing and re.search(r"(?<![(:])\b__noinline__", code.text):
        # Only on demand, and last: standard headers use the word as an attribute.
        lines.append("#define __noinline__")
    return "\n".join(["#ifndef CHOREO_NO_CUDA_PREAMBLE", *lines, "#endif\n"]) if lines else ""


def own_name_macros(host_text: str, choreo_functions: Iterable[str] = ()) -> str:
    """The lines before `#include "choreo.h"` that keep its everyday names from clashing."""
    functions, everyday = set(choreo_functions), {*_EVERYDAY_TYPES, *_EVERYDAY_FUNCTIONS}
    if not everyday & {*functions, *re.findall(r"\w+", host_text)}:
        return ""
    code = _Code(host_text)
    clashes = everyday & code.others | (functions | code.functions).intersection(_EVERYDAY_TYPES)
    clashes -= set(re.findall(r"\b(?:choreo|croq)\s*::\s*(\w+)", code.text))
    return "".join(f"#define CHOREO_OWN_{name}\n" for name in sorted(clashes))


def _without_literals(text: str) -> str:
    joined = re.sub(r"\\\r?\n", "", text)
    return _NOT_CODE.sub(lambda found: " " if found[0].startswith("/") else ' "" ', joined)


class _Code:
    """The names that C++ text uses, and those that it declares in any branch of its `#if`s."""

    def __init__(self, text: str) -> None:
        self.text = _without_literals(text)
        definitions = [d for d in _DIRECTIVE.finditer(self.text) if d[1] == "define"]
        tokens: list[str] = _TOKEN.findall(_DIRECTIVE.sub("", self.text))
        self.macros = {definition[2] for definition in definitions}
        self.mentioned = {*tokens, *(word for d in definitions for word in _TOKEN.findall(d[3]))}
        self.functions: set[str] = set()
        self.others: set[str] = set()
        statement: list[str] = []
        rest = iter(tokens)
        for token in rest:
            if token == "(":
                statement += _parenthesised(_enclosed(rest, "(", ")"))
            elif token == "{" and not _opens_namespace(statement):
                body = _enclosed(rest, "{", "}")
                if "enum" in statement and not {"class", "struct"}.intersection(statement):
                    self.others.update(
                        b for a, b in zip([",", *body], body, strict=False) if a == ","
                    )
                statement.append("{}")
                if _is_function_definition(statement):
                    self._note_declarators(statement)
                    statement = []
            elif token in "{};":
                self._note_declarators(statement)
                statement = []
            else:
                statement.append(token)

    def _note_declarators(self, statement: list[str]) -> None:
        match statement:
            case ["using", "namespace", *_] | ["struct" | "class", _] | ["using", "::", _]:
                return
            case ["using", *_, "::", name] if "=" not in statement:
                self.others.add(name)
                return
            case _:
                pass
        angles, in_initialiser = 0, False
        for before, token, after in zip(
            statement, statement[1:], [*statement[2:], ";"], strict=False
        ):
            if in_initialiser:
                in_initialiser = token != "," or angles > 0
            elif not angles and _is_declarator(before, token, after):
                (self.functions if after == "()" else self.others).add(token)
            angles = max(angles + (token == "<") - (token == ">"), 0)
            in_initialiser |= token == "=" and not angles


def _enclosed(rest: Iterator[str], opening: str, closing: str) -> list[str]:
    """Takes the tokens up to the bracket that closes one just taken."""
    inside: list[str] = []
    depth = 1
    for token in rest:
        depth += (token == opening) - (token == closing)
        if not depth:
            break
        inside.append(token)
    return inside


def _parenthesised(inside: list[str]) -> list[str]:
    """What stands for it in a statement: only `(*name)` can declare anything."""
    return inside if len(inside) == 2 and inside[0] in "*&" else ["()"]


def _opens_namespace(statement: list[str]) -> bool:
    return "namespace" in statement or statement[-2:] == ["extern", '""'] or "__cok__" in statement


def _is_function_definition(statement: list[str]) -> bool:
    """Whether the braces that end `statement` end it without a semicolon."""
    return "()" in statement and statement[0] != "typedef" and statement[-2] not in ("=", "]")


def _is_declarator(before: str, token: str, after: str) -> bool:
    follows_type = before in ("*", "&", ">", ",", "{}", "()", "]") or before.isidentifier()
    return (
        token.isidentifier()
        and token not in _MARKS_WITH_ARGUMENTS
        and follows_type
        and before not in _NOT_TYPES
        and after in ("()", "{}", ";", "=", ",", "[", ":", "final", "__attribute__")
    )
