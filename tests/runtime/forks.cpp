// A forked child can run regions and take blocks, whatever its parent's threads were doing.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "choreo.h"

using namespace choreo::detail;

static void recycle_block() { co_impl::release_block(co_impl::allocate_block(1 << 18)); }

static bool region_runs() {
  std::atomic<long> total{0};
  co_parallel(1000, 1e9, [&](long begin, long end) { total += end - begin; });
  return total == 1000;
}

int main() {
  std::atomic<bool> done{false};
  std::thread other([&] {
    while (!done) recycle_block();
  });
  int status = 0;
  for (int round = 0; round < 30 && !status; ++round) {
    choreo::choreo_assert(region_runs(), "the parent's region");
    if (!fork()) {
      alarm(20);
      recycle_block();
      _exit(!region_runs());
    }
    wait(&status);
  }
  done = true;
  other.join();
  std::puts(status ? "a child hung" : "ok");
}
