#pragma once

#include "choreo.h"

// The mean of each three neighbours in a row: [H, W] gives [H, W - 2].
choreo::spanned_data<float, 2> blur(const choreo::spanned_view<float, 2>& image);
