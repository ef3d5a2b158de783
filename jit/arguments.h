// Checks Python objects against a function's parameters, and finds the memory behind arrays.
#pragma once

#include "frame.h"
#include "python_api.h"

// As function.py packs it. An extent is a constant if positive and free if 0. Otherwise it equals
// an earlier one, and is ~(position * co_jit_max_rank + axis).
struct Parameter {
  std::int64_t code, bits, rank, written, is_stream;
  std::int64_t extents[co_jit_max_rank];
};

// Null, or a word that refusals.py turns into a message.
using Fault = const char*;
// Not a fault yet: Python may be able to make something readable of the object.
constexpr char unknown_type[] = "type";

// Any other device is a GPU's ordinal.
constexpr int host_device = -1;

// An array, whichever library it came from.
struct Tensor {
  char* data = nullptr;
  int device = host_device, rank = 0;
  const std::int64_t *shape = nullptr, *strides = nullptr;
  bool strides_count_bytes = false;
  bool has_element_type = false, contiguous = false, writable = false;
  bool is_unversioned = false;  // Such a capsule cannot say whether it is writable.
  const dlpack::Tensor* exported = nullptr;
};

inline bool is_instance(PyObject* object, PyObject* type) {
  PyObject* own = PyObject_Type(object);
  const bool answer = own == type || PyType_IsSubtype(own, type);
  Py_DecRef(own);
  return answer;
}

inline Fault read_numpy(PyObject* object, PyObject* dtype, Tensor& tensor) {
  static_assert(sizeof(Py_ssize_t) == sizeof(std::int64_t), "choreo.jit needs a 64-bit Python");
  const numpy::Array& array = numpy::fields(object);
  tensor.data = array.data;
  tensor.rank = array.rank;
  tensor.shape = reinterpret_cast<const std::int64_t*>(array.shape);
  tensor.strides = reinterpret_cast<const std::int64_t*>(array.strides);
  tensor.strides_count_bytes = true;
  const int equal = PyObject_RichCompareBool(array.dtype, dtype, Py_EQ);
  if (equal < 0) PyErr_Clear();
  tensor.has_element_type = equal > 0;
  tensor.contiguous = array.flags & numpy::c_contiguous;
  tensor.writable = array.flags & numpy::writeable;
  return nullptr;
}

inline Fault read_exported(const dlpack::Tensor& given, const Parameter& parameter, Tensor& tensor) {
  tensor.exported = &given;
  const int kind = given.device_type;
  if (kind == dlpack::cuda || kind == dlpack::cuda_managed)
    tensor.device = given.device_id;
  else if (kind != dlpack::cpu && kind != dlpack::cuda_host && kind != dlpack::rocm_host)
    return "device";
  tensor.data = given.data + given.byte_offset;
  tensor.rank = given.rank;
  tensor.shape = given.shape;
  tensor.strides = given.strides;
  tensor.has_element_type =
      given.code == parameter.code && given.bits == parameter.bits && given.lanes == 1;
  tensor.contiguous = true;
  std::uint64_t dense = 1;
  for (int axis = given.rank - 1; given.strides && axis >= 0; --axis) {
    tensor.contiguous &= given.shape[axis] == 1 || std::uint64_t(given.strides[axis]) == dense;
    dense *= std::uint64_t(given.shape[axis]);
  }
  return nullptr;
}

// The capsule is left unconsumed: it keeps the memory alive, and frees it when it dies.
inline Fault read_dlpack(PyObject* capsule, const Parameter& parameter, Tensor& tensor) {
  if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
    const auto* versioned =
        static_cast<dlpack::Versioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    if (versioned->major != 1) return "version";
    tensor.writable = !(versioned->flags & (dlpack::read_only | dlpack::is_copied));
    return read_exported(versioned->tensor, parameter, tensor);
  }
  if (!PyCapsule_IsValid(capsule, "dltensor")) return unknown_type;
  tensor.is_unversioned = true;
  const auto* given = static_cast<dlpack::Tensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  return read_exported(*given, parameter, tensor);
}

inline bool is_empty(const co_jit_value& value, std::int64_t rank) {
  for (int axis = 0; axis < rank; ++axis)
    if (!value.co_extents[axis]) return true;
  return false;
}

inline Fault take_strides(const Tensor& tensor, const Parameter& parameter, co_jit_value& value) {
  const std::int64_t unit = tensor.strides_count_bytes ? parameter.bits / 8 : 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] % unit) return "misaligned";
    value.co_strides[axis] = tensor.strides[axis] / unit;
  }
  return nullptr;
}

// Fills values[position]. The values before it are complete.
inline Fault take_buffer(const Tensor& tensor, const Parameter& parameter, co_jit_value* values,
                         Py_ssize_t position) {
  if (!tensor.has_element_type) return "dtype";
  if (tensor.rank != parameter.rank) return "rank";
  co_jit_value& value = values[position];
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const std::int64_t extent = value.co_extents[axis] = tensor.shape[axis];
    const std::int64_t stated = parameter.extents[axis];
    const std::int64_t wanted =
        stated < 0 ? values[~stated / co_jit_max_rank].co_extents[~stated % co_jit_max_rank] : stated;
    if (stated && extent != wanted) return "shape";
    if (extent < 0 || extent > INT32_MAX) return "extent";
  }
  if (is_empty(value, tensor.rank)) return nullptr;
  if (!tensor.data) return "storage";
  if (reinterpret_cast<std::uintptr_t>(tensor.data) & std::uintptr_t(parameter.bits / 8 - 1))
    return "misaligned";
  if (parameter.written && !tensor.writable)
    return tensor.is_unversioned ? "unversioned" : "read-only";
  value.co_elements = tensor.data;
  value.co_is_strided = !tensor.contiguous;
  return tensor.contiguous ? nullptr : take_strides(tensor, parameter, value);
}

inline bool is_real(const Parameter& parameter) {
  return parameter.code > dlpack::unsigned_code && parameter.code != dlpack::bool_code;
}

inline Fault take_scalar(PyObject* object, const Parameter& parameter, co_jit_value& value) {
  bool fits = true;
  if (is_real(parameter)) {
    if (!is_instance(object, PyFloat_Type) && !is_instance(object, PyLong_Type))
      return unknown_type;
    value.co_real = PyFloat_AsDouble(object);
  } else if (!is_instance(object,
                          parameter.code == dlpack::bool_code ? PyBool_Type : PyLong_Type)) {
    return unknown_type;
  } else if (parameter.code == dlpack::unsigned_code) {
    const std::uint64_t number = PyLong_AsUnsignedLongLong(object);
    value.co_integer = std::int64_t(number);
    fits = number >> (parameter.bits - 1) <= 1;
  } else {
    value.co_integer = PyLong_AsLongLong(object);
    const std::int64_t sign = value.co_integer >> (parameter.bits - 1);
    fits = sign == 0 || sign == -1;
  }
  if (fits && !PyErr_Occurred()) return nullptr;
  PyErr_Clear();
  return "range";
}
