// Every op, type and optional clause of format version 1. Saved IR must open in every later release,
// so lines here are never changed or removed; a new op or clause goes in a new file beside this one.
//
// RUN: grep -v '^//' %s | sed '1s/number 1/number 2/' > %t
// RUN: choreo-opt %s | diff %t -
// RUN: choreo-opt %s --print-op-generic --print-debuginfo | choreo-opt --no-print-debuginfo | diff %t -
builtin.module attributes {choreo.version = #choreo<number 1>, choreo.macros = #choreo<texts ["N"]>} {
  choreo.host "#define N 4\0Aconst char* text = \22\\\FF\22;\0A"
  choreo.func prototype @declared(%0: si32) -> si32 {
  }
  choreo.func @scalars(%a: si32, %x: f32, %flag: i1) -> f32 {
    %most = choreo.constant 18446744073709551615 : ui64
    %tiny = choreo.constant 1.0e-300 : f64
    %zero = choreo.constant -0.0 : f16
    %low = choreo.constant -inf : bf16
    %sum = choreo.binary add %a, %a : si32
    %minus = choreo.unary neg %x : f32
    %less = choreo.compare lt %a, %sum
    %wide = choreo.cast exact %a : si64
    %real = choreo.cast %a : f32
    %chosen = choreo.choose %flag, %x, %real : f32
    %power = choreo.math pow(%x, %minus) : f32
    %lazy = choreo.if %less -> f32 {
      choreo.result %power
    } else {
      choreo.result %chosen
    }
    choreo.return %lazy
  }
  choreo.func @shapes(%x: !choreo.spanned<f32[6, N, ?], global>, %n: si64) on_device [0] {
    %c2 = choreo.constant 2 : si64
    %shape = choreo.mdspan [%c2, %n] : !choreo.mdspan<[2, ?]>
    %tuple = choreo.ituple [%c2, %c2] : !choreo.ituple<[2, 2]>
    %tile = choreo.zip div %shape, %tuple : !choreo.mdspan<[1, ?]>
    %span = choreo.span %x : !choreo.mdspan<[6, ?, ?]>
    %last = choreo.component %span[2]
    %count = choreo.count %tile
    %given = choreo.extent given %x[1]
    %i = choreo.bounded %n of %c2 : !choreo.bounded<2>
    %both = choreo.compose %i, %i : !choreo.bounded<4>
    %value = choreo.value %both
    %bound = choreo.bound %both
  }
  choreo.func @views(%x: !choreo.spanned<ui8[?], global>, %n: si64) -> !choreo.spanned<ui8[?], global> {
    %i = choreo.bounded %n of %n : !choreo.bounded<?>
    %a = choreo.chunkat %x[%i] : !choreo.spanned<ui8[?], global>
    %b = choreo.chunk %a[%n] at [%n] : !choreo.spanned<ui8[?], global>
    %c = choreo.subspan %b[%n] step [%n] at [%n] : !choreo.spanned<ui8[?], global>
    %d = choreo.modspan %c[%n] : !choreo.spanned<ui8[?], global>
    %e = choreo.modspan %d[%n] at [%n] whole [0] : !choreo.spanned<ui8[?], global>
    %f = choreo.window %e[%n] from [%n] : !choreo.spanned<ui8[?], global>
    %g = choreo.restride %f[%n] strides [%n] from [%n] : !choreo.spanned<ui8[?], global>
    %h = choreo.span_as %g[%n, %n] : !choreo.spanned<ui8[?, ?], global>
    %j = choreo.sqz %h keep [1] : !choreo.spanned<ui8[?], global>
    %k = choreo.pick %h[%n] : !choreo.spanned<ui8[?], global>
    %l = choreo.strided %x offset %n sizes [%n] strides [%n] valid [%n] : !choreo.spanned<ui8[?], global>
    %m = choreo.select %n[%j, %k, %l] : !choreo.spanned<ui8[?], global>
    choreo.return %m
  }
  choreo.func @memory(%x: !choreo.spanned<si32[?], global>, %n: si64, %v: si32) {
    %variable = choreo.alloc [] : !choreo.spanned<si32[], local>
    %arena = choreo.alloc [%n] owned per block on scratch : !choreo.spanned<ui8[?], shared>
    %tile = choreo.place [%n] in %arena at 64 : !choreo.spanned<si32[?], shared>
    %old = choreo.load %x[%n] : si32
    choreo.store %variable[] = %old
    %address = choreo.address %x[%n] : !choreo.pointer<si32>
    %nothing = choreo.null : !choreo.pointer<si32>
    choreo.prefetch %address for %n
    %before = choreo.atomic cas %address(%old, %v) : si32
    choreo.call "bump"(%address) by_reference [0]
    choreo.fill %tile = %v
    choreo.fill_outside %tile = %v box [%n] from [%n]
    choreo.copy %x to %tile
    choreo.copy %tile to %x streaming %n may_alias
    %shared = choreo.overlap %x, %tile
    %apart = choreo.disjoint %x[%n], %tile[%n]
  }
  choreo.func @transfers(%x: !choreo.spanned<f64[4], global>, %y: !choreo.spanned<f64[?], global>, %n: si64, %v: f64) {
    %f = choreo.future
    %g = choreo.future
    choreo.dma %x to %y
    choreo.dma async zfill %x to %y transp [0] as %f in_flight
    choreo.dma %x to %y pad [%n, %n, %n] with %v as %g after %f may_alias streaming
    choreo.rotate %f, %g
    %either = choreo.select %n[%f, %g] : !choreo.future
    choreo.wait %either
    %data = choreo.future_data %f : !choreo.spanned<f64[?], global>
    %size = choreo.geometry sizes %data[0]
    %slots = choreo.slots %n per group
    %storage = choreo.reserve %slots[%n] for %size : !choreo.pointer<f64>
    choreo.defer %slots[%n] {
      choreo.copy %x to %y
    }
    choreo.complete %slots[%n]
  }
  choreo.func @control(%n: si64, %flag: i1) {
    %c0 = choreo.constant 0 : si64
    %c4 = choreo.constant 4 : si64
    choreo.with %a in %c4, %b in %n where %a = %b {
      choreo.foreach %i = %a(%c0 : %c0) step 2 vectorize unroll 4 {
        choreo.if %flag {
          choreo.continue
        }
      }
    }
    choreo.for %j = %c0 to %n independent streaming {
      choreo.scope {
        choreo.break
      }
    }
    choreo.loop {
      choreo.if %flag {
      } else {
        choreo.return
      }
    }
    choreo.parallel %p by %c4, %q by %n : block {
      choreo.parallel %t by %c4 {
        choreo.barrier per block implied
        choreo.once per block {
        }
        choreo.yield
      }
    }
    choreo.distribute %begin to %end of %n work %c4 outer {
    }
  }
  choreo.func @host(%x: !choreo.spanned<f32[4], global>, %a: si32, %flag: i1) {
    %text = choreo.host_literal string "a \22b\22" : !choreo.foreign<0>
    %null = choreo.host_literal : !choreo.foreign<1>
    %size = choreo.host_cast %a to "unsigned long" : !choreo.foreign<2>
    choreo.call "tick"()
    %result = choreo.call "::lib::k" template [f32, #choreo<number 3>, #choreo<word true>, #choreo<text "T*">](%x, %text, %size) read_only [0] host_only : !choreo.foreign<3>
    choreo.print ["a = ", " ", "\0A"](%a, %result)
    choreo.check %flag "assertion" ["a is ", ""](%a)
    choreo.invalid(%x) exits
  }
  choreo.func @device(%x: !choreo.spanned<f32[?], global>, %n: si64) {
    choreo.mirror argument %x[%n]
    choreo.migrate %x to device writes
    %there = choreo.relocate %x to device : !choreo.pointer<f32>
    %memory = choreo.take %n : !choreo.pointer<f32>
    choreo.launch %shared blocks %n, %workspace of %n threads 64 shared 128 limit 1024 near [0] {
      choreo.parallel %p by %n : block {
        %thread = choreo.position thread
        choreo.sync votes
      }
    }
  }
}
