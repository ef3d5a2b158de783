// Makes a kernel's entry point callable from Python. It is compiled once, for all kernels.
#pragma once

#include <cstdio>

#include "arguments.h"
#include "gpu_loans.h"
#include "results.h"
#include "tensors.h"

// The `self` of a call is a tuple of these, in the order of `Overload` in function.py.
enum Item {
  table_item,
  entries_item,
  dtypes_item,
  tensor_types_item,
  adapt_hook,
  mutable_hook,
  refuse_hook,
  miscounted_hook,
  fail_hook,
  locate_hook,
  report_hook,
  variant_hook,
  empty_hook,
};

struct Table {
  unsigned** alarm;
  std::int64_t count, required;  // The parameters past `required` are streams.

  static const Table& of(PyObject* binding) {
    return *reinterpret_cast<Table*>(PyBytes_AsString(PyTuple_GetItem(binding, table_item)));
  }
  const Parameter& parameter(Py_ssize_t position) const {
    return reinterpret_cast<const Parameter*>(this + 1)[position];
  }
};

// What None stands for as a `stream`.
constexpr std::int64_t current_stream = -1;

class Call {
 public:
  Call(PyObject* self, co_jit_value* storage)
      : binding(self), table(Table::of(self)), values(storage) {}

  // No destructor does this: at exit, a daemon thread is unwound without the GIL.
  void finish() { Py_DecRef(kept); }

  PyObject* run(PyObject* const* arguments, Py_ssize_t count) {
    if (count < table.required || count > table.count)
      return PyObject_CallFunction(item(miscounted_hook), "(n)", count);
    for (Py_ssize_t position = 0; position < table.count; ++position)
      if (!take(position, position < count ? arguments[position] : Py_None)) return nullptr;
    if (has_empty_array) return skip(arguments, count);
    const co_jit_entry entry = has_strided_array ? find_variant() : find_entry();
    if (!entry) return nullptr;
    if (device != host_device) return enqueue(entry, arguments, count);
    co_jit_result result = {};
    PyThreadState* thread = PyEval_SaveThread();
    entry(values, &result, nullptr);
    std::fflush(stdout);
    PyEval_RestoreThread(thread);
    return deliver(result);
  }

 private:
  PyObject* item(Item which) const { return PyTuple_GetItem(binding, which); }
  PyObject* dtype(Py_ssize_t position) const { return PyTuple_GetItem(item(dtypes_item), position); }

  // The first look-up of a device builds the code for it.
  co_jit_entry find_entry() const {
    PyObject* key = PyLong_FromLongLong(device);
    PyObject* address = key ? PyObject_GetItem(item(entries_item), key) : nullptr;
    void* const entry = address ? PyLong_AsVoidPtr(address) : nullptr;
    Py_DecRef(key);
    Py_DecRef(address);
    return reinterpret_cast<co_jit_entry>(entry);
  }

  co_jit_entry find_variant() {
    PyObject* const strides = tuple_of(table.count, [&](Py_ssize_t position) {
      const std::int64_t rank = table.parameter(position).rank;
      return numbers(values[position].co_strides, rank && values[position].co_is_strided ? rank : 0);
    });
    PyObject* address = PyObject_CallFunction(item(variant_hook), "iNN", device, shapes(), strides);
    void* const entry = address ? PyLong_AsVoidPtr(address) : nullptr;
    Py_DecRef(address);
    return reinterpret_cast<co_jit_entry>(entry);
  }

  // Python gives the empty result, or refuses the call.
  PyObject* skip(PyObject* const* arguments, Py_ssize_t count) {
    PyObject* const integers = tuple_of(table.count, [&](Py_ssize_t position) {
      const Parameter& parameter = table.parameter(position);
      const bool is_integer = !parameter.rank && !parameter.is_stream && !is_real(parameter);
      const std::int64_t number = is_integer ? values[position].co_integer : 0;
      return parameter.code == dlpack::unsigned_code
                 ? PyLong_FromUnsignedLongLong(std::uint64_t(number))
                 : PyLong_FromLongLong(number);
    });
    return PyObject_CallFunction(item(empty_hook), "iNNN", device, shapes(), integers,
                                 arrays_among(arguments, count));
  }

