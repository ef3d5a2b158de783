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
    """The buffer size from which the runtime really uses streaming stores."""
    widest_collected_row: int = 127
    """In elements. A longer row is streamed by itself."""
    collected_bytes: int = 64
    """Of each column of a tile that collects short rows: a cache line."""
    fewest_interleaved_terms: int = 16
    interleaved_terms: int = 64
    """How many terms of one row's ordered sum are added before moving to the next row."""
    prefetched_bytes: int = 1024
    """The software prefetch distance, for loads that hardware prefetch would not keep up with."""
    sweep_bytes: int = 16 << 10
    """The widest strip of columns: long contiguous runs, with sums that still fit in L1."""
    batch_bytes: int = 512
    """The most neighbouring elements that a batch of strided tiles takes of each row."""
    most_tabulated_columns: int = 16 << 10
    fewest_copied_elements: int = 256
    fewest_transposed_visits: int = 4
    most_unrolled_accesses: int = 160
    enough_instances: int = 128
    """With this many outer instances, the cores are busy without parallelising inner levels."""
    least_threaded_work: int = 20_000
    """Scalar operations below which starting threads costs more than it saves."""
    least_spread_work: int = 500_000
    trusts_work_estimates: bool = True
    """If not, every region starts threads."""
    least_contraction: int = 1 << 16
    """Multiply-adds below which plain loops beat the kernel. In a batch, an eighth of this."""
    fewest_contracted_terms: int = 8
    fewest_contracted_rows: int = 4
    contraction_cache_bytes: int = 1 << 20
    """The cache budget for the blocks of a contraction: the size of L2."""
    strip: int = 64
    light_strip: int = 2048
    """How many instances form one strip: `strip` if they have long loops, else `light_strip`."""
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
    """A launch with only this many blocks leaves a GPU mostly idle."""
    enough_threads: int = 1 << 16
    """This many threads, each with a few loads in flight, saturate memory bandwidth."""
    shortest_row: int = 32
    """The shortest row that a team reduces, or keeps in shared memory."""
    longest_warp_row: int = 1024
    cached_row_bytes: int = 64 << 10
    """The most bytes of rows that a block caches. More would lower occupancy too far."""
    staged_tile: int = 64
    shortest_tiled_axis: int = 16
    fewest_tile_threads: int = 64
    """Register tiles are kept small enough to leave a block this many threads."""
    fewest_widened_instances: int = 16
    largest_local: int = 2048
    """The most bytes of one buffer that a thread keeps in registers or local memory."""
    local_per_kernel: int = 2048
    """Kept small, as the driver reserves a stack for each of some 270,000 resident threads."""
    largest_bounded_extent: int = 1 << 16
    most_reserved_bytes: int = 64 << 20
    """What a launch sets aside for each block, for a buffer that may turn out not to need it."""
    ring_stages: int = 4
    """A consumer holds two stages while its passes overlap; two more hide the load latency."""
    band: int = 16
    """Rows of tiles. The blocks that run together then cover a square, and share loads in L2."""
    cluster: int = 2
    other_registers: int = 32
    """A guess at the registers that a thread needs besides its fragments."""
    most_shared_bytes: int = 1 << 40
    """A cap on the shared memory planned per block, to leave room for other resident blocks."""

    def for_processor(self, processor: Processor) -> "Tuning":
        width = processor.vector_bytes
        return self._replace(
            lane_bytes=4 * width,
            register_bytes=processor.vector_registers * 3 // 4 * width,
            contraction_cache_bytes=processor.second_cache_bytes,
        )
