// What the programs of this folder check their results with.
#pragma once

inline void expect(bool holds, const char* what, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: %s is false\n", line, what);
  std::exit(1);
}

#define EXPECT(...) expect(bool(__VA_ARGS__), #__VA_ARGS__, __LINE__)

// A buffer that holds 0, 1, 2, .. in row-major order.
template <typename T, typename... Extents>
auto counting(Extents... extents) {
  auto buffer = choreo::make_spandata<T>(extents...);
  for (std::size_t at = 0; at < buffer.element_count(); ++at) buffer.data()[at] = T(float(at));
  return buffer;
}

// Whether the elements, in row-major order, are `wanted`. Shows them if they are not.
template <typename Buffer>
bool holds(const Buffer& buffer, const std::vector<double>& wanted) {
  std::vector<double> found;
  for (std::size_t at = 0; at < buffer.element_count(); ++at)
    found.push_back(double(float(buffer.data()[at])));
  if (found != wanted)
    for (double element : found) std::fprintf(stderr, "%g, ", element);
  return found == wanted;
}

// Whether the element at each row-major position is `wanted(position)`.
template <typename Buffer, typename Rule>
bool follows(const Buffer& buffer, Rule wanted) {
  std::vector<double> listed;
  for (int at = 0; at < int(buffer.element_count()); ++at) listed.push_back(wanted(at));
  return holds(buffer, listed);
}

// Whether `work` fails a run-time check with the diagnostic `code`.
template <typename Work>
bool fails(const std::string& code, Work work) {
  try {
    work();
  } catch (const choreo::check_failure& failure) {
    return std::string(failure.what()).find("[" + code + "]") != std::string::npos;
  }
  return false;
}