  static PyObject* numbers(const std::int64_t* first, std::int64_t count) {
    return tuple_of(count, [&](Py_ssize_t index) { return PyLong_FromLongLong(first[index]); });
  }

  PyObject* shapes() const {
    return tuple_of(table.count, [&](Py_ssize_t position) {
      return numbers(values[position].co_extents, table.parameter(position).rank);
    });
  }

  PyObject* arrays_among(PyObject* const* arguments, Py_ssize_t count) const {
    PyObject* arrays = PyList_New(0);
    for (Py_ssize_t position = 0; arrays && position < count; ++position)
      if (table.parameter(position).rank) PyList_Append(arrays, arguments[position]);
    return arrays;
  }

  PyObject* enqueue(co_jit_entry entry, PyObject* const* arguments, Py_ssize_t count) {
    std::int64_t stream = current_stream;
    for (Py_ssize_t position = table.count; position--;)
      if (table.parameter(position).is_stream) stream = values[position].co_integer;
    PyObject* const allocate = locate(arguments, count, stream);
    if (!allocate) return nullptr;
    for (Py_ssize_t position = 0; position < table.count; ++position)
      if (table.parameter(position).is_stream && values[position].co_integer == current_stream)
        values[position].co_integer = stream;
    Lender lender(device, reinterpret_cast<void*>(stream), table.alarm, allocate);
    for (;;) {
      co_jit_result result = {};
      lender.thread = PyEval_SaveThread();
      entry(values, &result, &lender);
      std::fflush(stdout);
      PyEval_RestoreThread(lender.thread);
      if (PyErr_Occurred()) return std::free(result.co_message), nullptr;  // of the allocator
      if (result.co_outcome != co_jit_postponed) return deliver(result);
      if (!keep(PyObject_CallFunction(item(report_hook), nullptr))) return nullptr;
    }
  }

  // Settles the call's stream, and returns the allocator of the arguments' library.
  PyObject* locate(PyObject* const* arguments, Py_ssize_t count, std::int64_t& stream) {
    if (!has_other_arrays) {
      if (stream != current_stream) return tensor_type.allocate();
      PyObject* handle = PyObject_CallFunction(tensor_type.current_stream(), "(i)", device);
      if (handle) stream = std::int64_t(PyLong_AsVoidPtr(handle));
      Py_DecRef(handle);
      return PyErr_Occurred() ? nullptr : tensor_type.allocate();
    }
    PyObject* const arrays = arrays_among(arguments, count);
    PyObject* found = keep(PyObject_CallFunction(item(locate_hook), "NiL", arrays, device, stream));
    if (!found) return nullptr;
    stream = std::int64_t(PyLong_AsVoidPtr(PyTuple_GetItem(found, 1)));
    return PyErr_Occurred() ? nullptr : PyTuple_GetItem(found, 0);
  }

  bool take(Py_ssize_t position, PyObject* given) {
    Tensor tensor;
    dlpack::Tensor described;
    const Parameter& parameter = table.parameter(position);
    PyObject* object = given;
    Fault fault = read(position, object, tensor);
    if (fault == unknown_type && parameter.rank && describe(given, described)) {
      tensor.writable = true;
      fault = read_exported(described, parameter, tensor);
      fault = fault ? fault : take_array(position, tensor);
    } else {
      has_other_arrays |= parameter.rank != 0;
    }
    if (fault == unknown_type) {
      object = keep(PyObject_CallFunction(item(adapt_hook), "nO", position, given));
      if (!object) return false;
      tensor.writable = parameter.written && is_mutable(given);
      fault = read(position, object, tensor);
    }
    if (fault) refuse(position, fault, object, tensor);
    return !fault;
  }

