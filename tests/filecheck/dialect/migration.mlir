// Version 1 kept marks in attributes, and had no stages.
// RUN: choreo-opt %s | filecheck %s

// CHECK: choreo.version = #choreo<number 2>
builtin.module attributes {choreo.version = #choreo<number 1>} {
  // CHECK: @lowered({{.*}}) stage lowered ran [map_levels, gpu_map_blocks] proved 3 {
  choreo.func @lowered(%x: !choreo.spanned<f32[4], global>, %y: !choreo.spanned<f32[4], global>) attributes {choreo.proved = #choreo<number 3>, choreo.levels_mapped, gpu.blocks_mapped} {
    %c4 = choreo.constant 4 : si64
    %apart = choreo.disjoint %x[%c4], %y[%c4]
    // CHECK: choreo.if %apart guard relied {
    choreo.if %apart attributes {choreo.arguments_disjoint, choreo.relied_on} {
      // CHECK-NEXT: choreo.copy %x to %y by [vectors] most [4]
      choreo.copy %x to %y {gpu.method = [#choreo<word vectors>], gpu.most = #choreo<integers [4]>}
    }
  }
  // CHECK: @never_checked({{.*}}global>) {
  choreo.func @never_checked(%x: !choreo.spanned<f32[4], global>) {
    choreo.copy %x to %x
  }
}
