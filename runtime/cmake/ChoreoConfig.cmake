# find_package(Choreo) gives choreo_target_sources(), the target Choreo::runtime, and the variables
# Choreo_TRANSLATE and Choreo_INCLUDE_DIR.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(Choreo_FOUND FALSE)
  set(Choreo_NOT_FOUND_MESSAGE "Choreo needs CMake 3.21 or later.")
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_LOADED)
  set(Choreo_FOUND FALSE)
  set(Choreo_NOT_FOUND_MESSAGE "Choreo needs the CXX language: enable it in project().")
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

# Generated code must meet the headers it was written for, so another installation will not do.
function(_choreo_find_translate)
  file(REAL_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}" here)
  cmake_path(CONVERT "$ENV{PATH}" TO_CMAKE_PATH_LIST folders)
  # A wheel's prefix, above lib/pythonX.Y/site-packages; a checkout's own environment; the PATH.
  list(PREPEND folders "${here}/../../../../../../bin" "${here}/../../.venv/bin")
  list(TRANSFORM folders APPEND /choreo-translate)
  foreach(program IN LISTS Choreo_TRANSLATE folders)
    if(NOT EXISTS "${program}")
      continue()
    endif()
    execute_process(COMMAND "${program}" --cmake-dir
                    OUTPUT_VARIABLE its_own OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    file(REAL_PATH "${its_own}" its_own)
    if(its_own STREQUAL here)
      cmake_path(ABSOLUTE_PATH program NORMALIZE)
      set(Choreo_TRANSLATE "${program}" CACHE FILEPATH "Choreo's translator" FORCE)
      return()
    endif()
  endforeach()
  set(Choreo_TRANSLATE Choreo_TRANSLATE-NOTFOUND CACHE FILEPATH "Choreo's translator" FORCE)
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/ChoreoTargetSources.cmake")
cmake_policy(POP)

_choreo_find_translate()
if(NOT Choreo_TRANSLATE)
  set(Choreo_FOUND FALSE)
  string(CONCAT Choreo_NOT_FOUND_MESSAGE
         "No choreo-translate belongs to ${CMAKE_CURRENT_LIST_DIR}. Put it on the PATH, or name "
         "it with -DChoreo_TRANSLATE=FILE.")
  return()
endif()

get_filename_component(Choreo_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
option(Choreo_OPENMP "Run parallel regions on OpenMP threads" ON)

if(NOT TARGET Choreo::runtime)
  add_library(Choreo::runtime INTERFACE IMPORTED GLOBAL)
  target_include_directories(Choreo::runtime INTERFACE "${Choreo_INCLUDE_DIR}")
  target_compile_features(Choreo::runtime INTERFACE cxx_std_17)
  if(Choreo_OPENMP)
    find_package(OpenMP QUIET COMPONENTS CXX)
    if(TARGET OpenMP::OpenMP_CXX)
      target_link_libraries(Choreo::runtime INTERFACE OpenMP::OpenMP_CXX)
    else()
      message(STATUS "Choreo: OpenMP was not found, so kernels will use one thread")
    endif()
  endif()
endif()
