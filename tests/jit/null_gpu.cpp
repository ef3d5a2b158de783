// For call_cost.py: a CUDA runtime that does nothing, and CPU tensors that claim to be on a GPU.
#include <cstdint>
#include <cstring>

#define SUCCEEDS(name) \
  int name() { return 0; }

extern "C" {

SUCCEEDS(__cudaGetKernel) SUCCEEDS(__cudaInitModule) SUCCEEDS(__cudaLaunchKernel)
SUCCEEDS(__cudaPopCallConfiguration) SUCCEEDS(__cudaRegisterFatBinary)
SUCCEEDS(__cudaRegisterFatBinaryEnd) SUCCEEDS(__cudaRegisterFunction)
SUCCEEDS(__cudaUnregisterFatBinary) SUCCEEDS(cudaDeviceGetAttribute)
SUCCEEDS(cudaDeviceSynchronize) SUCCEEDS(cudaEventCreateWithFlags) SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaFree) SUCCEEDS(cudaFuncGetAttributes)
SUCCEEDS(cudaFuncSetAttribute) SUCCEEDS(cudaGetErrorString) SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaHostAlloc) SUCCEEDS(cudaHostRegister) SUCCEEDS(cudaHostUnregister)
SUCCEEDS(cudaLaunchKernel) SUCCEEDS(cudaMalloc) SUCCEEDS(cudaMemcpy)
SUCCEEDS(cudaPointerGetAttributes) SUCCEEDS(cudaSetDevice) SUCCEEDS(cudaStreamIsCapturing)
SUCCEEDS(cudaStreamSynchronize) SUCCEEDS(cudaStreamWaitEvent)
SUCCEEDS(cudaThreadExchangeStreamCaptureMode) SUCCEEDS(cudaLaunchKernelExC)
int cudaGetDevice(int* device) { return *device = 0; }

void* PyCapsule_GetPointer(void* capsule, const char* name);
void* PyCapsule_New(void* pointer, const char* name, void* destructor);

// DLPack's exchange API, changed to say that each tensor is on the first GPU.
void* claim_gpu(void* capsule) {
  static struct {
    void* others[5];
    int (*describe)(void* tensor, std::int32_t* described);
  } real, changed;
  std::memcpy(&real, PyCapsule_GetPointer(capsule, "dlpack_exchange_api"), sizeof real);
  changed = real;
  changed.describe = [](void* tensor, std::int32_t* described) {
    const int status = real.describe(tensor, described);
    described[2] = 2, described[3] = 0;  // the device's type and ordinal
    return status;
  };
  return PyCapsule_New(&changed, "dlpack_exchange_api", nullptr);
}

}  // extern "C"
