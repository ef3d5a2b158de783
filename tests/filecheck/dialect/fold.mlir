// What ops fold to. Each case prints its value, so that it stays alive.
// RUN: choreo-opt %s -p choreo-canonicalize | filecheck %s

// CHECK-LABEL: @integers_as_in_cpp
// CHECK-DAG: [[QUOTIENT:%.+]] = choreo.constant -3 : si32
// CHECK-DAG: [[REST:%.+]] = choreo.constant -1 : si32
// CHECK-DAG: [[WRAPPED:%.+]] = choreo.constant 4294967289 : ui32
// CHECK-DAG: [[NEGATED:%.+]] = choreo.constant 7 : si32
// CHECK-DAG: [[LESS:%.+]] = choreo.constant 1 : i1
// CHECK: ([[QUOTIENT]], [[REST]], [[WRAPPED]], [[NEGATED]], [[LESS]])
choreo.func @integers_as_in_cpp() {
  %a = choreo.constant -7 : si32
  %b = choreo.constant 2 : si32
  %quotient = choreo.binary div %a, %b : si32
  %rest = choreo.binary rem %a, %b : si32
  %wrapped = choreo.cast %a : ui32
  %negated = choreo.unary neg %a : si32
  %less = choreo.compare lt %a, %b
  choreo.print ["", "", "", "", "", ""](%quotient, %rest, %wrapped, %negated, %less)
}

// CHECK-LABEL: @floats_round_to_their_type
// CHECK-DAG: [[THIRD:%.+]] = choreo.constant 0.3333333432674408 : f32
// CHECK-DAG: [[HALF:%.+]] = choreo.constant 0.333251953125 : f16
// CHECK: ([[THIRD]], [[HALF]])
choreo.func @floats_round_to_their_type() {
  %one = choreo.constant 1.0 : f32
  %three = choreo.constant 3.0 : f32
  %third = choreo.binary div %one, %three : f32
  %half = choreo.cast %third : f16
  choreo.print ["", "", ""](%third, %half)
}

// CHECK-LABEL: @identities
// CHECK: choreo.print {{.*}}(%n, %n, %zero, %flag, %n, %a)
choreo.func @identities(%n: si64, %a: si32, %flag: i1) {
  %zero = choreo.constant 0 : si64
  %one = choreo.constant 1 : si64
  %true = choreo.constant 1 : i1
  %sum = choreo.binary add %zero, %n : si64
  %quotient = choreo.binary div %n, %one : si64
  %product = choreo.binary mul %n, %zero : si64
  %both = choreo.binary and %true, %flag : i1
  %chosen = choreo.choose %true, %n, %one : si64
  %wide = choreo.cast %a : si64
  %back = choreo.cast %wide : si32
  choreo.print ["", "", "", "", "", "", ""](%sum, %quotient, %product, %both, %chosen, %back)
}

// Adding 0.0 changes -0.0, a narrowing cast loses bits, and the others fail or are undefined.
// CHECK-LABEL: @left_alone
// CHECK: choreo.print {{.*}}(%sum, %back, %quotient, %whole)
choreo.func @left_alone(%x: f32, %n: si64) {
  %nought = choreo.constant 0.0 : f32
  %zero = choreo.constant 0 : si64
  %huge = choreo.constant 1.0e+30 : f64
  %sum = choreo.binary add %x, %nought : f32
  %narrow = choreo.cast %n : si32
  %back = choreo.cast %narrow : si64
  %quotient = choreo.binary div %zero, %zero : si64
  %whole = choreo.cast %huge : si32
  choreo.print ["", "", "", "", ""](%sum, %back, %quotient, %whole)
}

// CHECK-LABEL: @shapes
// CHECK-DAG: [[EIGHT:%.+]] = choreo.constant 8 : si64
// CHECK-DAG: [[COUNT:%.+]] = choreo.constant 48 : si64
// CHECK: choreo.load %y[%m, %m]
// CHECK: choreo.print {{.*}}([[EIGHT]], [[COUNT]], %n, %m, %n, %element)
choreo.func @shapes(%x: !choreo.spanned<f32[6, 8], global>, %y: !choreo.spanned<f32[6, 8], global>, %m: si64, %n: si64) {
  %span = choreo.span %x : !choreo.mdspan<[6, 8]>
  %width = choreo.component %span[1]
  %count = choreo.count %span
  %tuple = choreo.ituple [%m, %n] : !choreo.ituple<[?, ?]>
  %second = choreo.component %tuple[1]
  %i = choreo.bounded %m of %n : !choreo.bounded<?>
  %value = choreo.value %i
  %bound = choreo.bound %i
  %one = choreo.constant 1 : si64
  %selected = choreo.select %one[%x, %y] : !choreo.spanned<f32[6, 8], global>
  %element = choreo.load %selected[%m, %m] : f32
  choreo.print ["", "", "", "", "", "", ""](%width, %count, %second, %value, %bound, %element)
}
