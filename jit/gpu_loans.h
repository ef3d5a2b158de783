// Lends a call the device memory of PyTorch or CuPy. The call runs without the GIL.
#pragma once

#include <unistd.h>

#include "../runtime/choreo/caller.h"
#include "python_api.h"

class Lender : public choreo::detail::co_caller {
 public:
  // `allocator` is the `allocate` of gpu_arrays.py.
  Lender(int device, void* stream, unsigned** alarm, PyObject* allocator)
      : co_caller{device, stream, alarm, borrow, borrow_result, give_back},
        allocate(allocator) {}

  PyThreadState* thread = nullptr;

 private:
  using Loan = choreo::detail::co_loan;

  static Loan borrow(co_caller* caller, std::int64_t bytes) {
    return static_cast<Lender*>(caller)->lend(1, &bytes, "u8");
  }
  static Loan borrow_result(co_caller* caller, const char* type, int rank,
                            const std::int64_t* extents) {
    return static_cast<Lender*>(caller)->lend(rank, extents, type);
  }
  static void give_back(co_caller* caller, void* owner) {
    static_cast<Lender*>(caller)->with_gil([=] { Py_DecRef(static_cast<PyObject*>(owner)); });
  }

  // If Python raises, the exception stays set until the call has unwound.
  Loan lend(int rank, const std::int64_t* extents, const char* type) {
    Loan loan = {};
    with_gil([&] {
      PyObject* made = PyObject_CallFunction(allocate, "NsiK", list_of(extents, rank), type,
                                             co_device, std::uint64_t(co_stream));
      if (!made) return;
      PyObject* array = PyTuple_GetItem(made, 0);
      Py_IncRef(array);
      loan = {PyLong_AsVoidPtr(PyTuple_GetItem(made, 1)), array};
      Py_DecRef(made);
    });
    return loan;
  }

  template <class Work>
  void with_gil(Work work) {
    try {
      PyEval_RestoreThread(thread);
      work();
      thread = PyEval_SaveThread();
    } catch (...) {  // At exit Python unwinds a daemon thread here, which would abort the process.
      for (;;) pause();
    }
  }

  PyObject* allocate;
};
