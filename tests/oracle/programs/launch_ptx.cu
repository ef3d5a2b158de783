// Launches one kernel of a PTX file; launching.py is its only caller.
//
//   launch_ptx FILE KERNEL BLOCKS_X BLOCKS_Y THREADS SHARED_BYTES ARGUMENT...
//
// An argument is `number N`, `pointer FILE`, or `map FILE TYPE SWIZZLE RANK` and then an extent, a
// stride and a box for each dimension. The files get what the kernel left in their memory.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

namespace {

char** next_word;
std::string word() { return *next_word++; }
long long number() { return std::atoll(*next_word++); }

void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorName(status));
  std::exit(1);
}

std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Buffer {
  explicit Buffer(const std::string& file) : path(file), bytes(contents_of(file)) {
    require(cudaMalloc(&on_device, bytes.size()));
    require(cudaMemcpy(on_device, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
  }
  void save() {
    require(cudaMemcpy(bytes.data(), on_device, bytes.size(), cudaMemcpyDeviceToHost));
    std::ofstream(path, std::ios::binary) << bytes;
  }

  std::string path, bytes;
  void* on_device;
};

void encode(CUtensorMap* map, void* base) {
  const auto type = CUtensorMapDataType(number());
  const auto swizzle = CUtensorMapSwizzle(number());
  const int rank = int(number());
  std::vector<cuuint64_t> extents, strides;
  std::vector<cuuint32_t> box, steps(rank, 1);
  for (int dim = 0; dim < rank; ++dim) {
    extents.push_back(number());
    strides.push_back(number());
    box.push_back(cuuint32_t(number()));
  }
  void* function;
  require(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, 0));
  const CUresult refusal = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function)(
      map, type, rank, base, extents.data(), strides.data() + 1, box.data(), steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  require(refusal ? cudaErrorInvalidValue : cudaSuccess);
}

union Argument {
  long long number;
  void* pointer;
  CUtensorMap map;
};

}  // namespace

int main(int, char** words) {
  next_word = words + 1;
  cudaLibrary_t library;
  cudaKernel_t kernel;
  require(cudaLibraryLoadData(&library, contents_of(word()).c_str(), 0, 0, 0, 0, 0, 0));
  require(cudaLibraryGetKernel(&kernel, library, word().c_str()));
  const dim3 blocks{unsigned(number()), unsigned(number())}, threads{unsigned(number())};
  const int shared_bytes = int(number());

  std::vector<Buffer> buffers;
  std::deque<Argument> arguments;
  std::vector<void*> addresses;
  while (*next_word) {
    const std::string kind = word();
    Argument& argument = arguments.emplace_back();
    addresses.push_back(&argument);
    if (kind == "number") argument.number = number();
    else if (kind == "pointer") argument.pointer = buffers.emplace_back(word()).on_device;
    else encode(&argument.map, buffers.emplace_back(word()).on_device);
  }
  require(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  require(cudaLaunchKernel(kernel, blocks, threads, addresses.data(), shared_bytes, nullptr));
  require(cudaDeviceSynchronize());
  for (Buffer& buffer : buffers) buffer.save();
}
