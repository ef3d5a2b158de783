// RUN: choreo-opt %s --pass-pipeline='builtin.module(func.func(canonicalize, cse))' | filecheck %s --check-prefixes=FUNC,KEPT
// RUN: choreo-opt %s -pass-pipeline 'builtin.module( choreo.func(canonicalize, choreo-drop-checks{ keep=none }) )' | filecheck %s --check-prefixes=OWN,UPSTREAM
// RUN: choreo-opt -canonicalize %s --choreo-drop-checks=keep=none -O0 -DN=1 -Wall -I. -o- | filecheck %s --check-prefixes=FUNC,OWN

// FUNC:          func.func @upstream
// FUNC-NEXT:     arith.constant 4 : i32
// UPSTREAM:      arith.addi
func.func @upstream() -> i32 {
  %two = arith.constant 2 : i32
  %sum = arith.addi %two, %two : i32
  return %sum : i32
}

// KEPT:     choreo.binary add
// OWN:      choreo.func @own
// OWN-NEXT: choreo.constant 4 : si32
// OWN-NEXT: choreo.return
choreo.func @own(%ok: i1) -> si32 {
  %two = choreo.constant 2 : si32
  %sum = choreo.binary add %two, %two : si32
  choreo.check %ok "assertion" ["no"]()
  choreo.return %sum
}
