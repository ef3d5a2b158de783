/* What a driver implements so that Choreo kernels run on its DMA engine. It is C and C++. */
#ifndef CHOREO_DMA_H
#define CHOREO_DMA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CHOREO_DMA_MOST_DIMENSIONS 8

/* It is no enum type, since compilers for small cores disagree on their size. */
typedef uint32_t choreo_space;
enum { CHOREO_GLOBAL, CHOREO_SHARED, CHOREO_LOCAL };

/* A box of elements to copy. Dimensions come outermost first, and strides count bytes. */
typedef struct choreo_dma_descriptor {
  void* destination; /* With padding, where the first element of the padding goes. */
  const void* source;
  choreo_space destination_space, source_space;
  uint32_t element_bytes; /* 1, 2, 4 or 8 */
  uint32_t rank;
  uint32_t size[CHOREO_DMA_MOST_DIMENSIONS]; /* in elements, at least 1, without the padding */
  ptrdiff_t destination_stride[CHOREO_DMA_MOST_DIMENSIONS];
  ptrdiff_t source_stride[CHOREO_DMA_MOST_DIMENSIONS];
  /* Elements of `pad_value` to write on both sides of the box. All 0 unless the machine pads. */
  uint32_t pad_before[CHOREO_DMA_MOST_DIMENSIONS], pad_after[CHOREO_DMA_MOST_DIMENSIONS];
  unsigned char pad_value[8]; /* starts with one element, as it lies in memory */
  const char* attributes;     /* those of the DMA in the IR, as text; or null */
} choreo_dma_descriptor;

/* Starts a transfer, or queues it behind the channel's earlier ones. It may block until there is
   room. The descriptor is gone once this returns. */
void choreo_dma_start(unsigned channel, const choreo_dma_descriptor* descriptor);

/* Returns once all the channel's transfers have ended and the core can see their data. */
void choreo_dma_wait(unsigned channel);

/* The first byte of the local or shared scratchpad, aligned to 8 and to the machine's alignment. */
void* choreo_scratchpad_base(choreo_space space);

/* The rest is only called by a freestanding build. */

/* A check has failed. This must not return. Transfers may still be in flight. */
void choreo_fail(const char* message);

/* For a kernel that prints or warns: a piece of the text. */
void choreo_write(const char* text, size_t length);

/* For a kernel that declares or returns a global buffer: memory that the engine reaches, aligned as
   a scratchpad is; or null. */
void* choreo_allocate(size_t bytes);
void choreo_release(void* memory);

#ifdef __cplusplus
}
#endif

#endif
