// Reads a PyTorch tensor through DLPack's C exchange API, which makes no capsule.
#pragma once

#include "python_api.h"

// A `TensorType` of gpu_arrays.py.
class TensorType {
 public:
  explicit TensorType(PyObject* fields = nullptr) : tuple(fields) {}
  explicit operator bool() const { return tuple; }

  PyObject* current_stream() const { return PyTuple_GetItem(tuple, 2); }
  PyObject* allocate() const { return PyTuple_GetItem(tuple, 3); }

  // False for a tensor that is unusual in any way. Python then converts or refuses it.
  bool describe(PyObject* tensor, dlpack::Tensor& described) const {
    static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
    static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
    const auto* const api = static_cast<dlpack::ExchangeApi*>(
        PyCapsule_GetPointer(PyTuple_GetItem(tuple, 0), "dlpack_exchange_api"));
    const bool is_usual = api && api->major == 1 && api->describe &&
                          (is_false(PyObject_GetAttr(tensor, requires_grad)) || !records_gradients()) &&
                          is_false(PyObject_CallMethodObjArgs(tensor, is_neg, nullptr)) &&
                          api->describe(tensor, &described) == 0;
    if (!is_usual) PyErr_Clear();
    return is_usual;
  }

 private:
  bool records_gradients() const {
    return PyErr_Occurred() || !is_false(PyObject_CallFunction(PyTuple_GetItem(tuple, 1), nullptr));
  }

  static bool is_false(PyObject* answer) {
    Py_DecRef(answer);
    return answer == Py_False;
  }

  PyObject* tuple;
};
