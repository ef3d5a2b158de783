// The CPU's stand-in for the CUDA runtime: one device, whose memory is the host's, and whose work
// is over when the call that starts it returns.
#pragma once

#include "../hide_macros.h"

#include "device.h"
#include "memory.h"
#include "streams.h"

CHOREO_HIDDEN(CHOREO_POP)

#include "marks.h"
