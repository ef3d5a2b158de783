// What the verifiers refuse of events, layouts and the ops for Hopper.
// RUN: choreo-opt %s --split-input-file --verify-diagnostics

choreo.func @f() {
  // expected-error @below {{choreo.party: bad range}}
  choreo.party period 128 first 96 size 64 {
  }
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.party: bad range}}
  choreo.party period 128 first 0 size 0 {
  }
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.party: bad range}}
  choreo.party period 128 first -32 size 64 {
  }
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.meet: expected whole warps}}
  choreo.meet %n for 48
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.meet: expected whole warps}}
  choreo.meet %n for 0
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.meet: expected whole warps}}
  choreo.meet %n for 1056
}
// -----
choreo.func @f(%x: !choreo.spanned<f16[64], global>, %n: si64) {
  // expected-error @below {{choreo.tensor_map: expected a rank of 1 to 5}}
  %map = choreo.tensor_map %x offset %n extents [%n] strides [%n] box [8, 8] width 128
}
// -----
choreo.func @f(%x: !choreo.spanned<f16[64], global>, %n: si64) {
  // expected-error @below {{choreo.tensor_map: expected a rank of 1 to 5}}
  %map = choreo.tensor_map %x offset %n extents [%n, %n, %n, %n, %n, %n] strides [%n, %n, %n, %n, %n, %n] box [1, 1, 1, 1, 1, 8] width 128
}
// -----
choreo.func @f(%x: !choreo.spanned<f16[64], global>, %n: si64) {
  // expected-error @below {{choreo.tensor_map: there is no such swizzle}}
  %map = choreo.tensor_map %x offset %n extents [%n] strides [%n] box [64] width 256
}
// -----
choreo.func @f(%x: !choreo.spanned<f16[64], global>, %n: si64) {
  %s = choreo.alloc [%n] : !choreo.spanned<f16[?], shared>
  %map = choreo.tensor_map %x offset %n extents [%n] strides [%n] box [64] width 128
  // expected-error @below {{choreo.tensor_copy: only a load arrives}}
  choreo.tensor_copy %map of %x at [%n] tile %s panels 1 arrives
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.registers: expected 24 to 256 registers, in eights}}
  choreo.registers 16
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.registers: expected 24 to 256 registers, in eights}}
  choreo.registers 100
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.registers: expected 24 to 256 registers, in eights}}
  choreo.registers 264
}
// -----
choreo.func @f(%n: si64) {
  %s = choreo.alloc [%n] : !choreo.spanned<f16[?], shared>
  // expected-error @below {{choreo.tiled: the buffer has no tiling}}
  %t = choreo.tiled %s in %s : !choreo.spanned<f16[?], shared>
}
// -----
choreo.func @f(%n: si64) {
  %s = choreo.alloc [%n] tiling [128, 8, 128] : !choreo.spanned<f16[?], shared>
  // expected-error @below {{choreo.tiled: it keeps the type of the view}}
  %t = choreo.tiled %s in %s : !choreo.spanned<f32[?], shared>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.alloc: bad tiling}}
  %s = choreo.alloc [%n] tiling [96, 8, 64] : !choreo.spanned<f16[?], shared>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.alloc: bad tiling}}
  %s = choreo.alloc [%n] tiling [256, 3, 128] : !choreo.spanned<f16[?], shared>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.alloc: bad tiling}}
  %s = choreo.alloc [%n] tiling [128, 8] : !choreo.spanned<f16[?], shared>
}
// -----
choreo.func @f(%x: !choreo.spanned<f16[64], global>, %n: si64) {
  %a = choreo.fragment : !choreo.spanned<f16[64, 16], frag>
  // expected-error @below {{choreo.take_operand: expected two fragments}}
  choreo.take_operand %x column %n to %a
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.event: expected a count a slot}}
  %e = choreo.event arrivals [1] : !choreo.event<2>
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.event: the threshold must be positive}}
  %e = choreo.event threshold 0 : !choreo.event<2>
}
// -----
choreo.func @f(%n: si64) {
  %e = choreo.event : !choreo.event<2>
  %slot = choreo.event_slot %e[%n]
  // expected-error @below {{choreo.trigger: expected the first thread and their number}}
  choreo.trigger %slot for %n
}
