// Makes a kernel's entry point callable from Python. It is compiled once, for all kernels.
#pragma once

#include <cstdio>

#include "arguments.h"
#include "results.h"

// The `self` of a call is a tuple of these. The hooks are the methods of `Hooks` in function.py.
enum Item {
  table_item,
  dtypes_item,
  adapt_hook,
  mutable_hook,
  refuse_hook,
  miscounted_hook,
  fail_hook,
};

struct Table {
  co_jit_entry entry;
  std::int64_t count;

  static const Table& of(PyObject* binding) {
    return *reinterpret_cast<Table*>(PyBytes_AsString(PyTuple_GetItem(binding, table_item)));
  }
  const Parameter& parameter(Py_ssize_t position) const {
    return reinterpret_cast<const Parameter*>(this + 1)[position];
  }
};

class Call {
 public:
  Call(PyObject* self, co_jit_value* storage)
      : binding(self), table(Table::of(self)), values(storage) {}

  // No destructor does this: at exit, a daemon thread is unwound without the GIL.
  void finish() { Py_DecRef(adapted); }

  PyObject* run(PyObject* const* arguments, Py_ssize_t count) {
    if (count != table.count) return PyObject_CallFunction(item(miscounted_hook), "(n)", count);
    for (Py_ssize_t position = 0; position < count; ++position)
      if (!take(position, arguments[position])) return nullptr;
    co_jit_result result = {};
    PyThreadState* thread = PyEval_SaveThread();
    table.entry(values, &result);
    std::fflush(stdout);
    PyEval_RestoreThread(thread);
    return deliver(result);
  }

 private:
  PyObject* item(Item which) const { return PyTuple_GetItem(binding, which); }
  PyObject* dtype(Py_ssize_t position) const { return PyTuple_GetItem(item(dtypes_item), position); }

  bool take(Py_ssize_t position, PyObject* given) {
    Tensor tensor;
    PyObject* object = given;
    Fault fault = read(position, object, tensor);
    if (fault == unknown_type) {
      if (!(object = adapt(position, given))) return false;
      tensor.writable = table.parameter(position).written && is_mutable(given);
      fault = read(position, object, tensor);
    }
    if (fault) refuse(position, fault, object, tensor);
    return !fault;
  }

  Fault read(Py_ssize_t position, PyObject* object, Tensor& tensor) {
    const Parameter& parameter = table.parameter(position);
    if (!parameter.rank) return take_scalar(object, parameter, values[position]);
    const Fault fault = is_instance(object, numpy::api.array_type)
                            ? read_numpy(object, dtype(position), tensor)
                            : read_dlpack(object, parameter, tensor);
    return fault ? fault : take_buffer(tensor, parameter, values, position);
  }

  bool is_mutable(PyObject* given) const {
    PyObject* answer = PyObject_CallFunction(item(mutable_hook), "(O)", given);
    if (!answer) PyErr_Clear();
    const bool truth = answer && PyLong_AsLongLong(answer);
    Py_DecRef(answer);
    return truth;
  }

  // What Python makes of an object, kept alive until the call ends.
  PyObject* adapt(Py_ssize_t position, PyObject* given) {
    if (!adapted && !(adapted = PyList_New(0))) return nullptr;
    PyObject* object = PyObject_CallFunction(item(adapt_hook), "nO", position, given);
    const bool kept = object && PyList_Append(adapted, object) == 0;
    Py_DecRef(object);
    return kept ? object : nullptr;
  }

  void refuse(Py_ssize_t position, Fault fault, PyObject* object, const Tensor& tensor) {
    PyObject* shapes = PyList_New(0);
    for (Py_ssize_t each = 0; shapes && each <= position; ++each) {
      const bool is_last = each == position;
      PyObject* shape = is_last ? list_of(tensor.shape, tensor.rank)
                                : list_of(values[each].co_extents, table.parameter(each).rank);
      if (shape) PyList_Append(shapes, shape);
      Py_DecRef(shape);
    }
    const dlpack::Tensor none = {}, &exported = tensor.exported ? *tensor.exported : none;
    if (!PyErr_Occurred())
      Py_DecRef(PyObject_CallFunction(item(refuse_hook), "sOO(iii)", fault, object, shapes,
                                      exported.code, exported.bits, exported.lanes));
    Py_DecRef(shapes);
  }

  static PyObject* list_of(const std::int64_t* numbers, std::int64_t count) {
    PyObject* list = PyList_New(0);
    for (std::int64_t index = 0; list && index < count; ++index) {
      PyObject* number = PyLong_FromLongLong(numbers[index]);
      if (number) PyList_Append(list, number);
      Py_DecRef(number);
    }
    return list;
  }

  PyObject* deliver(const co_jit_result& result) {
    const co_jit_value& value = result.co_value;
    switch (result.co_outcome) {
      case co_jit_nothing:
        return Py_BuildValue("");
      case co_jit_bool:
        return PyBool_FromLong(value.co_integer != 0);
      case co_jit_signed:
        return PyLong_FromLongLong(value.co_integer);
      case co_jit_unsigned:
        return PyLong_FromUnsignedLongLong(std::uint64_t(value.co_integer));
      case co_jit_real:
        return PyFloat_FromDouble(value.co_real);
      case co_jit_buffer:
        return to_array(result, dtype(table.count));
      default:
        PyObject* raised = PyObject_CallFunction(
            item(fail_hook), "iy", result.co_outcome - co_jit_failed_check, result.co_message);
        std::free(result.co_message);
        return raised;
    }
  }

  PyObject* binding;
  const Table& table;
  co_jit_value* values;
  PyObject* adapted = nullptr;
};

inline PyObject* call_kernel(PyObject* binding, PyObject* const* arguments, Py_ssize_t count) {
  void* storage = __builtin_alloca(sizeof(co_jit_value) * std::size_t(Table::of(binding).count + 1));
  Call call(binding, static_cast<co_jit_value*>(storage));
  PyObject* result = call.run(arguments, count);
  call.finish();
  return result;
}

CHOREO_JIT_EXPORT void choreo_jit_start(SymbolFinder find, PyObject* numpy_api,
                                        std::size_t header_bytes) {
  find_python_symbols(find);
  void** slots = static_cast<void**>(PyCapsule_GetPointer(numpy_api, nullptr));
  if (!slots) return;
  auto& api = numpy::api;
  api.header_bytes = header_bytes;
  api.array_type = static_cast<PyObject*>(slots[numpy::array_type_slot]);
  api.empty = reinterpret_cast<decltype(api.empty)>(slots[numpy::empty_slot]);
  api.set_handler = reinterpret_cast<decltype(api.set_handler)>(slots[numpy::set_handler_slot]);
}

CHOREO_JIT_EXPORT PyObject* choreo_jit_bind(PyObject* binding) {
  static PyMethodDef method = {"kernel", call_kernel, METH_FASTCALL, nullptr};
  return PyCFunction_NewEx(&method, binding, nullptr);
}
