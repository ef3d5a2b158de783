// What the parser and the verifiers refuse. Each error is at the op that has it.
// RUN: choreo-opt %s --split-input-file --verify-diagnostics

choreo.func @f() {
  // expected-error @below {{choreo.constant: bad constant}}
  %r = choreo.constant 300 : ui8
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.constant: bad constant}}
  %r = choreo.constant 0.1 : f32
}
// -----
choreo.func @f(%n: si64, %a: si32) {
  // expected-error @below {{choreo.binary: expected values of one type: got si64 and si32}}
  %r = choreo.binary add %n, %a : si64
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.binary: 'pow' is not one of add, sub, mul, div, rem, cdiv, alignup, aligndown, min, max, and, or, xor, shl, shr}}
  %r = choreo.binary pow %n, %n : si64
}
// -----
choreo.func @f(%v: f32) {
  // expected-error @below {{choreo.binary: 'rem' is not one of add, sub, mul, div, min, max}}
  %r = choreo.binary rem %v, %v : f32
}
// -----
choreo.func @f(%v: f32) {
  // expected-error @below {{choreo.unary: 'not' is not one of neg}}
  %r = choreo.unary not %v : f32
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  // expected-error @below {{choreo.compare: expected scalars}}
  %r = choreo.compare lt %x, %x
}
// -----
choreo.func @f(%v: f32) {
  // expected-error @below {{choreo.cast: only a cast between integers can be exact}}
  %r = choreo.cast exact %v : si32
}
// -----
choreo.func @f(%n: si64, %v: f32) {
  // expected-error @below {{Expected attribute i1 but got si64}}
  %r = choreo.choose %n, %v, %v : f32
}
// -----
choreo.func @f(%v: f32) {
  // expected-error @below {{choreo.math: wrong number of operands}}
  %r = choreo.math pow(%v) : f32
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.mdspan: the type has another rank}}
  %r = choreo.mdspan [%n] : !choreo.mdspan<[?, ?]>
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  %s = choreo.span %x : !choreo.mdspan<[4]>
  // expected-error @below {{choreo.component: no such component}}
  %r = choreo.component %s[1]
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  %s = choreo.span %x : !choreo.mdspan<[4]>
  // expected-error @below {{choreo.zip: ranks differ}}
  %r = choreo.zip add %s, %s : !choreo.mdspan<[?, ?]>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.count: expected a shape or a tuple}}
  %r = choreo.count %n
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  // expected-error @below {{choreo.extent: no such dimension}}
  %r = choreo.extent given %x[1]
}
// -----
choreo.func @f(%n: si64) {
  %c2 = choreo.constant 2 : si64
  // expected-error @below {{choreo.bounded: the type has another bound}}
  %r = choreo.bounded %n of %c2 : !choreo.bounded<3>
}
// -----
choreo.func @f(%m: !choreo.spanned<f32[2, 2], global>, %n: si64) {
  // expected-error @below {{choreo.window: the result must have rank 2}}
  %r = choreo.window %m[%n] from [%n] : !choreo.spanned<f32[4], global>
}
// -----
choreo.func @f(%w: !choreo.spanned<si32[4], global>, %n: si64) {
  // expected-error @below {{choreo.span_as: a view keeps the element type}}
  %r = choreo.span_as %w[%n] : !choreo.spanned<f32[4], global>
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  // expected-error @below {{choreo.sqz: expected dimensions of the source, in order}}
  %r = choreo.sqz %x keep [1] : !choreo.spanned<f32[4], global>
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %w: !choreo.spanned<si32[4], global>, %n: si64) {
  // expected-error @below {{choreo.select: expected like views, or futures}}
  %r = choreo.select %n[%x, %w] : !choreo.spanned<f32[4], global>
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.alloc: the type has another rank}}
  %r = choreo.alloc [] : !choreo.spanned<f32[4], global>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.alloc: 'tape' is not one of stack, scratch, heap}}
  %r = choreo.alloc [%n] on tape : !choreo.spanned<f32[4], global>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{index is not an element type}}
  %r = choreo.alloc [%n] : !choreo.spanned<index[4], global>
}
// -----
choreo.func @f(%m: !choreo.spanned<f32[2, 2], global>, %n: si64) {
  // expected-error @below {{choreo.load: expected 2 indices}}
  %r = choreo.load %m[%n] : f32
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %n: si64, %a: si32) {
  // expected-error @below {{choreo.store: expected a f32 value: got si32}}
  choreo.store %x[%n] = %a
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %a: si32) {
  // expected-error @below {{choreo.fill: wrong element type: got si32 and f32}}
  choreo.fill %x = %a
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %n: si64, %v: f32) {
  %p = choreo.address %x[%n] : !choreo.pointer<f32>
  // expected-error @below {{choreo.atomic: needs integers}}
  %r = choreo.atomic xor %p(%v) : f32
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %m: !choreo.spanned<f32[2, 2], global>) {
  // expected-error @below {{choreo.copy: the ranks differ}}
  choreo.copy %x to %m
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %w: !choreo.spanned<si32[4], global>) {
  // expected-error @below {{choreo.dma: the element types differ: got f32 and si32}}
  choreo.dma %x to %w
}
// -----
choreo.func @f(%m: !choreo.spanned<f32[2, 2], global>) {
  // expected-error @below {{choreo.dma: not a permutation}}
  choreo.dma %m to %m transp [0, 0]
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  // expected-error @below {{choreo.dma: an async copy needs a future}}
  choreo.dma async %x to %x
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>, %n: si64, %v: f32) {
  // expected-error @below {{choreo.dma: expected three amounts a dimension}}
  choreo.dma %x to %x pad [%n] with %v
}
// -----
choreo.func @f() {
  %f = choreo.future
  // expected-error @below {{choreo.rotate: expected distinct futures}}
  choreo.rotate %f, %f
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  // expected-error @below {{choreo.geometry: expected a choreo.future_data}}
  %r = choreo.geometry sizes %x[0]
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[4], global>) {
  // expected-error @below {{Expected attribute !choreo.future but got !choreo.spanned<f32[4], global>}}
  choreo.wait %x
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.for: the step must be a positive integer}}
  choreo.for %i = %n to %n step 0 {}
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{expected a variable of this choreo.with}}
  choreo.with %i in %n where %i = %n {}
}
// -----
choreo.func @f(%n: si64) {
  choreo.parallel %p by %n : thread {
    // expected-error @below {{choreo.parallel: levels go from block to thread}}
    choreo.parallel %q by %n : block {}
  }
}
// -----
choreo.func @f(%n: si64) {
  choreo.loop {
    choreo.parallel %p by %n {
      // expected-error @below {{choreo.break: there is nothing to leave}}
      choreo.break
    }
  }
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.return: an exit must end its block}}
  choreo.return
  choreo.scope {}
}
// -----
choreo.func @f(%flag: i1) {
  // expected-error @below {{choreo.if: expected a result from each block}}
  %r = choreo.if %flag -> f32 {}
}
// -----
choreo.func @f(%v: f32) {
  // expected-error @below {{choreo.result: must end a choreo.if}}
  choreo.result %v
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.barrier: 'thread' is not one of block, group}}
  choreo.barrier per thread
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.call: bad callee}}
  choreo.call "k() + other"()
}
// -----
choreo.func @f(%v: f32) {
  // expected-error @below {{choreo.print: expected one more text than values}}
  choreo.print ["a"](%v)
}
// -----
choreo.func @f(%flag: i1) {
  // expected-error @below {{choreo.check: unknown diagnostic code}}
  choreo.check %flag "oops" ["text"]()
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.host: must stand in the module}}
  choreo.host "int inside"
}
// -----
choreo.func @f() {
  choreo.scope {
    %inner = choreo.constant 1 : si64
  }
  // expected-error @below {{%inner is not defined here}}
  %r = choreo.cast %inner : f32
}
// -----
choreo.func @f() {
  // expected-error @below {{choreo.cast: an operand is not defined above it}}
  %r = "choreo.cast"(%r) : (f32) -> f32
}
// -----
choreo.func @f(%n: si64) -> f32 {
  // expected-error @below {{choreo.return: the function returns f32: got si64}}
  choreo.return %n
}
// -----
choreo.func @f() {
  // expected-error @below {{Operation choreo.teleport is unknown}}
  choreo.teleport
}
// -----
// expected-error @below {{choreo.constant: it must stand inside a function}}
%r = choreo.constant 1 : si64
// -----
// expected-error @below {{choreo.func: a parameter is a scalar, a buffer or a stream}}
choreo.func @f(%s: !choreo.mdspan<[4]>) {}
// -----
// expected-error @below {{choreo.macros must be a list of texts}}
builtin.module attributes {choreo.macros = 1} {}
// -----
// expected-error @below {{choreo.version is no known format}}
builtin.module attributes {choreo.version = "one"} {}
// -----
// expected-error @below {{this IR has format version 3; this release reads up to version 2, so upgrade Choreo}}
builtin.module attributes {choreo.version = #choreo<number 3>} {
  choreo.not_yet_invented
}
// -----
// expected-error @below {{this string is not closed, or has an unknown escape}}
choreo.host "xDSL alone would try every way to split up this long text, and never finish
// -----
choreo.func @f(%x: !choreo.spanned<f32[N], global>, %n: si64) {
  // expected-error @below {{choreo.window: the type says 1 for an extent of n}}
  %v = choreo.window %x[%n] from [%n] : !choreo.spanned<f32[1], global>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.alloc: the type says 64 for an extent of n}}
  %t = choreo.alloc [%n] : !choreo.spanned<f32[64], local>
}
// -----
choreo.func @f(%n: si64) {
  // expected-error @below {{choreo.alloc: a stack needs constant extents}}
  %t = choreo.alloc [%n] on stack : !choreo.spanned<f32[?], local>
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[8], global>) {
  // expected-error @below {{choreo.span: the type says 99 for an extent of 8}}
  %s = choreo.span %x : !choreo.mdspan<[99]>
}
// -----
choreo.func @f(%n: si64) {
  %a = choreo.bounded %n of %n : !choreo.bounded<?>
  // expected-error @below {{choreo.compose: the type says 4 for an extent of n * n}}
  %b = choreo.compose %a, %a : !choreo.bounded<4>
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[8], global>, %n: si64) {
  // expected-error @below {{choreo.select: no choice has the extent 1}}
  %v = choreo.select %n[%x, %x] : !choreo.spanned<f32[1], global>
}
// -----
choreo.func @f(%x: !choreo.spanned<f32[8], global>, %y: !choreo.spanned<f32[8], global>) {
  %f = choreo.future
  choreo.dma %x to %y as %f
  // expected-error @below {{choreo.future_data: the future may hold a destination of another type}}
  %v = choreo.future_data %f : !choreo.spanned<f32[99], global>
}
