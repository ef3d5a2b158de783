"""The C++ headers that generated code includes."""

import os

INCLUDE_DIR = os.path.dirname(os.path.abspath(__file__))
CMAKE_DIR = os.path.join(INCLUDE_DIR, "cmake")
