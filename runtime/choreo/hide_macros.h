// Sets aside a program's macros that are named like words in choreo.h.
// Written by tests/runtime/hidden_macros.py.
#define CHOREO_HIDDEN(_do) \
  _do(A) _do(AT) _do(Abort) _do(Action) _do(Address) _do(Adds) _do(Allocation) _do(AlongK) \
  _do(AlsoGlobal) _do(Arguments) _do(Array) _do(Arrivals) _do(Async) _do(AtomicWord) _do(Axes) \
  _do(AxisGroup) _do(B) _do(Batch) _do(Bits) _do(Block) _do(BlockCache) _do(BlockShape) \
  _do(BlockWorker) _do(Bodies) _do(Body) _do(Borders) _do(Byte) _do(Bytes) _do(C) _do(COUNT) \
  _do(Change) _do(Channels) _do(Chunk) _do(Cluster) _do(Code) _do(Columns) _do(Common) \
  _do(Computed) _do(Condition) _do(Context) _do(Contraction) _do(Coordinates) _do(CopyElements) \
  _do(CopyPlan) _do(CopyRow) _do(Count) _do(Counted) _do(Crew) _do(D) _do(Depth) _do(Describe) \
  _do(Descriptor) _do(DeviceMemory) _do(Digits) _do(Dimensions) _do(Dims) _do(Dismissal) \
  _do(DmaSimulator) _do(DmaTotals) _do(E) _do(ECCEnabled) _do(Element) _do(ElementBytes) \
  _do(Entry) _do(Event) _do(EveryOther) _do(Exponent) _do(ExponentBits) _do(Extent) _do(Extents) \
  _do(F) _do(FILE) _do(Factor) _do(FactorFor) _do(Factors) _do(Failure) _do(Fiber) \
  _do(FiberReaper) _do(First) _do(Float8) _do(FloatLanes) _do(Floats) _do(Footprint) _do(Forms) \
  _do(Fragment) _do(Fragments) _do(FreeOnDevice) _do(From) _do(G) _do(GCC) _do(Grows) _do(H) \
  _do(Half) _do(HalfLanes) _do(HalfOf) _do(Handle) _do(Head) _do(High) _do(Higher) _do(Hints) \
  _do(HostJournal) _do(How) _do(I) _do(ISSUE) _do(Identity) _do(IfNarrow) _do(Index) \
  _do(IndexRange) _do(Indices) _do(Inward) _do(IsUnordered) _do(J) _do(K) _do(KIND) _do(Kept) \
  _do(Kernel) _do(Kind) _do(L) _do(LIST) _do(Lane) _do(Lanes) _do(Launch) _do(Layout) _do(Leaf) \
  _do(Left) _do(Length) _do(Limits) _do(Lock) _do(Locked) _do(LogHead) _do(Low) _do(M) _do(Matrix) \
  _do(MayReorder) _do(Meta) _do(Metadata) _do(Method) _do(Mirrored) _do(Modular) _do(Move) \
  _do(Multiples) _do(N) _do(NonDeduced) _do(None) _do(O) _do(Offsets) _do(OnlyRead) \
  _do(OperandBlock) _do(Operator) _do(Origin) _do(Other) _do(OtherBits) _do(OtherRank) _do(Others) \
  _do(Output) _do(OutputLock) _do(Overflow) _do(P) _do(Packed) _do(Pair) _do(Panels) \
  _do(Parameters) _do(Pending) _do(Period) _do(Piece) _do(Pieces) _do(Places) _do(Plane) \
  _do(PlaneKernel) _do(Pointee) _do(Pointer) _do(Positions) _do(Predicate) _do(Prefetches) \
  _do(ProductCheck) _do(ProductOperand) _do(Q) _do(Quad) _do(R) _do(RANK) _do(RandomBits) \
  _do(RangeFunction) _do(Rank) _do(Raw) _do(Ready) _do(Real) _do(Region) _do(Register) \
  _do(Registers) _do(Remaining) _do(Resources) _do(Result) _do(Room) _do(Row) _do(RowBytes) \
  _do(Rows) _do(Runs) _do(S) _do(SampledVerifierConfig) _do(Scale) _do(Scheduler) \
  _do(ScratchBytes) _do(ScratchReaper) _do(ScratchStack) _do(Sender) _do(Shape) _do(Shared) \
  _do(SharedLimit) _do(Short) _do(Side) _do(Signed) _do(Sink) _do(Size) _do(Slot) _do(Slots) \
  _do(Span) _do(SparseHostPolicy) _do(SparsePolicy) _do(SparsePolicyK16) _do(SparsePolicyK32) \
  _do(SparsePolicyWGMMA) _do(SquareBlock) _do(Squares) _do(StandingLog) _do(StandingLogs) \
  _do(Status) _do(Step) _do(Steps) _do(StreamRow) _do(StrideEquation) _do(Sum) _do(Sums) _do(T) \
  _do(TEXT) _do(TRANS) _do(TYPE_A) _do(TYPE_B) _do(Table) _do(Tables) _do(TaskGrid) _do(Team) \
  _do(Term) _do(Threads) _do(Tile) _do(Tiling) _do(TimerOption) _do(To) _do(Transposes) \
  _do(Triggers) _do(Types) _do(U) _do(Unaligned) _do(Unit) _do(Update) _do(V) _do(Value) \
  _do(Values) _do(Vec) _do(Vector) _do(VectorMove) _do(VectorOf) _do(Vectors) _do(Viewed) \
  _do(Visit) _do(W) _do(Wait) _do(Warps) _do(Where) _do(Whole) _do(Wide) _do(Width) _do(Word) \
  _do(WordLanes) _do(Words) _do(Wrapping) _do(X) _do(Y) _do(Z) _do(a) _do(a_axes) _do(a_count) \
  _do(a_origin) _do(a_packed) _do(a_rows) _do(a_stride_i) _do(a_stride_k) _do(a_terms) \
  _do(abend_true) _do(abort) _do(abort_with) _do(above) _do(abs) _do(absorbed) _do(acos) \
  _do(acosf) _do(across) _do(action) _do(add) _do(add_any_tile) _do(add_columns) _do(add_dots) \
  _do(add_long_tiles) _do(add_panel) _do(add_places) _do(add_rows) _do(add_skipping) _do(add_term) \
  _do(add_tile) _do(address) _do(address_sanitizer) _do(addresses) _do(admit) _do(admit_managed) \
  _do(after) _do(after_launch) _do(ahead) _do(aim_registers) _do(alarm) _do(align_val_t) \
  _do(aligned) _do(aligned_alloc) _do(aligned_block) _do(alignment) _do(all) _do(all_columns) \
  _do(all_rows) _do(allocate) _do(allocate_block) _do(allocate_on_device) _do(allocate_pinned) \
  _do(allocated) _do(allocations) _do(allowed) _do(allowed_threads) _do(alone) _do(along) \
  _do(alpha) _do(answer) _do(append) _do(append_entry) _do(append_pieces) _do(apply) \
  _do(are_finite) _do(are_near) _do(arguments) _do(array) _do(array_bytes) _do(arrivals) \
  _do(arrive) _do(arrived) _do(as_dots) _do(as_f16) _do(asin) _do(asinf) _do(ask) _do(assignment) \
  _do(async) _do(asyncEngineCount) _do(at) _do(atan) _do(atan2) _do(atanf) _do(atoi) \
  _do(atomicAdd) _do(atomicAnd) _do(atomicCAS) _do(atomicExch) _do(atomicMax) _do(atomicMin) \
  _do(atomicOr) _do(atomicSub) _do(atomicXor) _do(atomic_thread_fence) _do(atomic_update) \
  _do(attempt) _do(attribute) _do(attributes) _do(attributes_of) _do(available) _do(axes) \
  _do(axis) _do(b) _do(b9391p) _do(b_axes) _do(b_columns) _do(b_count) _do(b_origin) _do(b_pitch) \
  _do(b_stride) _do(b_stride_j) _do(b_stride_k) _do(b_terms) _do(back) _do(bad_alloc) _do(base) \
  _do(base_2) _do(base_tol) _do(batch) _do(batches) _do(before) _do(before_launch) _do(begin) \
  _do(below) _do(bend) _do(best) _do(beta) _do(bf16) _do(bf16_to_f32) _do(bfp16) _do(bias) \
  _do(biased) _do(bit) _do(bits) _do(bits_of) _do(blend) _do(block) _do(blockDim) _do(blockIdx) \
  _do(block_cache) _do(block_on) _do(blocks) _do(bodies) _do(body) _do(border) _do(borders) \
  _do(both) _do(bottom) _do(bound) _do(boundary) _do(box) _do(buffer) _do(builtin) _do(busy) \
  _do(busy_ticks) _do(by_size) _do(byte) _do(byte_distance) _do(bytes) _do(bytes_to_line) _do(c) \
  _do(c_columns) _do(c_forms) _do(c_rows) _do(c_str) _do(cache_bytes) _do(call) _do(caller) \
  _do(callers_core) _do(callers_device) _do(came_from) _do(canMapHostMemory) _do(can_read) \
  _do(can_run) _do(capacity) _do(card) _do(carry) _do(cbrt) _do(ceil) _do(ceilf) _do(cell) \
  _do(change) _do(channel) _do(check) _do(check_failure) _do(checked) _do(choose) _do(choose_rows) \
  _do(chosen_by) _do(chrono) _do(chunk) _do(chunk_at) _do(chunk_count) _do(clamped) _do(classes) \
  _do(clear) _do(clock) _do(clockRate) _do(closure) _do(cluster) _do(clusterDim) \
  _do(clusterLaunch) _do(cluster_rank) _do(cluster_size) _do(cmath) _do(co) _do(coarsened) \
  _do(code) _do(codes) _do(codes_in_word) _do(coefficients) _do(column) _do(column_stride) \
  _do(columns) _do(combined) _do(committed) _do(common_divisor) _do(common_type) \
  _do(common_type_t) _do(complete) _do(computations) _do(computeMode) _do(computed) \
  _do(concurrentKernels) _do(concurrentManagedAccess) _do(condition) _do(conditional) \
  _do(conditional_t) _do(config) _do(const_iterator) _do(constant) _do(context) _do(contiguous) \
  _do(contiguous_plane) _do(contract) _do(controllers) _do(convert) _do(convert_elements) \
  _do(convert_rows) _do(convert_vector) _do(converted) _do(cooperativeLaunch) _do(copies) \
  _do(copy) _do(copy_as_spanned) _do(copy_by_core) _do(copy_constant_row) _do(copy_contiguous) \
  _do(copy_ends) _do(copy_every_other) _do(copy_n) _do(copy_nonempty) _do(copy_row) \
  _do(copy_strided) _do(copy_through_scratch) _do(copy_transposed) _do(copysign) _do(core) \
  _do(core_bytes) _do(cores) _do(cos) _do(cos_f32) _do(cosh) _do(cosh_f32) _do(cosh_r_less_1) \
  _do(cost_of) _do(count) _do(counts) _do(cout) _do(cover) _do(covered) _do(cpu_set_t) _do(crew) \
  _do(critical) _do(croq) _do(cuTensorMapEncodeTiled) _do(current_core) _do(current_device) \
  _do(current_exception) _do(cuts) _do(cuuint32_t) _do(cuuint64_t) _do(d) _do(d5f47d4d37703p) \
  _do(d5f47dp) _do(data) _do(decay_t) _do(decimals) _do(declval) _do(decode_f16) _do(decode_f16s) \
  _do(decode_f8) _do(decoded) _do(deepest) _do(defaults) _do(defer_log) _do(den) _do(denormal) \
  _do(dense) _do(depth) _do(describe) _do(describer) _do(descriptor) _do(descriptors) \
  _do(destination) _do(destination_space) _do(destination_stride) _do(detail) _do(device) \
  _do(deviceOverlap) _do(devicePointer) _do(device_add) _do(device_bytes) _do(device_bytes_used) \
  _do(device_piece) _do(device_update) _do(diagnostic) _do(differs) _do(digit) _do(digits) \
  _do(dim) _do(dim3) _do(dims) _do(directed) _do(direction) _do(distance) _do(dividend) \
  _do(dividing_lanes) _do(divisor) _do(dma_simulator) _do(dma_totals) _do(done) _do(dot_products) \
  _do(dot_rows) _do(down) _do(download) _do(dropped) _do(dst) _do(dst_pitch) _do(dst_space) \
  _do(dst_stride) _do(duration) _do(e) _do(each) _do(early) _do(eight) _do(element) \
  _do(element_as) _do(element_bits) _do(element_bytes) _do(element_count) _do(elements) \
  _do(emplace_back) _do(empty) _do(enable_if) _do(enable_if_t) _do(encode) _do(encode_bf16) \
  _do(encode_f16) _do(encode_f8) _do(encoded) _do(end) _do(end_mark) _do(entries) _do(entry) \
  _do(eof) _do(equation) _do(erase) _do(erased) _do(erf) _do(erf_f32) _do(erfc) _do(error) \
  _do(even) _do(evened) _do(event) _do(event_name) _do(events) _do(except) _do(exception_ptr) \
  _do(exceptions) _do(excess) _do(exchange) _do(exchange_entry) _do(exchange_with) _do(exists) \
  _do(exp) _do(exp2) _do(exp2_f32) _do(exp2f) _do(exp_f32) _do(exp_of_negative) _do(expand_sparse) \
  _do(expf) _do(expm1) _do(expm1_f32) _do(exponent) _do(extent) _do(extent_v) _do(extents) _do(f) \
  _do(f16) _do(f16_rebias) _do(f16_to_f32) _do(f32) _do(f32_infinity) _do(f32_sign) \
  _do(f32_to_bf16) _do(f32_to_f16) _do(f64) _do(f8) _do(f8_e4m3) _do(f8_e5m2) _do(fabs) _do(fabsf) \
  _do(factor) _do(factors) _do(fail) _do(fail_with) _do(failed) _do(failed_chunk) _do(failing) \
  _do(fails) _do(failure) _do(failure_entry) _do(fake_stack) _do(far) _do(fclose) _do(fetch_some) \
  _do(fflush) _do(fiber) _do(fifth) _do(file) _do(file_text) _do(fill) _do(fill_alone) \
  _do(fill_border_inline) _do(fill_border_planned) _do(fill_copy) _do(fill_inline) \
  _do(fill_planned) _do(fill_random) _do(fill_randomly) _do(fill_run) _do(filled_plane) _do(final) \
  _do(find) _do(find_runs) _do(finish) _do(finish_action) _do(finish_all) _do(finish_launches) \
  _do(finish_slot) _do(finish_uploads) _do(finite) _do(first) _do(first_column) _do(first_lane) \
  _do(first_row) _do(first_run) _do(firsts) _do(fits) _do(fits_double) _do(fits_s16) _do(flag) \
  _do(flags) _do(float_of) _do(flockfile) _do(floor) _do(floorf) _do(flush) _do(flush_output) \
  _do(fma) _do(fmaf) _do(fmax) _do(fmin) _do(fmod) _do(folder) _do(footprint) _do(fopen) \
  _do(for_each) _do(for_each_change) _do(for_each_row) _do(for_good) _do(fork_range) _do(forks) \
  _do(form) _do(format) _do(forms) _do(found) _do(four) _do(fraction) _do(fraction_bits) \
  _do(fragment) _do(fragments) _do(frame) _do(fread) _do(free) _do(free_scratch) _do(free_threads) \
  _do(freed) _do(from) _do(from_bits) _do(from_double) _do(from_f32) _do(from_float) _do(from_int) \
  _do(from_unsigned) _do(front) _do(full_width) _do(function) _do(funlockfile) _do(g) _do(gather) \
  _do(gathers) _do(gelu_f32) _do(generation) _do(generator) _do(get) _do(get_deleter) \
  _do(getcontext) _do(getenv) _do(given) _do(given_rank) _do(global) _do(good) _do(grain) \
  _do(grains) _do(greater) _do(greatest) _do(grid) _do(group) _do(group_quota) _do(groups) \
  _do(grown) _do(guard) _do(guard_bytes) _do(guards) _do(h) _do(half) _do(half_turns) _do(halve) \
  _do(halved) _do(halves) _do(handle) _do(has) _do(has_alarm) _do(has_context) _do(has_ended) \
  _do(has_failed) _do(has_fma) _do(has_left) _do(has_lent) _do(has_minus_zero) _do(has_runs) \
  _do(has_streams) _do(has_workspace) _do(has_zeros) _do(head) _do(headline) _do(heap) _do(height) \
  _do(held) _do(high) _do(higher) _do(history) _do(holder) _do(holder_of) _do(holds) \
  _do(holds_factors) _do(holds_pointers) _do(home) _do(host) _do(hostPointer) _do(host_journal) \
  _do(hours) _do(huge) _do(huge_page) _do(hyperbolic) _do(hypot) _do(i) _do(id) _do(idle) \
  _do(idle_fiber) _do(ignored) _do(in) _do(in_block) _do(in_f32) _do(in_f64) _do(in_square) \
  _do(in_units) _do(in_whole_words) _do(index) _do(index_sequence) _do(index_sequence_for) \
  _do(indices) _do(infinity) _do(init_structured_sparse_A) _do(init_structured_sparse_A_ones) \
  _do(initial) _do(initialize) _do(initializer_list) _do(inline_fill_bytes) _do(inner) \
  _do(inner_fills_better) _do(innermost) _do(inside) _do(int16_t) _do(int32_t) _do(int64_t) \
  _do(int8_t) _do(integer_sequence) _do(integrated) _do(interleave) _do(interleaves_pages) \
  _do(into) _do(inverse) _do(ios_base) _do(isMultiGpuBoard) _do(is_a_finite) _do(is_aligned) \
  _do(is_all_of_a_finite) _do(is_argument) _do(is_arithmetic_v) _do(is_array_v) _do(is_async) \
  _do(is_away) _do(is_b_finite) _do(is_capturing) _do(is_class_v) _do(is_compact) \
  _do(is_consecutive) _do(is_const_v) _do(is_constructible_v) _do(is_convertible_v) \
  _do(is_current) _do(is_deeper) _do(is_e4m3) _do(is_f8) _do(is_first) _do(is_float) \
  _do(is_floating_point_v) _do(is_guess) _do(is_huge) _do(is_in) _do(is_in_memory) _do(is_int) \
  _do(is_integral_v) _do(is_managed) _do(is_nan) _do(is_narrow) _do(is_native) _do(is_negative) \
  _do(is_on_device) _do(is_outvoted) _do(is_over) _do(is_packed) _do(is_plain) _do(is_pointer_v) \
  _do(is_possible) _do(is_ready) _do(is_running) _do(is_same_v) _do(is_scattered) _do(is_second) \
  _do(is_set) _do(is_signed_v) _do(is_staged) _do(is_stored_as) _do(is_subnormal) _do(is_taken) \
  _do(is_thin) _do(is_timed) _do(is_transpose) _do(is_transposed) _do(is_trivially_copyable_v) \
  _do(is_unordered) _do(is_unsigned_v) _do(is_v2) _do(is_void_v) _do(isfinite) _do(isinf) \
  _do(islessgreater) _do(isnan) _do(issue) _do(iterator) _do(j) _do(job) _do(join) _do(journal) \
  _do(k) _do(keep) _do(keep_original) _do(keeps_all) _do(kept) _do(kept_places) _do(kernel) \
  _do(kernelExecTimeoutEnabled) _do(key) _do(kind) _do(known) _do(known_processors) \
  _do(known_quota) _do(l) _do(l2CacheSize) _do(lacks_operators) _do(lambda) _do(land) _do(lane) \
  _do(lane_chunks) _do(lane_count) _do(lane_here) _do(lanes) _do(lanes_of) _do(large) \
  _do(large_block) _do(large_copy_bytes) _do(largest) _do(last) _do(last_error) _do(last_handle) \
  _do(last_queue) _do(launch) _do(launches_block) _do(layout) _do(lead) _do(leading) _do(leads) \
  _do(leaf) _do(learn_quota) _do(least) _do(leave_core) _do(leaves_cores_idle) _do(left) \
  _do(lend_copy) _do(lender) _do(length) _do(lesser) _do(letter) _do(level) _do(limit) \
  _do(limited) _do(limits) _do(line) _do(line_bytes) _do(lines) _do(live) _do(ln2_high) \
  _do(ln2_low) _do(load) _do(load_extended) _do(load_factors) _do(load_matrices) _do(load_vector) \
  _do(load_words) _do(loaded) _do(loan) _do(locate) _do(lock) _do(lock_guard) _do(log) _do(log10) \
  _do(log1p) _do(log1p_f32) _do(log2) _do(log2_e) _do(log2_f32) _do(log_f32) _do(log_tail) \
  _do(logarithm) _do(logs) _do(logs_to_host) _do(look_ahead) _do(loops) _do(lost) _do(low) \
  _do(lowest) _do(lround) _do(m) _do(made) _do(madvise) _do(magnitude) _do(major) \
  _do(make_index_sequence) _do(make_integer_sequence) _do(make_signed_t) _do(make_spandata) \
  _do(make_spanned) _do(make_spanview) _do(make_unsigned) _do(make_unsigned_t) _do(makecontext) \
  _do(malloc) _do(managed) _do(managedMemory) _do(map) _do(mapped) _do(mapping) _do(mask) \
  _do(math) _do(matrix) _do(max) _do(maxBlocksPerMultiProcessor) _do(maxGridSize) \
  _do(maxThreadsDim) _do(maxThreadsPerBlock) _do(maxThreadsPerMultiProcessor) _do(max_axes) \
  _do(max_block_side) _do(max_blocks) _do(max_bytes) _do(max_conditions) _do(max_depth) \
  _do(max_idle_bytes) _do(max_lanes) _do(max_rank) _do(max_spare_bytes) _do(may_be_shared) \
  _do(may_fit) _do(may_go_on) _do(may_share) _do(maybe_unused) _do(mbarrier) _do(mbarriers) \
  _do(mdspan) _do(mean) _do(measure) _do(mebibyte) _do(medium) _do(meets) _do(memPitch) \
  _do(member) _do(memory) _do(memoryBusWidth) _do(memoryClockRate) _do(memoryPoolsSupported) \
  _do(memory_order_seq_cst) _do(merge) _do(merge_dense_terms) _do(merge_kernel) \
  _do(merge_on_device) _do(merging_threads) _do(message) _do(meta) _do(metadata) _do(milli) \
  _do(millionths) _do(milliseconds) _do(min) _do(min_fork_ticks) _do(min_fork_work) \
  _do(min_streamed_bytes) _do(minor) _do(minus_half_a) _do(minutes) _do(mirror) _do(mirrors) \
  _do(missing) _do(mixed) _do(mmap) _do(mode) _do(modest_bytes) _do(more) _do(most) \
  _do(most_columns) _do(most_depth) _do(most_dot_columns) _do(most_packed_rows) _do(most_rows) \
  _do(mount) _do(mounts) _do(move) _do(move_alone) _do(move_box) _do(move_tile) _do(move_unit) \
  _do(move_units) _do(move_vectors) _do(moved) _do(moves) _do(mprotect) _do(mt19937) _do(mul_add) \
  _do(multiProcessorCount) _do(multicast) _do(multiple) _do(multiples) _do(multiplies_pairs) \
  _do(multiply_add) _do(multiply_add_sparse) _do(multiply_step) _do(munmap) _do(must_skip) \
  _do(mutex) _do(n) _do(name) _do(nanoseconds) _do(narrow) _do(native) _do(nearbyint) _do(nearest) \
  _do(needed) _do(negative) _do(nested) _do(neutral) _do(new_part) _do(next) _do(next_b) \
  _do(next_places) _do(next_tile_rows) _do(next_value) _do(no_quota) _do(noinline) _do(none) \
  _do(none_have) _do(nonzero) _do(noreturn) _do(normal) _do(not_a_number) _do(notes) _do(now) \
  _do(npos) _do(nullopt) _do(num) _do(num_samples) _do(num_threads) _do(number) _do(numbers) \
  _do(numeric_limits) _do(o) _do(octets) _do(odd) _do(of) _do(of_axes) _do(of_buffer) \
  _do(of_caller) _do(offset) _do(offsets) _do(offsets_of) _do(old) _do(old_part) \
  _do(omp_get_max_threads) _do(omp_get_num_procs) _do(omp_get_thread_num) _do(omp_in_parallel) \
  _do(omp_pause_resource_all) _do(omp_pause_soft) _do(on) _do(on_demand) _do(on_device) \
  _do(on_host) _do(once) _do(one_buffer) _do(only) _do(open) _do(open_heap) _do(option) \
  _do(optional) _do(or_zero) _do(order) _do(ordinal) _do(origin) _do(original) _do(ostream) \
  _do(other) _do(others) _do(otherwise) _do(out) _do(out_of_memory) _do(outer) _do(outer_strides) \
  _do(outermost) _do(output) _do(output_entry) _do(overflow) _do(overflows) _do(overlapped_bytes) \
  _do(override) _do(overrun) _do(overshot) _do(own) _do(own_rows) _do(owner) _do(p) _do(pack) \
  _do(pack_across_rows) _do(pack_along_rows) _do(pack_by_elements) _do(pack_operand) \
  _do(pack_square) _do(pack_straight) _do(pack_strided) _do(pack_zeros) _do(packed) _do(packed_a) \
  _do(packed_rows) _do(packed_share) _do(packer) _do(packing) _do(pad_after) _do(pad_before) \
  _do(pad_value) _do(padded) _do(padded_size) _do(padded_to) _do(padding) _do(page) _do(pages) \
  _do(pair) _do(pair_neighbours) _do(pair_of) _do(pair_rows) _do(pairs) _do(panel) \
  _do(panel_pitch) _do(panel_size) _do(panel_width) _do(panels) _do(parallel) _do(param) \
  _do(parity) _do(part) _do(part_of_stream) _do(partials) _do(parts) _do(parts_of) _do(passed) \
  _do(path) _do(pays_for_fork) _do(pciBusID) _do(pciDeviceID) _do(pciDomainID) _do(peek) \
  _do(per_move) _do(period) _do(persistingL2CacheMaxSize) _do(phase) _do(piece) _do(piece_of) \
  _do(pieces) _do(pinned) _do(pitch) _do(place) _do(places) _do(plain) _do(plan) _do(plane) \
  _do(plane_kernel) _do(pointer) _do(pointers) _do(poison) _do(polynomial) _do(pop) _do(pop_back) \
  _do(pos) _do(position) _do(position_bits) _do(positions) _do(positive) _do(positive_part) \
  _do(posix_memalign) _do(pow) _do(power) _do(precision) _do(predicate) _do(prepack) \
  _do(prepack_v2) _do(prepack_v2_16bit_reorder) _do(prepack_v2_fp8_reorder) _do(prepare_a) \
  _do(prepare_b) _do(prev) _do(previous) _do(print_pieces) _do(processors) _do(product_operand) \
  _do(products) _do(property) _do(provide) _do(provided) _do(pthread_atfork) _do(ptrdiff_t) \
  _do(push) _do(push_back) _do(put) _do(q) _do(quad) _do(quarter) _do(queue) _do(queues) \
  _do(quiet) _do(quota) _do(quotient) _do(r) _do(random) _do(random_integers) _do(random_places) \
  _do(random_reals) _do(range) _do(range_function) _do(ranges) _do(rank) _do(rank_v) _do(rare) \
  _do(ratio) _do(reach) _do(reaches) _do(read) _do(read_entry) _do(read_lanes) _do(read_quota) \
  _do(ready) _do(real_kind) _do(reaper) _do(rebias) _do(received) _do(recorded) _do(reduce) \
  _do(reduced) _do(reduced_exp) _do(reduced_expm1) _do(reduced_log) _do(refuse) \
  _do(refuse_capture) _do(registered) _do(registers) _do(regrow) _do(regsPerBlock) \
  _do(regsPerMultiprocessor) _do(reinterpret) _do(rel_tol) _do(relative) _do(release) \
  _do(release_block) _do(relocate_all) _do(relocated) _do(remaining) _do(remembered) _do(remove) \
  _do(remove_all_extents_t) _do(remove_const_t) _do(remove_cv_t) _do(remove_reference_t) _do(rep) \
  _do(repeat) _do(replace_top) _do(replay) _do(replay_entries) _do(report) _do(reported) \
  _do(require) _do(require_rows) _do(require_stream) _do(require_success) _do(reserve_shared) \
  _do(reservedSharedMemPerBlock) _do(reset) _do(resources) _do(rest) _do(result) _do(resume) \
  _do(rethrow_exception) _do(return_overflow) _do(rfind) _do(right) _do(rint) _do(room) \
  _do(room_for) _do(root) _do(root_high) _do(root_low) _do(rough) _do(round) _do(round_f32) \
  _do(round_to_odd) _do(round_up) _do(rounded) _do(rounded_to) _do(rounder) _do(row) \
  _do(row_bytes) _do(row_col) _do(row_cuts) _do(row_pitch) _do(row_row) _do(row_stride) _do(rows) \
  _do(run) _do(run_chunk) _do(run_concurrently) _do(run_concurrently_n) _do(run_crew) \
  _do(run_member) _do(run_range) _do(run_region) _do(run_timed) _do(runnable_fiber) _do(running) \
  _do(runs) _do(runs_fibers) _do(runs_of) _do(runtime_check) _do(runtime_error) _do(s) _do(s16) \
  _do(s32) _do(s64) _do(s8) _do(same) _do(sample) _do(sampled) _do(saturated) _do(saturation) \
  _do(saved) _do(scale) _do(scatter) _do(sched_getaffinity) _do(sched_getcpu) \
  _do(sched_setaffinity) _do(scheduler) _do(scratch) _do(scratch_stack) _do(scratchpads) \
  _do(second) _do(seconds) _do(seed) _do(seen) _do(select_device) _do(self) _do(sentence) \
  _do(serve_crews) _do(session) _do(setcontext) _do(setting) _do(severity) _do(shape) _do(share) \
  _do(shared) _do(sharedMemPerBlock) _do(sharedMemPerBlockOptin) _do(sharedMemPerMultiprocessor) \
  _do(sharedSizeBytes) _do(shared_address) _do(shared_bytes) _do(shared_limit) \
  _do(shared_limit_of) _do(shared_ptr) _do(shift) _do(shift_rounding) _do(shifted_sine) \
  _do(shifter) _do(shorts) _do(shuffle_bytes) _do(shuffled) _do(side) _do(sigmoid_f32) _do(sign) \
  _do(signbit) _do(signed_kind) _do(signs) _do(sin) _do(sin_f32) _do(sine) _do(sinh) _do(sinh_f32) \
  _do(sinh_r) _do(sink) _do(size) _do(size_class) _do(size_t) _do(sizes) _do(skew) _do(skipped) \
  _do(skipping) _do(slot) _do(slots) _do(small) _do(smooth) _do(softplus_f32) _do(solvable) \
  _do(sort) _do(source) _do(source_space) _do(source_stride) _do(space) _do(span) \
  _do(spanned_data) _do(spanned_view) _do(spare) _do(spares) _do(spell) _do(spell_all) \
  _do(spell_real) _do(spent) _do(spilled) _do(splat) _do(split) _do(splits) _do(sqrt) \
  _do(sqrt_half_bits) _do(sqrtf) _do(square) _do(squares) _do(src) _do(src_pitch) _do(src_space) \
  _do(src_stride) _do(ss_size) _do(ss_sp) _do(stack) _do(stack_bytes) _do(staged) _do(staged_rows) \
  _do(staging) _do(start) _do(start_and_join) _do(start_kernel) _do(start_region) _do(started) \
  _do(starts_inside) _do(state) _do(stated) _do(stated_heap_bytes) _do(status) _do(status_text) \
  _do(stays) _do(std) _do(stddev) _do(steady_clock) _do(step) _do(step_depth) _do(steps) \
  _do(sticky) _do(stop) _do(storage) _do(store) _do(store_matrices) _do(store_tiles) \
  _do(store_vector) _do(store_whole) _do(stored) _do(str) _do(stream) \
  _do(streamPrioritiesSupported) _do(stream_flags) _do(stream_line) _do(stream_row) _do(streamed) \
  _do(streamed_transpose) _do(streaming) _do(streams) _do(stride) _do(stride_i) _do(stride_k) \
  _do(strided_plane) _do(strides) _do(string) _do(strip) _do(strtoll) _do(subject) _do(subnormal) \
  _do(subset) _do(substr) _do(suits_dots) _do(suits_streaming) _do(sum) _do(sums) _do(sums_across) \
  _do(sums_down) _do(suspend) _do(swap) _do(swapped) _do(switch_fiber) _do(switch_registers) \
  _do(switch_to) _do(swizzle) _do(symbol) _do(symbol_bytes) _do(sync) _do(sync_with_stdio) _do(t) \
  _do(table) _do(table_slack) _do(tables) _do(tabulate) _do(tail) _do(take) _do(take_overflow) \
  _do(taken) _do(takes_pairs) _do(takes_registers) _do(tan) _do(tanf) _do(tanh) _do(tanh_f32) \
  _do(target) _do(task) _do(tasks) _do(team) _do(tensor_map_encoder) _do(term) _do(terms) \
  _do(text) _do(text_kind) _do(textureAlignment) _do(tf32) _do(third) _do(thread) _do(threadIdx) \
  _do(threads) _do(throw_deadlock) _do(throw_failure) _do(ticket) _do(tickets) _do(ticks) \
  _do(tile) _do(tile_rows) _do(tile_vectors) _do(tiles) _do(time) _do(time_of) _do(time_point) \
  _do(time_since_epoch) _do(times) _do(timing) _do(to) _do(to_bits) _do(to_f32) _do(to_float) \
  _do(to_string) _do(tolerance) _do(top) _do(total) _do(totalConstMem) _do(totalGlobalMem) \
  _do(total_of) _do(totals) _do(towards_zero) _do(trade) _do(transpose) _do(transpose_inline) \
  _do(transposed) _do(transposed_block) _do(transposed_channels) _do(transposed_plane) \
  _do(transposes) _do(trigger_in_block) _do(trunc) _do(truncf) _do(try_emplace) _do(tuple) \
  _do(turn) _do(turn_squares) _do(twice) _do(type) _do(type_traits) _do(u) _do(u16) _do(u32) \
  _do(u64) _do(u8) _do(uc_link) _do(uc_stack) _do(ucontext_t) _do(uint16_t) _do(uint32_t) \
  _do(uint4) _do(uint64_t) _do(uint8_t) _do(uintptr_t) _do(unasked) _do(uncaught_exceptions) \
  _do(unchanged) _do(unfinished) _do(unifiedAddressing) _do(unique_ptr) _do(unit) _do(unroll) \
  _do(unsigned_kind) _do(unswizzled_address) _do(up) _do(update) _do(updated) _do(upload) \
  _do(upper) _do(upper_bound) _do(usable_bytes) _do(used) _do(usual_cache_bytes) _do(utils) _do(v) \
  _do(val) _do(validate) _do(validate_side) _do(value) _do(value_or) _do(value_type) _do(values) \
  _do(vector) _do(vector_bytes) _do(vectors) _do(verbose) _do(verify_matmul_row_col_sampled) \
  _do(verify_matmul_row_col_subset) _do(verify_matmul_row_row_sampled) \
  _do(verify_matmul_row_row_subset) _do(verify_spmm_sampled) _do(version) _do(view) \
  _do(view_of_array) _do(view_repeats) _do(views_meet) _do(visit) _do(votes) _do(w) _do(wait) \
  _do(wait_for) _do(wait_for_phase) _do(wait_until) _do(waiting) _do(waits) _do(walk) _do(wanted) \
  _do(wanted_bytes) _do(wanted_columns) _do(wanted_rows) _do(warmup) _do(warn_once) \
  _do(warning_entry) _do(warp) _do(warpSize) _do(warps) _do(weight) _do(what) _do(where) \
  _do(whole) _do(why) _do(wide) _do(widened) _do(widest) _do(widest_block) _do(width) \
  _do(window_size) _do(with_bits) _do(with_sign_of) _do(within) _do(word) _do(word_at) \
  _do(word_lanes) _do(word_of) _do(words) _do(work) _do(worker) _do(workspace) _do(wrapping) \
  _do(write) _do(write_back) _do(write_lanes) _do(writes) _do(written) _do(written_away) _do(x) \
  _do(y) _do(z) _do(zero_failures) _do(zip)
