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
    choreo.dma %x to %y patch
    %count = choreo.alloc [] reach 4096 : !choreo.spanned<si64[], local>
    %all = choreo.disjoint %x[%c4], %y[%c4] more [%y, %c4] written 2
    %polled = choreo.call "poll"() throws seen : !choreo.foreign<0>
    %valid = choreo.divisible %c4, %polled
    %twice = choreo.binary add wraps %c4, %c4 : si64
    %negated = choreo.unary neg wraps %twice : si64
  }
  choreo.func @variant(%x: !choreo.spanned<f32[4, 4], global>, %n: si64) strides ["-4n 1", ""] stage lowered {
    %pitch = choreo.extent stride %x[0]
    choreo.mirror global %x[%n] before %pitch
  }
  choreo.func @results(%x: !choreo.spanned<f32[4], global>, %n: si64) -> tuple<!choreo.spanned<f32[?], global>, si64> {
    choreo.return %x, %n
  }
  choreo.func @queued(%n: si64) stream_ordered stage lowered {
    %buffer = choreo.alloc [%n] on device : !choreo.spanned<f32[?], global>
  }
  choreo.func @rows(%x: !choreo.spanned<f32[4], global>, %h: !choreo.spanned<f16[4], global>, %at: !choreo.spanned<si32[4], global>, %y: !choreo.spanned<f32[4], global>, %n: si64, %work: f64) {
    %each = choreo.share %n work %work
    %first = choreo.address %x[%n] : !choreo.pointer<f32>
    choreo.prefetch %first for %n ahead %each
    choreo.convert %x to %h
    choreo.gather %x[%n + 2 * %at] to %y
  }
  choreo.func @events(%x: !choreo.spanned<f32[8, 32], global>, %leads: i1) {
    %c0 = choreo.constant 0 : si64
    %c8 = choreo.constant 8 : si64
    %c32 = choreo.constant 32 : si64
    choreo.parallel %t by %c32 : thread {
      %ring = choreo.event ready threshold 8 per block : !choreo.event<2>
      %tile = choreo.alloc [%c8, %c32] per block tiling [128, 8, 128] : !choreo.spanned<f32[8, 32], shared>
      %slot = choreo.event_slot %ring[%t] ring
      choreo.team %leads {
        %f = choreo.future
        choreo.dma tma async %x to %tile as %f read_only
        choreo.bind %f to %slot
        choreo.trigger %slot
        choreo.barrier per block team
      }
      choreo.await %slot
    }
    %cores = choreo.processors
    choreo.parallel %b by %cores : block cluster 2 {
      %lowered = choreo.event arrivals [8] threads 32 : !choreo.event<1>
      %only = choreo.event_slot %lowered[%c0]
      %slots = choreo.slots %c8
      choreo.concurrent %role by %c8 {
        choreo.complete %slots[%role] or %only
        choreo.trigger %only for %role, %c8
        choreo.await %only for %role, %c8
        choreo.reset %lowered leads %leads
      }
    }
  }
  choreo.func @contraction(%x: !choreo.spanned<f32[4], global>, %y: !choreo.spanned<f32[4], global>, %n: si64, %v: f32) stage optimized {
    choreo.contract %y at [%n, %n] = %x[%n] at [%n, %n, %n, %n] times %x[%n] at [%n, %n] over [%n] groups [0, 1, 0] from %v guards [1, 0] fused unordered cache 4096
  }
  choreo.func @products(%a: !choreo.spanned<f16[64, 16], global>, %y: !choreo.spanned<f32[64, 64], global>, %v: f32, %n: si64) {
    %c128 = choreo.constant 128 : si64
    choreo.parallel %g by %n : group warpgroup {
      choreo.parallel %t by %c128 : thread {
        %sums = choreo.fragment per group : !choreo.spanned<f32[64, 64], frag>
        %f = choreo.future
        choreo.mma.fill %sums = %v
        choreo.mma row row async %sums, %a, %a as %f in_flight
        choreo.wait %f
        choreo.mma.update mul %sums, %v
        choreo.mma.store %sums to %y mask %n, %n transp corner
      }
    }
  }
  choreo.func @hopper(%x: !choreo.spanned<f16[64, 64], global>) stage lowered {
    %c0 = choreo.constant 0 : si64
    %c1 = choreo.constant 1 : si64
    %c2 = choreo.constant 2 : si64
    %c64 = choreo.constant 64 : si64
    %map = choreo.tensor_map %x offset %c0 extents [%c64, %c64] strides [%c64, %c1] box [64, 64] width 128
    choreo.launch %shared blocks %c1 threads 256 shared 8224 limit 232448 {
      choreo.parallel %b by %c1 : block {
        %tile = choreo.place [%c64, %c64] in %shared at 0 tiling [128, 64, 128] : !choreo.spanned<f16[64, 64], shared>
        %words = choreo.place [%c2] in %shared at 8192 : !choreo.spanned<ui64[2], shared>
        %flag = choreo.place [%c1] in %shared at 8208 : !choreo.spanned<ui64[1], shared>
        choreo.abort_flag in %flag
        %landed = choreo.event arrivals [1] counted cluster 2 in %words : !choreo.event<1>
        %slot = choreo.event_slot %landed[%c0]
        %tiled = choreo.tiled %tile in %tile : !choreo.spanned<f16[64, 64], shared>
        choreo.tensor_copy %map of %x at [%c0, %c0] tile %tiled panels 1 on %slot arrives
        choreo.cluster_sync %c2
        choreo.tensor_copy %map of %x at [%c0, %c0] tile %tiled panels 1 on %slot read_only sender 1
        choreo.parallel %g by %c2 : group warpgroup resident 128 {
          choreo.registers 232 grows
          %sums = choreo.fragment holds sums over 4 : !choreo.spanned<f32[64, 64], frag>
          %a = choreo.fragment holds a over 4 : !choreo.spanned<f16[64, 64], frag>
          %top = choreo.fragment rank 1 holds rows over 4 : !choreo.spanned<f32[64], frag>
          choreo.mma.load %tiled to %a by matrices
          choreo.mma row row %sums, %a, %tiled by [wgmma, registers, descriptor] overwrites widest 32
          choreo.drain(%sums, %a) but 1
          choreo.take_operand %sums column %c0 to %a
          choreo.apply %i in 64 over rows once {
            %each = choreo.load %top[%i] : f32
          }
          choreo.mma.store %sums to %tiled by matrices
          choreo.proxy_fence all
          choreo.meet %c1 for 128 votes
          choreo.party period 256 first 128 size 1 {
            choreo.tensor_copy %map of %x at [%c0, %c0] tile %tiled panels 1
            choreo.finish_stores(%tile, %x) reads
          }
        }
      }
    }
  }
  choreo.func @real_threads(%n: si64) {
    %c1 = choreo.constant 1 : si64
    choreo.launch %shared blocks %c1 threads 64 shared 0 limit 0 {
      choreo.block_size %n
      choreo.parallel %b by %c1 : block {
        %memory = choreo.take %n : !choreo.pointer<f32>
        choreo.call "scan"(%memory) sees block
        choreo.release %memory
      }
    }
  }
  choreo.func @lanes(%x: !choreo.spanned<f32[64], global>) {
    %c0 = choreo.constant 0 : si64
    %c4 = choreo.constant 4 : si64
    %same = choreo.disjoint %x[%c4], %x[%c4] or_same
    choreo.parallel %b by %c4 : block threads 64 {
      %own = choreo.alloc [] on stack : !choreo.spanned<f32[], local>
      %partials = choreo.alloc [%c4] : !choreo.spanned<f32[4], shared>
      choreo.parallel %t by %c4 : thread narrow {
        %vector = choreo.alloc [%c4] : !choreo.spanned<f32[4], local>
        %first = choreo.address %vector[%c0] : !choreo.pointer<f32>
        %there = choreo.address %x[%c0] : !choreo.pointer<f32>
        %fits = choreo.aligned %there to 16
        choreo.for %i = %c0 to %c4 narrow {
          choreo.move_vector %first to %there count 4 stores
        }
      }
      choreo.reduce_team max %own through %partials
    }
  }
  choreo.func @engine(%x: !choreo.spanned<f32[2], global>) stage lowered {
    %c1 = choreo.constant 1 : si64
    %c4 = choreo.constant 4 : si64
    %zero = choreo.constant 0.0 : f32
    %local = choreo.scratchpad : !choreo.spanned<ui8[1024], local>
    %each = choreo.alloc [%c4] per_instance : !choreo.spanned<f32[4], local>
    %tile = choreo.place [%c4] in %local at 0 : !choreo.spanned<f32[4], local>
    choreo.reuse
    choreo.transfer %x to %tile pad [%c1] with %zero on %c1 anywhere
    choreo.wait_channel %c1
  }
}
