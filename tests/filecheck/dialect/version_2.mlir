// Every op, type and optional clause that format version 2 adds.
//
// RUN: grep -v '^//' %s > %t
// RUN: choreo-opt %s | diff %t -
// RUN: choreo-opt %s --print-op-generic --print-debuginfo | choreo-opt --no-print-debuginfo | diff %t -
builtin.module attributes {choreo.version = #choreo<number 2>} {
  choreo.func @marks(%x: !choreo.spanned<f32[4], global>, %y: !choreo.spanned<f32[4], global>) stage lowered ran [map_levels] proved 3 {
    %c4 = choreo.constant 4 : si64
    %apart = choreo.disjoint %x[%c4], %y[%c4]
    choreo.if %apart guard relied {
      choreo.copy %x to %y by [vectors, check_source] most [4]
    }
  }
}
