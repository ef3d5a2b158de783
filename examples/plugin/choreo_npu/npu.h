// On the chip, the inner loop would be one instruction.
__co_device__ inline void npu_relu(float* row, long size, long stride) {
  for (long first = 0; first < size; first += 4)
    for (long lane = first; lane < first + 4; ++lane)
      if (row[lane * stride] < 0) row[lane * stride] = 0;
}
