// RUN: choreo-opt %s -split-input-file -verify-diagnostics -choreo-check | filecheck %s
// RUN: not choreo-opt %s -split-input-file -choreo-check 2>&1 | filecheck %s --check-prefix=FAULT
// RUN: choreo-opt %s -split-input-file -verify-diagnostics -choreo-check -mlir-print-debuginfo | filecheck %s --check-prefix=ALIAS

// CHECK:      choreo.func @f(%a: si32 loc("k.co":1:14))
// CHECK-NEXT: loc("a"("k.co":2:3))
// CHECK-NEXT: loc(fused<"cse">["k.co":2:3, callsite("k.co":1:14 at "main.co":9:1)])
// ALIAS:      choreo.print {{.*}} loc(#loc1)
// ALIAS:      #loc1 = loc(fused<"cse">[
#early = loc("k.co":1:14)
choreo.func @f(%a: si32 loc(#early)) {
  choreo.print ["", ""](%a) loc(#named)
  choreo.print ["", ""](%a) loc(#fused)
}
#named = loc("a"(#late))
#late = loc("k.co":2:3)
#fused = loc(fused<"cse">[#late, callsite(#early at "main.co":9:1)])

// -----

// FAULT: locations.mlir:26:3: error: choreo.binary: expected values of one type: got si32 and f32
// FAULT: note: the op's type is (si32, f32) -> si32
// FAULT: k.co:7:9: note: the op comes from here
choreo.func @f(%a: si32, %b: f32) {
  // expected-error @below {{si32 and f32}}
  %sum = choreo.binary add %a, %b : si32 loc("k.co":7:9)
}

// -----

// FAULT: k.co:3:5: error: {{.*}} [out-of-bounds]
// FAULT: locations.mlir:36:3: note: the op is here
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %v: f32) {
  %c4 = choreo.constant 4 : si64 loc(#at)
  // expected-error @below {{[out-of-bounds]}}
  choreo.store %x[%c4] = %v loc(fused[unknown, "store"(#at)])
}
#at = loc("k.co":3:5)

// -----

choreo.func @f() {} loc(#a)
// expected-error @below {{#a is defined by itself}}
#a = loc("a"(#a))