#define CHOREO_PRAGMA(_text) _Pragma(#_text)
#define CHOREO_PUSH(_name) CHOREO_PRAGMA(push_macro(#_name))
#define CHOREO_POP(_name) CHOREO_PRAGMA(pop_macro(#_name))
CHOREO_HIDDEN(CHOREO_PUSH)
#ifndef CHOREO_LISTING_MACROS  // g++ -dM runs no _Pragma, so it would not restore them.
#undef A
#undef AT
#undef Abort
#undef Action
#undef Address
#undef Adds
#undef Allocation
#undef AlongK
#undef AlsoGlobal
#undef Arguments
#undef Array
#undef Arrivals
#undef Async
#undef AtomicWord
#undef Axes
#undef AxisGroup
#undef B
#undef Batch
#undef Bits
#undef Block
#undef BlockCache
#undef BlockShape
#undef BlockWorker
#undef Bodies
#undef Body
#undef Borders
#undef Byte
#undef Bytes
#undef C
#undef COUNT
#undef Change
#undef Channels
#undef Chunk
#undef Cluster
#undef Code
#undef Columns
#undef Common
#undef Computed
#undef Condition
#undef Context
#undef Contraction
#undef Coordinates
#undef CopyElements
#undef CopyPlan
#undef CopyRow
#undef Count
#undef Counted
#undef Crew
#undef D
#undef Depth
#undef Describe
#undef Descriptor
#undef DeviceMemory
#undef Digits
#undef Dimensions
#undef Dims
#undef Dismissal
#undef DmaSimulator
#undef DmaTotals
#undef E
#undef ECCEnabled
#undef Element
#undef ElementBytes
#undef Entry
#undef Event
#undef EveryOther
#undef Exponent
#undef ExponentBits
#undef Extent
#undef Extents
#undef F
#undef FILE
#undef Factor
#undef FactorFor
#undef Factors
#undef Failure
#undef Fiber
#undef FiberReaper
#undef First
#undef Float8
#undef FloatLanes
#undef Floats
#undef Footprint
#undef Forms
#undef Fragment
#undef Fragments
#undef FreeOnDevice
#undef From
#undef G
#undef GCC
#undef Grows
#undef H
#undef Half
#undef HalfLanes
#undef HalfOf
#undef Handle
#undef Head
#undef High
#undef Higher
#undef Hints
#undef HostJournal
#undef How
#undef I
#undef ISSUE
#undef Identity
#undef IfNarrow
#undef Index
#undef IndexRange
#undef Indices
#undef Inward
#undef IsUnordered
#undef J
#undef K
#undef KIND
#undef Kept
#undef Kernel
#undef Kind
#undef L
#undef LIST
#undef Lane
#undef Lanes
#undef Launch
#undef Layout
#undef Leaf
#undef Left
#undef Length
#undef Limits
#undef Lock
#undef Locked
#undef LogHead
#undef Low
#undef M
#undef Matrix
#undef MayReorder
#undef Meta
#undef Metadata
#undef Method
#undef Mirrored
#undef Modular
#undef Move
#undef Multiples
#undef N
#undef NonDeduced
#undef None
#undef O
#undef Offsets
#undef OnlyRead
#undef OperandBlock
#undef Operator
#undef Origin
#undef Other
#undef OtherBits
#undef OtherRank
#undef Others
#undef Output
#undef OutputLock
#undef Overflow
#undef P
#undef Packed
#undef Pair
#undef Panels
#undef Parameters
#undef Pending
#undef Period
#undef Piece
#undef Pieces
#undef Places
#undef Plane
#undef PlaneKernel
#undef Pointee
#undef Pointer
#undef Positions
#undef Predicate
#undef Prefetches
#undef ProductCheck
#undef ProductOperand
#undef Q
#undef Quad
#undef R
#undef RANK
#undef RandomBits
#undef RangeFunction
#undef Rank
#undef Raw
#undef Ready
#undef Real
#undef Region
#undef Register
#undef Registers
#undef Remaining
#undef Resources
#undef Result
#undef Room
#undef Row
#undef RowBytes
#undef Rows
#undef Runs
#undef S
#undef SampledVerifierConfig
#undef Scale
#undef Scheduler
#undef ScratchBytes
#undef ScratchReaper
#undef ScratchStack
#undef Sender
#undef Shape
#undef Shared
#undef SharedLimit
#undef Short
#undef Side
#undef Signed
#undef Sink
#undef Size
#undef Slot
#undef Slots
#undef Span
#undef SparseHostPolicy
#undef SparsePolicy
#undef SparsePolicyK16
#undef SparsePolicyK32
#undef SparsePolicyWGMMA
#undef SquareBlock
#undef Squares
#undef StandingLog
#undef StandingLogs
#undef Status
#undef Step
#undef Steps
#undef StreamRow
#undef StrideEquation
#undef Sum
#undef Sums
#undef T
#undef TEXT
#undef TRANS
#undef TYPE_A
#undef TYPE_B
#undef Table
#undef Tables
#undef TaskGrid
#undef Team
#undef Term
#undef Threads
#undef Tile
#undef Tiling
#undef TimerOption
#undef To
#undef Transposes
#undef Triggers
#undef Types
#undef U
#undef Unaligned
#undef Unit
#undef Update
#undef V
#undef Value
#undef Values
#undef Vec
#undef Vector
#undef VectorMove
#undef VectorOf
#undef Vectors
#undef Viewed
#undef Visit
#undef W
#undef Wait
#undef Warps
#undef Where
#undef Whole
#undef Wide
#undef Width
#undef Word
#undef WordLanes
#undef Words
#undef Wrapping
#undef X
#undef Y
#undef Z
#undef a
#undef a_axes
#undef a_count
#undef a_origin
#undef a_packed
#undef a_rows
#undef a_stride_i
#undef a_stride_k
#undef a_terms
#undef abend_true
#undef abort
#undef abort_with
#undef above
#undef abs
#undef absorbed
#undef acos
#undef acosf
#undef across
#undef action
#undef add
#undef add_any_tile
#undef add_columns
#undef add_dots
#undef add_long_tiles
#undef add_panel
#undef add_places
#undef add_rows
#undef add_skipping
#undef add_term
#undef add_tile
#undef address
#undef address_sanitizer
#undef addresses
#undef admit
#undef admit_managed
#undef after
#undef after_launch
#undef ahead
#undef aim_registers
#undef alarm
#undef align_val_t
#undef aligned
#undef aligned_alloc
#undef aligned_block
#undef alignment
#undef all
#undef all_columns
#undef all_rows
#undef allocate
#undef allocate_block
#undef allocate_on_device
#undef allocate_pinned
#undef allocated
#undef allocations
#undef allowed
#undef allowed_threads
#undef alone
#undef along
#undef alpha
#undef answer
#undef append
#undef append_entry
#undef append_pieces
#undef apply
#undef are_finite
#undef are_near
#undef arguments
#undef array
#undef array_bytes
#undef arrivals
#undef arrive
#undef arrived
#undef as_dots
#undef as_f16
#undef asin
#undef asinf
#undef ask
#undef assignment
#undef async
#undef asyncEngineCount
#undef at
#undef atan
#undef atan2
#undef atanf
#undef atoi
#undef atomicAdd
#undef atomicAnd
#undef atomicCAS
#undef atomicExch
#undef atomicMax
#undef atomicMin
#undef atomicOr
#undef atomicSub
#undef atomicXor
#undef atomic_thread_fence
#undef atomic_update
#undef attempt
#undef attribute
#undef attributes
#undef attributes_of
#undef available
#undef axes
#undef axis
#undef b
#undef b9391p
#undef b_axes
#undef b_columns
#undef b_count
#undef b_origin
#undef b_pitch
#undef b_stride
#undef b_stride_j
#undef b_stride_k
#undef b_terms
#undef back
#undef bad_alloc
#undef base
#undef base_2
#undef base_tol
#undef batch
#undef batches
#undef before
#undef before_launch
#undef begin
#undef below
#undef bend
#undef best
#undef beta
#undef bf16
#undef bf16_to_f32
#undef bfp16
#undef bias
#undef biased
#undef bit
#undef bits
#undef bits_of
#undef blend
#undef block
#undef blockDim
#undef blockIdx
#undef block_cache
#undef block_on
#undef blocks
#undef bodies
#undef body
#undef border
#undef borders
#undef both
#undef bottom
#undef bound
#undef boundary
#undef box
#undef buffer
#undef builtin
#undef busy
#undef busy_ticks
#undef by_size
#undef byte
#undef byte_distance
#undef bytes
#undef bytes_to_line
#undef c
#undef c_columns
#undef c_forms
#undef c_rows
#undef c_str
#undef cache_bytes
#undef call
#undef caller
#undef callers_core
#undef callers_device
#undef came_from
#undef canMapHostMemory
#undef can_read
#undef can_run
#undef capacity
#undef card
#undef carry
#undef cbrt
#undef ceil
#undef ceilf
#undef cell
#undef change
#undef channel
#undef check
#undef check_failure
#undef checked
#undef choose
#undef choose_rows
#undef chosen_by
#undef chrono
#undef chunk
#undef chunk_at
#undef chunk_count
#undef clamped
#undef classes
#undef clear
#undef clock
#undef clockRate
#undef closure
#undef cluster
#undef clusterDim
#undef clusterLaunch
#undef cluster_rank
#undef cluster_size
#undef cmath
#undef co
#undef coarsened
#undef code
#undef codes
#undef codes_in_word
#undef coefficients
#undef column
#undef column_stride
#undef columns
#undef combined
#undef committed
#undef common_divisor
#undef common_type
#undef common_type_t
#undef complete
#undef computations
#undef computeMode
#undef computed
#undef concurrentKernels
#undef concurrentManagedAccess
#undef condition
#undef conditional
#undef conditional_t
#undef config
#undef const_iterator
#undef constant
#undef context
#undef contiguous
#undef contiguous_plane
#undef contract
#undef controllers
#undef convert
#undef convert_elements
#undef convert_rows
#undef convert_vector
#undef converted
#undef cooperativeLaunch
#undef copies
#undef copy
#undef copy_as_spanned
#undef copy_by_core
#undef copy_constant_row
#undef copy_contiguous
#undef copy_ends
#undef copy_every_other
#undef copy_n
#undef copy_nonempty
#undef copy_row
#undef copy_strided
#undef copy_through_scratch
#undef copy_transposed
#undef copysign
#undef core
#undef core_bytes
#undef cores
#undef cos
#undef cos_f32
#undef cosh
#undef cosh_f32
#undef cosh_r_less_1
#undef cost_of
#undef count
#undef counts
#undef cout
#undef cover
#undef covered
#undef cpu_set_t
#undef crew
#undef critical
#undef croq
#undef cuTensorMapEncodeTiled
#undef current_core
#undef current_device
#undef current_exception
#undef cuts
#undef cuuint32_t
#undef cuuint64_t
#undef d
#undef d5f47d4d37703p
#undef d5f47dp
#undef data
#undef decay_t
#undef decimals
#undef declval
#undef decode_f16
#undef decode_f16s
#undef decode_f8
#undef decoded
#undef deepest
#undef defaults
#undef defer_log
#undef den
#undef denormal
#undef dense
#undef depth
#undef describe
#undef describer
#undef descriptor
#undef descriptors
#undef destination
#undef destination_space
#undef destination_stride
#undef detail
#undef device
#undef deviceOverlap
#undef devicePointer
#undef device_add
#undef device_bytes
#undef device_bytes_used
#undef device_piece
#undef device_update
#undef diagnostic
#undef differs
#undef digit
#undef digits
#undef dim
#undef dim3
#undef dims
#undef directed
#undef direction
#undef distance
#undef dividend
#undef dividing_lanes
#undef divisor
#undef dma_simulator
#undef dma_totals
#undef done
#undef dot_products
#undef dot_rows
#undef down
#undef download
#undef dropped
#undef dst
#undef dst_pitch
#undef dst_space
#undef dst_stride
#undef duration
#undef e
#undef each
#undef early
#undef eight
#undef element
#undef element_as
#undef element_bits
#undef element_bytes
#undef element_count
#undef elements
#undef emplace_back
#undef empty
#undef enable_if
#undef enable_if_t
#undef encode
#undef encode_bf16
#undef encode_f16
#undef encode_f8
#undef encoded
#undef end
#undef end_mark
#undef entries
#undef entry
#undef eof
#undef equation
#undef erase
#undef erased
#undef erf
#undef erf_f32
#undef erfc
#undef error
#undef even
#undef evened
#undef event
#undef event_name
#undef events
#undef except
#undef exception_ptr
#undef exceptions
#undef excess
#undef exchange
#undef exchange_entry
#undef exchange_with
#undef exists
#undef exp
#undef exp2
#undef exp2_f32
#undef exp2f
#undef exp_f32
#undef exp_of_negative
#undef expand_sparse
#undef expf
#undef expm1
#undef expm1_f32
#undef exponent
#undef extent
#undef extent_v
#undef extents
#undef f
#undef f16
#undef f16_rebias
#undef f16_to_f32
#undef f32
#undef f32_infinity
#undef f32_sign
#undef f32_to_bf16
#undef f32_to_f16
#undef f64
#undef f8
#undef f8_e4m3
#undef f8_e5m2
#undef fabs
#undef fabsf
#undef factor
#undef factors
#undef fail
#undef fail_with
#undef failed
#undef failed_chunk
#undef failing
#undef fails
#undef failure
#undef failure_entry
#undef fake_stack
#undef far
#undef fclose
#undef fetch_some
#undef fflush
#undef fiber
#undef fifth
#undef file
#undef file_text
#undef fill
#undef fill_alone
#undef fill_border_inline
#undef fill_border_planned
#undef fill_copy
#undef fill_inline
#undef fill_planned
#undef fill_random
#undef fill_randomly
#undef fill_run
#undef filled_plane
#undef final
#undef find
#undef find_runs
#undef finish
#undef finish_action
#undef finish_all
#undef finish_launches
#undef finish_slot
#undef finish_uploads
#undef finite
#undef first
#undef first_column
#undef first_lane
#undef first_row
#undef first_run
#undef firsts
#undef fits
#undef fits_double
#undef fits_s16
#undef flag
#undef flags
#undef float_of
#undef flockfile
#undef floor
#undef floorf
#undef flush
#undef flush_output
#undef fma
#undef fmaf
#undef fmax
#undef fmin
#undef fmod
#undef folder
#undef footprint
#undef fopen
#undef for_each
#undef for_each_change
#undef for_each_row
#undef for_good
#undef fork_range
#undef forks
#undef form
#undef format
#undef forms
#undef found
#undef four
#undef fraction
#undef fraction_bits
#undef fragment
#undef fragments
#undef frame
#undef fread
#undef free
#undef free_scratch
#undef free_threads
#undef freed
#undef from
#undef from_bits
#undef from_double
#undef from_f32
#undef from_float
#undef from_int
#undef from_unsigned
#undef front
#undef full_width
#undef function
#undef funlockfile
#undef g
#undef gather
#undef gathers
#undef gelu_f32
#undef generation
#undef generator
#undef get
#undef get_deleter
#undef getcontext
#undef getenv
#undef given
#undef given_rank
#undef global
#undef good
#undef grain
#undef grains
#undef greater
#undef greatest
#undef grid
#undef group
#undef group_quota
#undef groups
#undef grown
#undef guard
#undef guard_bytes
#undef guards
#undef h
#undef half
#undef half_turns
#undef halve
#undef halved
#undef halves
#undef handle
#undef has
#undef has_alarm
#undef has_context
#undef has_ended
#undef has_failed
#undef has_fma
#undef has_left
#undef has_lent
#undef has_minus_zero
#undef has_runs
#undef has_streams
#undef has_workspace
#undef has_zeros
#undef head
#undef headline
#undef heap
#undef height
#undef held
#undef high
#undef higher
#undef history
#undef holder
#undef holder_of
#undef holds
#undef holds_factors
#undef holds_pointers
#undef home
#undef host
#undef hostPointer
#undef host_journal
#undef hours
#undef huge
#undef huge_page
#undef hyperbolic
#undef hypot
#undef i
#undef id
#undef idle
#undef idle_fiber
#undef ignored
#undef in
#undef in_block
#undef in_f32
#undef in_f64
#undef in_square
#undef in_units
#undef in_whole_words
#undef index
#undef index_sequence
#undef index_sequence_for
#undef indices
#undef infinity
#undef init_structured_sparse_A
#undef init_structured_sparse_A_ones
#undef initial
#undef initialize
#undef initializer_list
#undef inline_fill_bytes
#undef inner
#undef inner_fills_better
#undef innermost
#undef inside
#undef int16_t
#undef int32_t
#undef int64_t
#undef int8_t
#undef integer_sequence
#undef integrated
#undef interleave
#undef interleaves_pages
#undef into
#undef inverse
#undef ios_base
#undef isMultiGpuBoard
#undef is_a_finite
#undef is_aligned
#undef is_all_of_a_finite
#undef is_argument
#undef is_arithmetic_v
#undef is_array_v
#undef is_async
#undef is_away
#undef is_b_finite
#undef is_capturing
#undef is_class_v
#undef is_compact
#undef is_consecutive
#undef is_const_v
#undef is_constructible_v
#undef is_convertible_v
#undef is_current
#undef is_deeper
#undef is_e4m3
#undef is_f8
#undef is_first
#undef is_float
#undef is_floating_point_v
#undef is_guess
#undef is_huge
#undef is_in
#undef is_in_memory
#undef is_int
#undef is_integral_v
#undef is_managed
#undef is_nan
#undef is_narrow
#undef is_native
#undef is_negative
#undef is_on_device
#undef is_outvoted
#undef is_over
#undef is_packed
#undef is_plain
#undef is_pointer_v
#undef is_possible
#undef is_ready
#undef is_running
#undef is_same_v
#undef is_scattered
#undef is_second
#undef is_set
#undef is_signed_v
#undef is_staged
#undef is_stored_as
#undef is_subnormal
#undef is_taken
#undef is_thin
#undef is_timed
#undef is_transpose
#undef is_transposed
#undef is_trivially_copyable_v
#undef is_unordered
#undef is_unsigned_v
#undef is_v2
#undef is_void_v
#undef isfinite
#undef isinf
#undef islessgreater
#undef isnan
#undef issue
#undef iterator
#undef j
#undef job
#undef join
#undef journal
#undef k
#undef keep
#undef keep_original
#undef keeps_all
#undef kept
#undef kept_places
#undef kernel
#undef kernelExecTimeoutEnabled
#undef key
#undef kind
#undef known
#undef known_processors
#undef known_quota
#undef l
#undef l2CacheSize
#undef lacks_operators
#undef lambda
#undef land
#undef lane
#undef lane_chunks
#undef lane_count
#undef lane_here
#undef lanes
#undef lanes_of
#undef large
#undef large_block
#undef large_copy_bytes
#undef largest
#undef last
#undef last_error
#undef last_handle
#undef last_queue
#undef launch
#undef launches_block
#undef layout
#undef lead
#undef leading
#undef leads
#undef leaf
#undef learn_quota
#undef least
#undef leave_core
#undef leaves_cores_idle
#undef left
#undef lend_copy
#undef lender
#undef length
#undef lesser
#undef letter
#undef level
#undef limit
#undef limited
#undef limits
#undef line
#undef line_bytes
#undef lines
#undef live
#undef ln2_high
#undef ln2_low
#undef load
#undef load_extended
#undef load_factors
#undef load_matrices
#undef load_vector
#undef load_words
#undef loaded
#undef loan
#undef locate
#undef lock
#undef lock_guard
#undef log
#undef log10
#undef log1p
#undef log1p_f32
#undef log2
#undef log2_e
#undef log2_f32
#undef log_f32
#undef log_tail
#undef logarithm
#undef logs
#undef logs_to_host
#undef look_ahead
#undef loops
#undef lost
#undef low
#undef lowest
#undef lround
#undef m
#undef made
#undef madvise
#undef magnitude
#undef major
#undef make_index_sequence
#undef make_integer_sequence
#undef make_signed_t
#undef make_spandata
#undef make_spanned
#undef make_spanview
#undef make_unsigned
#undef make_unsigned_t
#undef makecontext
#undef malloc
#undef managed
#undef managedMemory
#undef map
#undef mapped
#undef mapping
#undef mask
#undef math
#undef matrix
#undef max
#undef maxBlocksPerMultiProcessor
#undef maxGridSize
#undef maxThreadsDim
#undef maxThreadsPerBlock
#undef maxThreadsPerMultiProcessor
#undef max_axes
#undef max_block_side
#undef max_blocks
#undef max_bytes
#undef max_conditions
#undef max_depth
#undef max_idle_bytes
#undef max_lanes
#undef max_rank
#undef max_spare_bytes
#undef may_be_shared
#undef may_fit
#undef may_go_on
#undef may_share
#undef maybe_unused
#undef mbarrier
#undef mbarriers
#undef mdspan
#undef mean
#undef measure
#undef mebibyte
#undef medium
#undef meets
#undef memPitch
#undef member
#undef memory
#undef memoryBusWidth
#undef memoryClockRate
#undef memoryPoolsSupported
#undef memory_order_seq_cst
#undef merge
#undef merge_dense_terms
#undef merge_kernel
#undef merge_on_device
#undef merging_threads
#undef message
#undef meta
#undef metadata
#undef milli
#undef millionths
#undef milliseconds
#undef min
#undef min_fork_ticks
#undef min_fork_work
#undef min_streamed_bytes
#undef minor
#undef minus_half_a
#undef minutes
#undef mirror
#undef mirrors
#undef missing
#undef mixed
#undef mmap
#undef mode
#undef modest_bytes
#undef more
#undef most
#undef most_columns
#undef most_depth
#undef most_dot_columns
#undef most_packed_rows
#undef most_rows
#undef mount
#undef mounts
#undef move
#undef move_alone
#undef move_box
#undef move_tile
#undef move_unit
#undef move_units
#undef move_vectors
#undef moved
#undef moves
#undef mprotect
#undef mt19937
#undef mul_add
#undef multiProcessorCount
#undef multicast
#undef multiple
#undef multiples
#undef multiplies_pairs
#undef multiply_add
#undef multiply_add_sparse
#undef multiply_step
#undef munmap
#undef must_skip
#undef mutex
#undef n
#undef name
#undef nanoseconds
#undef narrow
#undef native
#undef nearbyint
#undef nearest
#undef needed
#undef negative
#undef nested
#undef neutral
#undef new_part
#undef next
#undef next_b
#undef next_places
#undef next_tile_rows
#undef next_value
#undef no_quota
#undef noinline
#undef none
#undef none_have
#undef nonzero
#undef noreturn
#undef normal
#undef not_a_number
#undef notes
#undef now
#undef npos
#undef nullopt
#undef num
#undef num_samples
#undef num_threads
#undef number
#undef numbers
#undef numeric_limits
#undef o
#undef octets
#undef odd
#undef of
#undef of_axes
#undef of_buffer
#undef of_caller
#undef offset
#undef offsets
#undef offsets_of
#undef old
#undef old_part
#undef omp_get_max_threads
#undef omp_get_num_procs
#undef omp_get_thread_num
#undef omp_in_parallel
#undef omp_pause_resource_all
#undef omp_pause_soft
#undef on
#undef on_demand
#undef on_device
#undef on_host
#undef once
#undef one_buffer
#undef only
#undef open
#undef open_heap
#undef option
#undef optional
#undef or_zero
#undef order
#undef ordinal
#undef origin
#undef original
#undef ostream
#undef other
#undef others
#undef otherwise
#undef out
#undef out_of_memory
#undef outer
#undef outer_strides
#undef outermost
#undef output
#undef output_entry
#undef overflow
#undef overflows
#undef overlapped_bytes
#undef override
#undef overrun
#undef overshot
#undef own
#undef own_rows
#undef owner
#undef p
#undef pack
#undef pack_across_rows
#undef pack_along_rows
#undef pack_by_elements
#undef pack_operand
#undef pack_square
#undef pack_straight
#undef pack_strided
#undef pack_zeros
#undef packed
#undef packed_a
#undef packed_rows
#undef packed_share
#undef packer
#undef packing
#undef pad_after
#undef pad_before
#undef pad_value
#undef padded
#undef padded_size
#undef padded_to
#undef padding
#undef page
#undef pages
#undef pair
#undef pair_neighbours
#undef pair_of
#undef pair_rows
#undef pairs
#undef panel
#undef panel_pitch
#undef panel_size
#undef panel_width
#undef panels
#undef parallel
#undef param
#undef parity
#undef part
#undef part_of_stream
#undef partials
#undef parts
#undef parts_of
#undef passed
#undef path
#undef pays_for_fork
#undef pciBusID
#undef pciDeviceID
#undef pciDomainID
#undef peek
#undef per_move
#undef period
#undef persistingL2CacheMaxSize
#undef phase
#undef piece
#undef piece_of
#undef pieces
#undef pinned
#undef pitch
#undef place
#undef places
#undef plain
#undef plan
#undef plane
#undef plane_kernel
#undef pointer
#undef pointers
#undef poison
#undef polynomial
#undef pop
#undef pop_back
#undef pos
#undef position
#undef position_bits
#undef positions
#undef positive
#undef positive_part
#undef posix_memalign
#undef pow
#undef power
#undef precision
#undef predicate
#undef prepack
#undef prepack_v2
#undef prepack_v2_16bit_reorder
#undef prepack_v2_fp8_reorder
#undef prepare_a
#undef prepare_b
#undef prev
#undef previous
#undef print_pieces
#undef processors
#undef product_operand
#undef products
#undef property
#undef provide
#undef provided
#undef pthread_atfork
#undef ptrdiff_t
#undef push
#undef push_back
#undef put
#undef q
#undef quad
#undef quarter
#undef queue
#undef queues
#undef quiet
#undef quota
#undef quotient
#undef r
#undef random
#undef random_integers
#undef random_places
#undef random_reals
#undef range
#undef range_function
#undef ranges
#undef rank
#undef rank_v
#undef rare
#undef ratio
#undef reach
#undef reaches
#undef read
#undef read_entry
#undef read_lanes
#undef read_quota
#undef ready
#undef real_kind
#undef reaper
#undef rebias
#undef received
#undef recorded
#undef reduce
#undef reduced
#undef reduced_exp
#undef reduced_expm1
#undef reduced_log
#undef refuse
#undef refuse_capture
#undef registered
#undef registers
#undef regrow
#undef regsPerBlock
#undef regsPerMultiprocessor
#undef reinterpret
#undef rel_tol
#undef relative
#undef release
#undef release_block
#undef relocate_all
#undef relocated
#undef remaining
#undef remembered
#undef remove
#undef remove_all_extents_t
#undef remove_const_t
#undef remove_cv_t
#undef remove_reference_t
#undef rep
#undef repeat
#undef replace_top
#undef replay
#undef replay_entries
#undef report
#undef reported
#undef require
#undef require_rows
#undef require_stream
#undef require_success
#undef reserve_shared
#undef reservedSharedMemPerBlock
#undef reset
#undef resources
#undef rest
#undef result
#undef resume
#undef rethrow_exception
#undef return_overflow
#undef rfind
#undef right
#undef rint
#undef room
#undef room_for
#undef root
#undef root_high
#undef root_low
#undef rough
#undef round
#undef round_f32
#undef round_to_odd
#undef round_up
#undef rounded
#undef rounded_to
#undef rounder
#undef row
#undef row_bytes
#undef row_col
#undef row_cuts
#undef row_pitch
#undef row_row
#undef row_stride
#undef rows
#undef run
#undef run_chunk
#undef run_concurrently
#undef run_concurrently_n
#undef run_crew
#undef run_member
#undef run_range
#undef run_region
#undef run_timed
#undef runnable_fiber
#undef running
#undef runs
#undef runs_fibers
#undef runs_of
#undef runtime_check
#undef runtime_error
#undef s
#undef s16
#undef s32
#undef s64
#undef s8
#undef same
#undef sample
#undef sampled
#undef saturated
#undef saturation
#undef saved
#undef scale
#undef scatter
#undef sched_getaffinity
#undef sched_getcpu
#undef sched_setaffinity
#undef scheduler
#undef scratch
#undef scratch_stack
#undef scratchpads
#undef second
#undef seconds
#undef seed
#undef seen
#undef select_device
#undef self
#undef sentence
#undef serve_crews
#undef session
#undef setcontext
#undef setting
#undef severity
#undef shape
#undef share
#undef shared
#undef sharedMemPerBlock
#undef sharedMemPerBlockOptin
#undef sharedMemPerMultiprocessor
#undef sharedSizeBytes
#undef shared_address
#undef shared_bytes
#undef shared_limit
#undef shared_limit_of
#undef shared_ptr
#undef shift
#undef shift_rounding
#undef shifted_sine
#undef shifter
#undef shorts
#undef shuffle_bytes
#undef shuffled
#undef side
#undef sigmoid_f32
#undef sign
#undef signbit
#undef signed_kind
#undef signs
#undef sin
#undef sin_f32
#undef sine
#undef sinh
#undef sinh_f32
#undef sinh_r
#undef sink
#undef size
#undef size_class
#undef size_t
#undef sizes
#undef skew
#undef skipped
#undef skipping
#undef slot
#undef slots
#undef small
#undef smooth
#undef softplus_f32
#undef solvable
#undef sort
#undef source
#undef source_space
#undef source_stride
#undef space
#undef span
#undef spanned_data
#undef spanned_view
#undef spare
#undef spares
#undef spell
#undef spell_all
#undef spell_real
#undef spent
#undef spilled
#undef splat
#undef split
#undef splits
#undef sqrt
#undef sqrt_half_bits
#undef sqrtf
#undef square
#undef squares
#undef src
#undef src_pitch
#undef src_space
#undef src_stride
#undef ss_size
#undef ss_sp
#undef stack
#undef stack_bytes
#undef staged
#undef staged_rows
#undef staging
#undef start
#undef start_and_join
#undef start_kernel
#undef start_region
#undef started
#undef starts_inside
#undef state
#undef stated
#undef stated_heap_bytes
#undef status
#undef status_text
#undef stays
#undef std
#undef stddev
#undef steady_clock
#undef step
#undef step_depth
#undef steps
#undef sticky
#undef stop
#undef storage
#undef store
#undef store_matrices
#undef store_tiles
#undef store_vector
#undef store_whole
#undef stored
#undef str
#undef stream
#undef streamPrioritiesSupported
#undef stream_flags
#undef stream_line
#undef stream_row
#undef streamed
#undef streamed_transpose
#undef streaming
#undef streams
#undef stride
#undef stride_i
#undef stride_k
#undef strided_plane
#undef strides
#undef string
#undef strip
#undef strtoll
#undef subject
#undef subnormal
#undef subset
#undef substr
#undef suits_dots
#undef suits_streaming
#undef sum
#undef sums
#undef sums_across
#undef sums_down
#undef suspend
#undef swap
#undef swapped
#undef switch_fiber
#undef switch_registers
#undef switch_to
#undef swizzle
#undef symbol
#undef symbol_bytes
#undef sync
#undef sync_with_stdio
#undef t
#undef table
#undef table_slack
#undef tables
#undef tabulate
#undef tail
#undef take
#undef take_overflow
#undef taken
#undef takes_pairs
#undef takes_registers
#undef tan
#undef tanf
#undef tanh
#undef tanh_f32
#undef target
#undef task
#undef tasks
#undef team
#undef tensor_map_encoder
#undef term
#undef terms
#undef text
#undef text_kind
#undef textureAlignment
#undef tf32
#undef third
#undef thread
#undef threadIdx
#undef threads
#undef throw_deadlock
#undef throw_failure
#undef ticket
#undef tickets
#undef ticks
#undef tile
#undef tile_rows
#undef tile_vectors
#undef tiles
#undef time
#undef time_of
#undef time_point
#undef time_since_epoch
#undef times
#undef timing
#undef to
#undef to_bits
#undef to_f32
#undef to_float
#undef to_string
#undef tolerance
#undef top
#undef total
#undef totalConstMem
#undef totalGlobalMem
#undef total_of
#undef totals
#undef towards_zero
#undef trade
#undef transpose
#undef transpose_inline
#undef transposed
#undef transposed_block
#undef transposed_channels
#undef transposed_plane
#undef transposes
#undef trigger_in_block
#undef trunc
#undef truncf
#undef try_emplace
#undef tuple
#undef turn
#undef turn_squares
#undef twice
#undef type
#undef type_traits
#undef u
#undef u16
#undef u32
#undef u64
#undef u8
#undef uc_link
#undef uc_stack
#undef ucontext_t
#undef uint16_t
#undef uint32_t
#undef uint4
#undef uint64_t
#undef uint8_t
#undef uintptr_t
#undef unasked
#undef uncaught_exceptions
#undef unchanged
#undef unfinished
#undef unifiedAddressing
#undef unique_ptr
#undef unit
#undef unroll
#undef unsigned_kind
#undef unswizzled_address
#undef up
#undef update
#undef updated
#undef upload
#undef upper
#undef upper_bound
#undef usable_bytes
#undef used
#undef usual_cache_bytes
#undef utils
#undef v
#undef val
#undef validate
#undef validate_side
#undef value
#undef value_or
#undef value_type
#undef values
#undef vector
#undef vector_bytes
#undef vectors
#undef verbose
#undef verify_matmul_row_col_sampled
#undef verify_matmul_row_col_subset
#undef verify_matmul_row_row_sampled
#undef verify_matmul_row_row_subset
#undef verify_spmm_sampled
#undef version
#undef view
#undef view_of_array
#undef view_repeats
#undef views_meet
#undef visit
#undef votes
#undef w
#undef wait
#undef wait_for
#undef wait_for_phase
#undef wait_until
#undef waiting
#undef waits
#undef walk
#undef wanted
#undef wanted_bytes
#undef wanted_columns
#undef wanted_rows
#undef warmup
#undef warn_once
#undef warning_entry
#undef warp
#undef warpSize
#undef warps
#undef weight
#undef what
#undef where
#undef whole
#undef why
#undef wide
#undef widened
#undef widest
#undef widest_block
#undef width
#undef window_size
#undef with_bits
#undef with_sign_of
#undef within
#undef word
#undef word_at
#undef word_lanes
#undef word_of
#undef words
#undef work
#undef worker
#undef workspace
#undef wrapping
#undef write
#undef write_back
#undef write_lanes
#undef writes
#undef written
#undef written_away
#undef x
#undef y
#undef z
#undef zero_failures
#undef zip
#endif
