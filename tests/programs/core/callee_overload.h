// A buffer arrives as `float*`, so this wins over an overload for `const float*`.
inline void touch(float* p) { p[3] = 0; }
