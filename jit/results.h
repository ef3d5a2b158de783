// Turns a returned buffer into a NumPy array that owns its memory.
#pragma once

#include <cstdlib>
#include <cstring>

#include "frame.h"
#include "python_api.h"

// Below this, copying is quicker than installing an allocator.
constexpr std::size_t smallest_adopted = 16384;

// A NumPy allocator (NEP 49) for one array. Its first allocation is the kernel's own buffer.
struct Adoption {
  numpy::MemoryHandler handler;
  co_jit_result result;
  bool handed_out;

  static Adoption& of(void* context) { return *static_cast<Adoption*>(context); }
  bool holds(void* memory) const {
    return result.co_owner && memory == result.co_value.co_elements;
  }
  void release() {
    if (result.co_owner) result.co_release(result.co_owner);
    result.co_owner = nullptr;
  }

  static void* allocate(void* context, std::size_t bytes) {
    Adoption& self = of(context);
    if (self.handed_out || bytes != self.result.co_bytes) return std::malloc(bytes);
    self.handed_out = true;
    return self.result.co_value.co_elements;
  }
  static void* allocate_zeroed(void*, std::size_t count, std::size_t bytes) {
    return std::calloc(count, bytes);
  }
  static void* resize(void* context, void* memory, std::size_t bytes) {
    Adoption& self = of(context);
    if (!self.holds(memory)) return std::realloc(memory, bytes);
    void* moved = std::malloc(bytes);
    if (!moved) return nullptr;
    std::memcpy(moved, memory, bytes < self.result.co_bytes ? bytes : self.result.co_bytes);
    self.release();
    return moved;
  }
  static void deallocate(void* context, void* memory, std::size_t) {
    if (of(context).holds(memory)) return of(context).release();
    std::free(memory);
  }
  static void destroy(PyObject* capsule) {
    void* self = PyCapsule_GetPointer(capsule, "mem_handler");
    of(self).release();
    std::free(self);
  }
};

inline PyObject* empty_array(const co_jit_result& result, PyObject* dtype) {
  Py_ssize_t shape[co_jit_max_rank];
  for (int axis = 0; axis < result.co_rank; ++axis) shape[axis] = result.co_value.co_extents[axis];
  Py_IncRef(dtype);
  return numpy::api.empty(result.co_rank, shape, dtype, 0);
}

// A capsule that has taken over the result's memory, or null after releasing that memory.
inline PyObject* adopting_handler(const co_jit_result& result) {
  if (auto* self = static_cast<Adoption*>(std::malloc(sizeof(Adoption)))) {
    *self = {{"choreo", 1, self, Adoption::allocate, Adoption::allocate_zeroed, Adoption::resize,
              Adoption::deallocate},
             result,
             false};
    if (PyObject* capsule = PyCapsule_New(self, "mem_handler", Adoption::destroy)) return capsule;
    std::free(self);
  }
  result.co_release(result.co_owner);
  return PyErr_NoMemory();
}

inline PyObject* to_array(const co_jit_result& result, PyObject* dtype) {
  if (result.co_bytes < smallest_adopted) {
    PyObject* array = empty_array(result, dtype);
    if (array && result.co_bytes)
      std::memcpy(numpy::fields(array).data, result.co_value.co_elements, result.co_bytes);
    result.co_release(result.co_owner);
    return array;
  }
  PyObject* handler = adopting_handler(result);
  PyObject* usual = handler ? numpy::api.set_handler(handler) : nullptr;
  PyObject* array = usual ? empty_array(result, dtype) : nullptr;
  if (usual) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    Py_DecRef(numpy::api.set_handler(usual));
    PyErr_Restore(type, error, traceback);
  }
  Py_DecRef(usual);
  Py_DecRef(handler);
  return array;
}
