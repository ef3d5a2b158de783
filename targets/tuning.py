"""The constants by which passes decide whether a transformation pays. None affects a result."""

from typing import NamedTuple

from .processor import Processor

STAGES = range(2, 9)
"""How deep `--pipeline` can buffer a load."""
CHOSEN = -1
"""The value of an option that is left to the compiler."""


class Tuning(NamedTuple):
    # CPUs
    lane_bytes: int = 256
    """Four vectors: enough independent sums to keep the arithmetic units busy."""
    register_bytes: int = 1536
    """Three quarters of the vector registers; the rest hold operands."""
    fewest_lanes: int = 8
    fewest_vectorized_trips: int = 16
    fewest_extreme_trips: int = 32
    fewest_streamed_trips: int = 128
    least_streamed_buffer: int = 4 << 20
    least_streamed_row: int = 256
    least_collected_buffer: int = 12 << 20
    """The size from which the run time does stream."""
    widest_collected_row: int = 127
    """In elements. A longer row is streamed by itself."""
    collected_bytes: int = 64
    """Of each column of a tile that collects short rows: a cache line."""
    fewest_interleaved_terms: int = 16
    interleaved_terms: int = 64
    """How far along its row each ordered sum goes before the next row has its turn."""
    prefetched_bytes: int = 1024
    """How far ahead loads are asked for, where hardware prefetch would not keep up."""
    sweep_bytes: int = 16 << 10
    """The widest strip of columns: long runs of memory, whose sums stay in the first cache."""
    batch_bytes: int = 512
    """The most neighbouring elements that a batch of strided tiles takes of each row."""
    most_tabulated_columns: int = 16 << 10
    fewest_copied_elements: int = 256
    fewest_transposed_visits: int = 4
    most_unrolled_accesses: int = 160
    enough_instances: int = 128
    """With this many to share out, inner levels need not help to fill the cores."""
    least_threaded_work: int = 20_000
    """Scalar operations below which starting threads costs more than it saves."""
    least_spread_work: int = 500_000
    trusts_work_estimates: bool = True
    """If not, every region starts threads."""
    least_contraction: int = 1 << 16
    """Multiply-adds below which loops beat the kernel's set-up; for one of a batch, an eighth."""
    fewest_contracted_terms: int = 8
    fewest_contracted_rows: int = 4
    contraction_cache_bytes: int = 1 << 20
    """What the blocks of a contraction share: the second cache."""
    strip: int = 64
    light_strip: int = 2048
    """Instances that run as one loop: with long loops in them, and without."""
    largest_on_stack: int = 4096
    stack_per_function: int = 32 << 10

    # GPUs
    usual_threads: int = 256
    team_tile: int = 64
    """From this many elements on, a team moves a tile faster than a thread."""
    smallest_team_copy: int = 8
    smallest_square: int = 8
    offloaded_tile: int = 4096
    """The elements that one block moves of a copy or fill that stands outside the regions."""
    fewest_spread_trips: int = 16
    few_blocks: int = 256
    """So many leave a GPU mostly idle."""
    enough_threads: int = 1 << 16
    """So many, with a few loads in flight each, keep the memory bus busy."""
    shortest_row: int = 32
    """That a team reduces, or keeps in shared memory."""
    longest_warp_row: int = 1024
    cached_row_bytes: int = 64 << 10
    """For a block. With more, too few blocks share a multiprocessor."""
    staged_tile: int = 64
    shortest_tiled_axis: int = 16
    fewest_tile_threads: int = 64
    """Register tiles are no larger than leaves a block so many threads."""
    fewest_widened_instances: int = 16
    largest_local: int = 2048
    """The most bytes of one buffer that a thread keeps in registers or local memory."""
    local_per_kernel: int = 2048
    """The driver keeps a kernel's stack for every thread that the device can hold: 270,000."""
    largest_bounded_extent: int = 1 << 16
    most_reserved_bytes: int = 64 << 20
    """What a launch sets aside for each block, for a buffer that may turn out not to need it."""
    ring_stages: int = 4
    """A consumer holds two while its passes overlap, and two more cover the latency of a load."""
    band: int = 16
    """Rows of tiles. The blocks that run together then cover a square, and share loads in L2."""
    cluster: int = 2
    other_registers: int = 32
    """A guess at the registers that a thread needs besides its fragments."""
    most_shared_bytes: int = 1 << 40
    """Plan as if a block had no more than this, to leave room for others beside it."""

    def for_processor(self, processor: Processor) -> "Tuning":
        width = processor.vector_bytes
        return self._replace(
            lane_bytes=4 * width,
            register_bytes=processor.vector_registers * 3 // 4 * width,
            contraction_cache_bytes=processor.second_cache_bytes,
        )
