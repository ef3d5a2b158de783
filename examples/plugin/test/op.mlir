// RUN: choreo-opt %s -split-input-file -verify-diagnostics -choreo-check | filecheck %s

// CHECK-LABEL: @proved
// CHECK-NOT:   vector unit
// CHECK:       npu.relu %x
choreo.func @proved(%x: !choreo.spanned<f32[8], global>) {
  npu.relu %x
}

// -----

// CHECK-LABEL: @checked_at_run_time
// CHECK:       choreo.check {{.*}} vector unit
choreo.func @checked_at_run_time(%x: !choreo.spanned<f32[N], global>) {
  npu.relu %x
}

// -----

choreo.func @refuted(%x: !choreo.spanned<f32[6], global>) {
  // expected-error @below {{takes a multiple of 4 elements, not 6}}
  npu.relu %x
}

// -----

choreo.func @integers(%x: !choreo.spanned<si32[8], global>) {
  // expected-error-re @below {{expected a row of f32: got {{.*}}si32}}
  npu.relu %x
}
