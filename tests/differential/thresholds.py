"""Generated programs are too small for many optimisations to pay, but must be right with them."""

EAGER = tuple(
    {
        "least_streamed_buffer": 0,
        "least_streamed_row": 0,
        "interleaved_terms": 4,
        "least_collected_buffer": 0,
        "collected_bytes": 16,
        "batch_bytes": 16,
        "sweep_bytes": 32,
        "least_spread_work": 0,
        "fewest_interleaved_terms": 2,
        "lane_bytes": 32,
        "largest_on_stack": 0,
        "fewest_copied_elements": 0,
        "fewest_extreme_trips": 2,
        "enough_instances": 3,
        "strip": 4,
        "light_strip": 8,
        "fewest_streamed_trips": 2,
        "fewest_transposed_visits": 0,
        "fewest_lanes": 2,
        "most_unrolled_accesses": 0,
        "fewest_vectorized_trips": 2,
        "least_contraction": 0,
        "fewest_contracted_terms": 1,
        "fewest_contracted_rows": 1,
        "contraction_cache_bytes": 128,
        "trusts_work_estimates": False,
    }.items()
)
