#define RANK threadIdx.x
__device__ inline int rank_of_mine() { return RANK; }
