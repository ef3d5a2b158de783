// What a framework, such as PyTorch, lends to one call of a stream-ordered function.
#pragma once

#include <cstdint>

namespace choreo::detail {

// Device memory, and the framework's object that owns it. No owner means that there is no room.
struct co_loan {
  void* co_memory;
  void* co_owner;
};

// A plain struct, as the framework's side may come from another C++ compiler.
struct co_caller {
  int co_device;
  void* co_stream;
  // Where all libraries of the process find the word of pinned memory that a kernel sets when it
  // logs something. The first one that needs the word allocates it.
  unsigned** co_alarm;

  // Loans are ordered by `co_stream`: one may be given back while work there still uses it.
  co_loan (*co_borrow)(co_caller*, std::int64_t co_bytes);
  co_loan (*co_borrow_result)(co_caller*, const char* co_element_type, int co_rank,
                              const std::int64_t* co_extents);
  void (*co_give_back)(co_caller*, void* co_owner);
};

}  // namespace choreo::detail
