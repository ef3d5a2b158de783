// A module gets those of these that it uses. Blank lines separate them. C's pointers are `index`.

memref.global @stdout : memref<index>

memref.global @stderr : memref<index>

func.func private @flockfile(index)

func.func private @funlockfile(index)

func.func private @fflush(index) -> i32

func.func private @fputc(i32, index) -> i32

func.func private @fwrite(index, index, index, index) -> index

func.func private @strfromd(index, index, index, f64) -> i32

func.func private @_Exit(i32)

func.func private @expm1f(f32) -> f32

func.func private @expm1(f64) -> f64

func.func private @log1pf(f32) -> f32

func.func private @log1p(f64) -> f64

func.func private @erff(f32) -> f32

func.func private @erf(f64) -> f64

func.func private @erfc(f64) -> f64

// Flushes stdout, and gives stderr, locked.
func.func private @choreo_begin_report() -> index {
  %out_address = memref.get_global @stdout : memref<index>
  %out = memref.load %out_address[] : memref<index>
  %status = func.call @fflush(%out) : (index) -> i32
  %address = memref.get_global @stderr : memref<index>
  %file = memref.load %address[] : memref<index>
  func.call @flockfile(%file) : (index) -> ()
  return %file : index
}

// Gives stdout, locked.
func.func private @choreo_begin_print() -> index {
  %address = memref.get_global @stdout : memref<index>
  %file = memref.load %address[] : memref<index>
  func.call @flockfile(%file) : (index) -> ()
  return %file : index
}

// Ends the process, once a failed check has printed its message.
func.func private @choreo_stop(%file: index) {
  %c1 = arith.constant 1 : i32
  %status = func.call @fflush(%file) : (index) -> i32
  func.call @_Exit(%c1) : (i32) -> ()
  return
}

func.func private @choreo_write_text(%file: index, %text: memref<?xi8>, %start: index, %count: index) {
  %c1 = arith.constant 1 : index
  %base = memref.extract_aligned_pointer_as_index %text : memref<?xi8> -> index
  %first = arith.addi %base, %start : index
  %written = func.call @fwrite(%first, %c1, %count, %file) : (index, index, index, index) -> index
  return
}

// "falsetrue%f\0"
memref.global "private" constant @choreo_words : memref<12xi8> = dense<"0x66616C736574727565256600">

func.func private @choreo_write_bool(%file: index, %value: i1) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %words = memref.get_global @choreo_words : memref<12xi8>
  %text = memref.cast %words : memref<12xi8> to memref<?xi8>
  %start = arith.select %value, %c5, %c0 : index
  %count = arith.select %value, %c4, %c5 : index
  func.call @choreo_write_text(%file, %text, %start, %count) : (index, memref<?xi8>, index, index) -> ()
  return
}

func.func private @choreo_write_unsigned(%file: index, %value: i64) {
  %c10 = arith.constant 10 : i64
  %zero_digit = arith.constant 48 : i32
  %has_more = arith.cmpi uge, %value, %c10 : i64
  scf.if %has_more {
    %leading = arith.divui %value, %c10 : i64
    func.call @choreo_write_unsigned(%file, %leading) : (index, i64) -> ()
  }
  %last = arith.remui %value, %c10 : i64
  %digit = arith.trunci %last : i64 to i32
  %character = arith.addi %zero_digit, %digit : i32
  %status = func.call @fputc(%character, %file) : (i32, index) -> i32
  return
}

func.func private @choreo_write_signed(%file: index, %value: i64) {
  %c0 = arith.constant 0 : i64
  %minus = arith.constant 45 : i32
  %is_negative = arith.cmpi slt, %value, %c0 : i64
  scf.if %is_negative {
    %status = func.call @fputc(%minus, %file) : (i32, index) -> i32
  }
  %negated = arith.subi %c0, %value : i64
  %magnitude = arith.select %is_negative, %negated, %value : i64
  func.call @choreo_write_unsigned(%file, %magnitude) : (index, i64) -> ()
  return
}