  Fault read(Py_ssize_t position, PyObject* object, Tensor& tensor) {
    const Parameter& parameter = table.parameter(position);
    if (parameter.is_stream && object == Py_None)
      return values[position].co_integer = current_stream, nullptr;
    if (!parameter.rank) return take_scalar(object, parameter, values[position]);
    const Fault fault = is_instance(object, numpy::api.array_type)
                            ? read_numpy(object, dtype(position), tensor)
                            : read_dlpack(object, parameter, tensor);
    return fault ? fault : take_array(position, tensor);
  }

  bool describe(PyObject* given, dlpack::Tensor& described) {
    PyObject* type = PyObject_Type(given);
    const TensorType known(PyDict_GetItem(item(tensor_types_item), type));
    Py_DecRef(type);
    if (!known || !known.describe(given, described)) return false;
    tensor_type = known;
    return true;
  }

  Fault take_array(Py_ssize_t position, const Tensor& tensor) {
    if (has_array && tensor.device != device) return "elsewhere";
    device = tensor.device;
    has_array = true;
    if (const Fault fault = take_buffer(tensor, table.parameter(position), values, position))
      return fault;
    has_strided_array |= !tensor.contiguous;
    has_empty_array |= is_empty(values[position], tensor.rank);
    return nullptr;
  }

  bool is_mutable(PyObject* given) const {
    PyObject* answer = PyObject_CallFunction(item(mutable_hook), "(O)", given);
    if (!answer) PyErr_Clear();
    const bool truth = answer && PyLong_AsLongLong(answer);
    Py_DecRef(answer);
    return truth;
  }

  // Takes over a new reference, or null, and keeps the object alive until the call ends.
  PyObject* keep(PyObject* object) {
    if (object && !kept) kept = PyList_New(0);
    const bool is_kept = object && kept && PyList_Append(kept, object) == 0;
    Py_DecRef(object);
    return is_kept ? object : nullptr;
  }

  void refuse(Py_ssize_t position, Fault fault, PyObject* object, const Tensor& tensor) {
    PyObject* so_far = PyList_New(0);
    for (Py_ssize_t each = 0; so_far && each <= position; ++each) {
      const bool is_last = each == position;
      PyObject* shape = is_last ? list_of(tensor.shape, tensor.rank)
                                : list_of(values[each].co_extents, table.parameter(each).rank);
      if (shape) PyList_Append(so_far, shape);
      Py_DecRef(shape);
    }
    const dlpack::Tensor none = {}, &exported = tensor.exported ? *tensor.exported : none;
    if (!PyErr_Occurred())
      Py_DecRef(PyObject_CallFunction(item(refuse_hook), "sOO(iii)(ii)", fault, object, so_far,
                                      exported.code, exported.bits, exported.lanes, device,
                                      tensor.device));
    Py_DecRef(so_far);
  }

  // Every part is delivered, also after a failure, as that is what frees it.
  PyObject* deliver_parts(const co_jit_result& result) {
    PyObject* tuple = PyTuple_New(result.co_rank);
    for (int position = 0; position < result.co_rank; ++position) {
      PyObject* part = deliver(static_cast<co_jit_result*>(result.co_owner)[position], position);
      if (tuple && part)
        PyTuple_SetItem(tuple, position, part);
      else
        Py_DecRef(part), Py_DecRef(tuple), tuple = nullptr;
    }
    result.co_release(result.co_owner);
    return tuple;
  }

  PyObject* deliver(const co_jit_result& result, int position = 0) {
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
        return to_array(result, dtype(table.count + position));
      case co_jit_several:
        return deliver_parts(result);
      case co_jit_borrowed:
        return static_cast<PyObject*>(result.co_owner);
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
  PyObject* kept = nullptr;
  int device = host_device;
  bool has_array = false, has_strided_array = false, has_empty_array = false;
  bool has_other_arrays = false;  // than tensors of `tensor_type`
  TensorType tensor_type;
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

// Python's own exit handlers cannot set the status, and must all run first.
CHOREO_JIT_EXPORT void choreo_jit_fail_at_exit() {
  std::atexit([] { std::fflush(nullptr), std::_Exit(EXIT_FAILURE); });
}
