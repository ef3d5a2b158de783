// The parts of three stable ABIs that the bridge uses: CPython's, NumPy's and DLPack's. They are
// declared here because Python's headers are often not installed.
#pragma once

#include <cstddef>
#include <cstdint>

struct PyObject;
struct PyThreadState;
using Py_ssize_t = std::ptrdiff_t;

struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* const* arguments, Py_ssize_t count);
  int flags;
  const char* doc;
};
constexpr int METH_FASTCALL = 0x80, Py_EQ = 2;

// The bridge is handed their addresses, as some linkers refuse a library with undefined symbols.
#define PYTHON_FUNCTIONS(X) \
  X(void, Py_IncRef, (PyObject*)) \
  X(void, Py_DecRef, (PyObject*)) \
  X(PyObject*, Py_BuildValue, (const char* format, ...)) \
  X(PyObject*, PyBool_FromLong, (long)) \
  X(char*, PyBytes_AsString, (PyObject*)) \
  X(PyObject*, PyCFunction_NewEx, (PyMethodDef*, PyObject* self, PyObject* module)) \
  X(void*, PyCapsule_GetPointer, (PyObject*, const char* name)) \
  X(int, PyCapsule_IsValid, (PyObject*, const char* name)) \
  X(PyObject*, PyCapsule_New, (void*, const char* name, void (*destructor)(PyObject*))) \
  X(PyObject*, PyDict_GetItem, (PyObject*, PyObject* key)) \
  X(void, PyErr_Clear, ()) \
  X(void, PyErr_Fetch, (PyObject** type, PyObject** value, PyObject** traceback)) \
  X(PyObject*, PyErr_NoMemory, ()) \
  X(PyObject*, PyErr_Occurred, ()) \
  X(void, PyErr_Restore, (PyObject* type, PyObject* value, PyObject* traceback)) \
  X(void, PyEval_RestoreThread, (PyThreadState*)) \
  X(PyThreadState*, PyEval_SaveThread, ()) \
  X(double, PyFloat_AsDouble, (PyObject*)) \
  X(PyObject*, PyFloat_FromDouble, (double)) \
  X(int, PyList_Append, (PyObject*, PyObject*)) \
  X(PyObject*, PyList_New, (Py_ssize_t)) \
  X(long long, PyLong_AsLongLong, (PyObject*)) \
  X(unsigned long long, PyLong_AsUnsignedLongLong, (PyObject*)) \
  X(void*, PyLong_AsVoidPtr, (PyObject*)) \
  X(PyObject*, PyLong_FromLongLong, (long long)) \
  X(PyObject*, PyLong_FromUnsignedLongLong, (unsigned long long)) \
  X(PyObject*, PyObject_CallFunction, (PyObject*, const char* format, ...)) \
  X(PyObject*, PyObject_CallMethodObjArgs, (PyObject*, PyObject* name, ...)) \
  X(PyObject*, PyObject_GetAttr, (PyObject*, PyObject* name)) \
  X(PyObject*, PyObject_GetItem, (PyObject*, PyObject* key)) \
  X(int, PyObject_RichCompareBool, (PyObject*, PyObject*, int operation)) \
  X(PyObject*, PyObject_Type, (PyObject*)) \
  X(PyObject*, PyTuple_GetItem, (PyObject*, Py_ssize_t)) \
  X(PyObject*, PyTuple_New, (Py_ssize_t)) \
  X(int, PyTuple_SetItem, (PyObject*, Py_ssize_t, PyObject* stolen)) \
  X(int, PyType_IsSubtype, (PyObject*, PyObject*)) \
  X(PyObject*, PyUnicode_InternFromString, (const char*))

#define PYTHON_DECLARE(result, name, parameters) static result(*name) parameters;
PYTHON_FUNCTIONS(PYTHON_DECLARE)
static PyObject *PyBool_Type, *PyFloat_Type, *PyLong_Type, *Py_False, *Py_None;

using SymbolFinder = void* (*)(const char* name);

static void find_python_symbols(SymbolFinder find) {
#define PYTHON_FIND(result, name, parameters) name = reinterpret_cast<decltype(name)>(find(#name));
  PYTHON_FUNCTIONS(PYTHON_FIND)
  PYTHON_FIND(, PyBool_Type, )
  PYTHON_FIND(, PyFloat_Type, )
  PYTHON_FIND(, PyLong_Type, )
  Py_False = PyBool_FromLong(0);
  Py_None = Py_BuildValue("");
}

// `make` gives a new reference for each position, or null.
template <class Make>
PyObject* tuple_of(Py_ssize_t count, Make make) {
  PyObject* tuple = PyTuple_New(count);
  for (Py_ssize_t position = 0; tuple && position < count; ++position) {
    PyObject* const item = make(position);
    if (!item) return Py_DecRef(tuple), nullptr;
    PyTuple_SetItem(tuple, position, item);
  }
  return tuple;
}

inline PyObject* list_of(const std::int64_t* numbers, std::int64_t count) {
  PyObject* list = PyList_New(0);
  for (std::int64_t index = 0; list && index < count; ++index) {
    PyObject* number = PyLong_FromLongLong(numbers[index]);
    if (number) PyList_Append(list, number);
    Py_DecRef(number);
  }
  return list;
}

namespace numpy {

// What follows the object header of an array.
struct Array {
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  PyObject* base;
  PyObject* dtype;
  int flags;
};
constexpr int c_contiguous = 0x1, writeable = 0x400;

struct MemoryHandler {
  char name[127];
  std::uint8_t version;
  void* context;
  void* (*malloc)(void* context, std::size_t bytes);
  void* (*calloc)(void* context, std::size_t count, std::size_t bytes);
  void* (*realloc)(void* context, void* memory, std::size_t bytes);
  void (*free)(void* context, void* memory, std::size_t bytes);
};

// Filled from NumPy's table of functions when the bridge is loaded.
static struct {
  std::size_t header_bytes;
  PyObject* array_type;
  PyObject* (*empty)(int rank, const Py_ssize_t* shape, PyObject* stolen_dtype, int fortran);
  PyObject* (*set_handler)(PyObject* handler);
} api;
constexpr int array_type_slot = 2, empty_slot = 184, set_handler_slot = 304;

inline const Array& fields(PyObject* array) {
  return *reinterpret_cast<const Array*>(reinterpret_cast<const char*>(array) + api.header_bytes);
}

}  // namespace numpy

namespace dlpack {

enum Code { signed_code = 0, unsigned_code = 1, bool_code = 6 };  // We use no others but floats.
constexpr int cpu = 1, cuda = 2, cuda_host = 3, rocm_host = 11, cuda_managed = 13;

struct Tensor {
  char* data;
  std::int32_t device_type, device_id;
  std::int32_t rank;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides;  // in elements; null if contiguous
  std::uint64_t byte_offset;
};

struct Versioned {
  std::uint32_t major, minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};
constexpr std::uint64_t read_only = 1, is_copied = 2;

// The table behind a type's `__dlpack_c_exchange_api__`, as far as we use it.
struct ExchangeApi {
  std::uint32_t major, minor;
  void *older, *allocate, *export_owned, *import_owned;
  int (*describe)(PyObject* array, Tensor* borrowed);  // may be null
};

}  // namespace dlpack