// As `%f`. The func dialect cannot call a variadic function such as fprintf.
func.func private @choreo_write_float(%file: index, %value: f64) {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %longest = arith.constant 320 : index
  %words = memref.get_global @choreo_words : memref<12xi8>
  %words_address = memref.extract_aligned_pointer_as_index %words : memref<12xi8> -> index
  %format = arith.addi %words_address, %c9 : index
  %digits = memref.alloc(%longest) : memref<?xi8>
  %address = memref.extract_aligned_pointer_as_index %digits : memref<?xi8> -> index
  %length = func.call @strfromd(%address, %longest, %format, %value) : (index, index, index, f64) -> i32
  %count = arith.index_cast %length : i32 to index
  func.call @choreo_write_text(%file, %digits, %c0, %count) : (index, memref<?xi8>, index, index) -> ()
  memref.dealloc %digits : memref<?xi8>
  return
}

// Rounds to nearest even. For arith.truncf, LLVM calls a routine that libgcc lacks before GCC 13.
func.func private @choreo_round_to_bf16(%x: f32) -> f32 {
  %c1 = arith.constant 1 : i32
  %c16 = arith.constant 16 : i32
  %below_half = arith.constant 0x7FFF : i32
  %high_bits = arith.constant 0xFFFF0000 : i32
  %quiet = arith.constant 0x400000 : i32
  %bits = arith.bitcast %x : f32 to i32
  %kept = arith.shrui %bits, %c16 : i32
  %is_odd = arith.andi %kept, %c1 : i32
  %bias = arith.addi %below_half, %is_odd : i32
  %rounded = arith.addi %bits, %bias : i32
  %nan = arith.ori %bits, %quiet : i32
  %is_nan = arith.cmpf uno, %x, %x : f32
  %chosen = arith.select %is_nan, %nan, %rounded : i32
  %high = arith.andi %chosen, %high_bits : i32
  %result = arith.bitcast %high : i32 to f32
  return %result : f32
}

// Rounds to odd, so that a second rounding to fewer bits gives what a single one would.
func.func private @choreo_f64_to_odd_f32(%x: f64) -> f32 {
  %nearest = arith.truncf %x : f64 to f32
  %back = arith.extf %nearest : f32 to f64
  %x_magnitude = math.absf %x : f64
  %back_magnitude = math.absf %back : f64
  %went_up = arith.cmpf ogt, %back_magnitude, %x_magnitude : f64
  %is_inexact = arith.cmpf one, %back, %x : f64
  %excess = arith.extui %went_up : i1 to i32
  %sticky = arith.extui %is_inexact : i1 to i32
  %bits = arith.bitcast %nearest : f32 to i32
  %truncated = arith.subi %bits, %excess : i32
  %odd = arith.ori %truncated, %sticky : i32
  %result = arith.bitcast %odd : i32 to f32
  return %result : f32
}

// Rounds a large integer to an odd multiple of 2048, which an f64 holds exactly.
func.func private @choreo_i64_to_odd_f64(%x: i64, %is_signed: i1) -> f64 {
  %low_bits = arith.constant 2047 : i64
  %high_bits = arith.constant -2048 : i64
  %limit = arith.constant 9007199254740992.0 : f64
  %low = arith.andi %x, %low_bits : i64
  %carry = arith.addi %low, %low_bits : i64
  %sticky = arith.ori %x, %carry : i64
  %odd = arith.andi %sticky, %high_bits : i64
  %signed = arith.sitofp %x : i64 to f64
  %unsigned = arith.uitofp %x : i64 to f64
  %nearest = arith.select %is_signed, %signed, %unsigned : f64
  %odd_signed = arith.sitofp %odd : i64 to f64
  %odd_unsigned = arith.uitofp %odd : i64 to f64
  %large = arith.select %is_signed, %odd_signed, %odd_unsigned : f64
  %magnitude = math.absf %nearest : f64
  %is_exact = arith.cmpf olt, %magnitude, %limit : f64
  %result = arith.select %is_exact, %nearest, %large : f64
  return %result : f64
}

