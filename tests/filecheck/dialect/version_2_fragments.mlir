// The ops and clauses of fragments, sparse products and streams.
//
// RUN: grep -v '^//' %s > %t
// RUN: choreo-opt %s | diff %t -
// RUN: choreo-opt %s --print-op-generic --print-debuginfo | choreo-opt --no-print-debuginfo | diff %t -
builtin.module attributes {choreo.version = #choreo<number 2>} {
  choreo.func @fragments(%x: !choreo.spanned<f16[64, 32], global>, %rows: !choreo.spanned<f32[?, 1], global>, %bits: !choreo.spanned<ui8[64, 4], global>, %queue: !choreo.stream) {
    %c1 = choreo.constant 1 : si64
    choreo.parallel %g by %c1 : group warpgroup async min_blocks 2 stream 3 {
      %sums = choreo.fragment : !choreo.spanned<f32[64, 64], frag>
      %kept = choreo.fragment : !choreo.spanned<f16[64, 16], frag>
      %pair = choreo.fragment rank 1 : !choreo.spanned<f32[2, 64], frag>
      %v = choreo.pick %pair[%c1] : !choreo.spanned<f32[64], frag>
      choreo.mma row row %sums, %kept, %x sparse %bits
      choreo.mma.load %rows to %v corner
      choreo.apply %i in 64, %j in 64 {
        %sum = choreo.load %sums[%i, %j] : f32
        choreo.accumulate %v[%i] by %sum
      }
      choreo.all_reduce %v
      choreo.reduce max %v, %sums along 1
      choreo.reduce sum %v, %sums along 0
      choreo.apply %k in 64 scaling {
        %total = choreo.load %v[%k] : f32
        choreo.store %v[%k] = %total
      }
    }
  }
}
