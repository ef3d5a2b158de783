// What tests put in place of the C library's functions, in code that came from MLIR.
namespace hooks {

inline char messages[1 << 14];
inline FILE* const log = stderr = fmemopen(messages, sizeof messages, "w");
inline long live_buffers = 0;

// After a call that returns, only a buffer result may still be allocated.
struct LeakCheck {
  long results;
  ~LeakCheck() {
    if (!std::uncaught_exceptions() && live_buffers != results) printf("\n@failure [leak]");
  }
};

extern "C" void* hooked_malloc(size_t bytes) {
  ++live_buffers;
  void* buffer = malloc(bytes);
  return buffer ? memset(buffer, 0xff, bytes) : nullptr;
}

extern "C" void hooked_free(void* buffer) {
  --live_buffers;
  free(buffer);
}

// A failed check throws, as it does in C++.
extern "C" void hooked__Exit(int) {
  const std::string text(messages, ftell(stderr) - 1);
  rewind(stderr);
  throw choreo::check_failure(text);
}

}  // namespace hooks