// x / 2 * erfc(-x / sqrt(2)). Far in the tail, erfc magnifies the rounding of its argument z by
// 2 z^2, so that error is taken out again.
func.func private @choreo_gelu(%x: f64) -> f64 {
  %half = arith.constant 0.5 : f64
  %one = arith.constant 1.0 : f64
  %two = arith.constant 2.0 : f64
  %tail = arith.constant -4.0 : f64
  %underflow = arith.constant -40.0 : f64
  %minus_zero = arith.constant -0.0 : f64
  %root_high = arith.constant 0.7071067811865476 : f64
  %root_low = arith.constant -4.833646656726457e-17 : f64
  %minus_x = arith.negf %x : f64
  %z = arith.mulf %minus_x, %root_high : f64
  %erfc = func.call @erfc(%z) : (f64) -> f64
  %half_x = arith.mulf %half, %x : f64
  %plain = arith.mulf %half_x, %erfc : f64
  %minus_z = arith.negf %z : f64
  %lost_high = math.fma %minus_x, %root_high, %minus_z : f64
  %lost = math.fma %minus_x, %root_low, %lost_high : f64
  %twice_z = arith.mulf %two, %z : f64
  %error = arith.mulf %twice_z, %lost : f64
  %factor = arith.subf %one, %error : f64
  %corrected = arith.mulf %plain, %factor : f64
  %is_in_tail = arith.cmpf olt, %x, %tail : f64
  %underflows = arith.cmpf olt, %x, %underflow : f64
  %value = arith.select %is_in_tail, %corrected, %plain : f64
  %result = arith.select %underflows, %minus_zero, %value : f64
  return %result : f64
}

// Whether `sum` is a sum of stride * index, with each index from 0 to its last. A row of `terms`
// is a stride and that last index. It tries each index of the largest stride that can work.
func.func private @choreo_reaches(%terms: memref<?x2xindex>, %sum: index) -> i1 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %false = arith.constant false
  %count = memref.dim %terms, %c0 : memref<?x2xindex>
  %row, %stride, %reach = scf.for %k = %c0 to %count step %c1
      iter_args(%best = %c0, %largest = %c0, %total = %c0) -> (index, index, index) {
    %own = memref.load %terms[%k, %c0] : memref<?x2xindex>
    %last = memref.load %terms[%k, %c1] : memref<?x2xindex>
    %span = arith.muli %own, %last : index
    %is_larger = arith.cmpi sgt, %own, %largest : index
    %new_best = arith.select %is_larger, %k, %best : index
    %new_largest = arith.select %is_larger, %own, %largest : index
    %new_total = arith.addi %total, %span : index
    scf.yield %new_best, %new_largest, %new_total : index, index, index
  }
  %is_in_range = arith.cmpi ule, %sum, %reach : index
  %has_terms = arith.cmpi sgt, %stride, %c0 : index
  %goes_on = arith.andi %is_in_range, %has_terms : i1
  %result = scf.if %goes_on -> i1 {
    %last = memref.load %terms[%row, %c1] : memref<?x2xindex>
    %slack = arith.subi %reach, %sum : index
    %spare = arith.divui %slack, %stride : index
    %needed = arith.subi %last, %spare : index
    %low = arith.maxsi %needed, %c0 : index
    %fitting = arith.divui %sum, %stride : index
    %high = arith.minsi %fitting, %last : index
    memref.store %c0, %terms[%row, %c0] : memref<?x2xindex>
    %end, %found = scf.while (%i = %low, %done = %false) : (index, i1) -> (index, i1) {
      %has_more = arith.cmpi sle, %i, %high : index
      %searches = arith.select %done, %false, %has_more : i1
      scf.condition(%searches) %i, %done : index, i1
    } do {
    ^bb0(%i: index, %done: i1):
      %taken = arith.muli %i, %stride : index
      %rest = arith.subi %sum, %taken : index
      %reached = func.call @choreo_reaches(%terms, %rest) : (memref<?x2xindex>, index) -> i1
      %next = arith.addi %i, %c1 : index
      scf.yield %next, %reached : index, i1
    }
    memref.store %stride, %terms[%row, %c0] : memref<?x2xindex>
    scf.yield %found : i1
  } else {
    scf.yield %is_in_range : i1
  }
  return %result : i1
}
