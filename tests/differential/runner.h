// Runs the calls on its standard input, each in a process of its own, and prints what they did.
#include <sys/wait.h>
#include <unistd.h>

namespace runner {

struct Arguments {
  std::vector<char*> pointers;
  std::vector<size_t> numbers;
};

inline void print_bytes(const void* data, size_t count) {
  for (size_t n = 0; n < count; ++n) printf("%02x", static_cast<const unsigned char*>(data)[n]);
}

template <class T, size_t R>
choreo::spanned_view<T, R> view(const Arguments& arguments, int pointer, int first_extent) {
  choreo::mdspan<R> shape{};
  for (size_t axis = 0; axis < R; ++axis) shape[axis] = arguments.numbers[first_extent + axis];
  return choreo::make_spanview<R>(reinterpret_cast<T*>(arguments.pointers[pointer]), shape);
}

// Its strides follow its extents.
template <class T, size_t R>
choreo::detail::co_strided_view<T, R> strided_view(const Arguments& arguments, int pointer,
                                                   int first_extent) {
  return {view<T, R>(arguments, pointer, first_extent),
          reinterpret_cast<const choreo::s64*>(&arguments.numbers[first_extent + R])};
}

template <class T, size_t R>
void print_result(const choreo::spanned_data<T, R>& result) {
  printf("\n@result ");
  for (size_t extent : result.shape()) printf("%zu ", extent);
  print_bytes(result.data(), result.bytes());
}

using Function = void (*)(const Arguments&);

inline size_t read_number() {
  size_t number = 0;
  if (fread(&number, sizeof number, 1, stdin) != 1) exit(0);
  return number;
}

inline void serve(const Function* functions) {
  while (true) {
    const Function function = functions[read_number()];
    std::vector<std::vector<char>> memories(read_number());
    for (auto& memory : memories) {
      memory.resize(read_number());
      if (fread(memory.data(), 1, memory.size(), stdin) != memory.size()) exit(1);
    }
    Arguments arguments;
    arguments.pointers.resize(read_number());
    for (char*& pointer : arguments.pointers) {
      pointer = memories[read_number()].data();
      pointer += read_number();
    }
    arguments.numbers.resize(read_number());
    for (size_t& number : arguments.numbers) number = read_number();
    if (fork() == 0) {
      alarm(60);
      try {
        function(arguments);
      } catch (const choreo::check_failure& failure) {
        printf("\n@failure %s", failure.what());
      } catch (...) {
        printf("\n@failure [thrown]");
      }
      for (auto& memory : memories) {
        printf("\n@memory ");
        print_bytes(memory.data(), memory.size());
      }
      fflush(stdout);
      _exit(0);
    }
    int status = 0;
    wait(&status);
    printf("\n@status %d\n@end\n", status);
    fflush(stdout);
  }
}

}  // namespace runner
