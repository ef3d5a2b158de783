// The same assertion for host and device code. A program that passes prints nothing for it.
#pragma once

#include <cstdio>

#define CHECK(...) ((__VA_ARGS__) ? 0 : printf("line %d: %s\n", __LINE__, #__VA_ARGS__))
