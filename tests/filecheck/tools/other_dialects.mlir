// RUN: choreo-opt %s -allow-unregistered-dialect -split-input-file -verify-diagnostics -choreo-to-cpp | filecheck %s
// RUN: not choreo-opt < %s 2>&1 | filecheck %s --check-prefix=UNKNOWN

// UNKNOWN: <stdin>:9:3: error: Operation npu.start is unknown; load its dialect with --load-plugin, or use --allow-unregistered-dialect
// CHECK:      %token = "npu.start"(%{{.*}}) {queue = #npu.queue<1>} : ({{.*}}) -> !npu.token
// CHECK-NEXT: "npu.finish"(%token)
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  %unused = arith.constant 1 : index
  %token = "npu.start"(%x) {queue = #npu.queue<1>} : (!choreo.spanned<f32[4], global>) -> !npu.token
  "npu.finish"(%token) : (!npu.token) -> ()
}

// -----

choreo.func @f() {
  // expected-error-re @below {{npu.{{[[:alpha:]]+}}: Choreo's passes cannot analyse {{.*}} has a region}}
  "npu.repeat"() ({}) : () -> ()
}

// -----

func.func @f(%a: i32) -> f32 {
  // expected-error @below {{func.return: }}
  return %a : i32
}

// -----

// An empty part is an empty module.
