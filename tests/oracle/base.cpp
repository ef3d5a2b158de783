#include "base.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace oracle {
namespace {

constexpr int kFaultStatus = 70;

std::string formatted(const char* format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  std::string result(std::vsnprintf(nullptr, 0, format, arguments), '\0');
  std::vsnprintf(result.data(), result.size() + 1, format, again);
  va_end(again);
  return result;
}

u64 setting(const char* name, u64 least, u64 otherwise) {
  const char* given = std::getenv(name);
  if (!given || !*given) return otherwise;
  char* end;
  const u64 value = std::strtoull(given, &end, 10);
  if (*end || value < least) end_process(text("%s must be a number from %lu up", name, least));
  return value;
}

}  // namespace

std::string text(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string result = formatted(format, arguments);
  va_end(arguments);
  return result;
}

void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Fault fault{formatted(format, arguments)};
  va_end(arguments);
  throw fault;
}

void end_process(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "oracle: error: %s\n", message.c_str());
  std::_Exit(kFaultStatus);
}

u64 seed() {
  static const u64 value = setting("ORACLE_SEED", 0, 0);
  return value;
}

// Few, so that the blocks of a persistent kernel get several tiles even of a small problem.
int multiprocessors() {
  static const int value = int(setting("ORACLE_SMS", 1, 4));
  return value;
}

u64 random_bits() {  // SplitMix64
  static u64 state = seed() * 0xD1342543DE82EF95;
  u64 bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

void fill_with_garbage(void* start, size_t bytes) {
  if (bytes == 0) return;
  u64 pattern[61];  // A prime, so that rows of a tile differ.
  for (u64& word : pattern) word = random_bits() | 0x7F7F7F7F7F7F7F7F;
  for (size_t done = 0; done < bytes; done += sizeof pattern)
    std::memcpy(static_cast<u8*>(start) + done, pattern, std::min(sizeof pattern, bytes - done));
}

}  // namespace oracle
