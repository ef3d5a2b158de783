# cmake -S . -B build -DChoreo_DIR="$(choreo-translate --cmake-dir)"
# cmake --build build && build/blur
cmake_minimum_required(VERSION 3.21)
project(blur CXX)

find_package(Choreo 0.1 REQUIRED)

set(TILE 64 CACHE STRING "The width of a tile")

add_library(kernels STATIC)
choreo_target_sources(kernels blur.co OPTIONS -Wall)
target_compile_definitions(kernels PRIVATE TILE=${TILE})

add_executable(blur main.cpp)
target_link_libraries(blur PRIVATE kernels)
