// Runs one kernel of a batch: `batch NUMBER FILE`. The file holds its buffers, before and after.
#include <fstream>

namespace runner {

class Buffers {
 public:
  explicit Buffers(const char* file_name) : name(file_name), file(name, std::ios::binary) {}

  template <class T, size_t R>
  choreo::spanned_view<T, R> next(const choreo::mdspan<R>& shape) {
    size_t bytes = sizeof(T);
    for (size_t extent : shape) bytes *= extent;
    std::vector<char>& memory = memories.emplace_back(bytes);
    file.read(memory.data(), bytes);
    return choreo::make_spanview<R>(reinterpret_cast<T*>(memory.data()), shape);
  }

  void save() {
    std::ofstream results(name, std::ios::binary);
    for (const auto& memory : memories) results.write(memory.data(), memory.size());
  }

 private:
  const char* name;
  std::ifstream file;
  std::vector<std::vector<char>> memories;
};

using Kernel = void (*)(Buffers&);

inline int run(const Kernel* kernels, char** arguments) {
  Buffers buffers(arguments[2]);
  try {
    kernels[atoi(arguments[1])](buffers);
  } catch (const std::exception& failure) {
    fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
  buffers.save();
  return 0;
}

}  // namespace runner
