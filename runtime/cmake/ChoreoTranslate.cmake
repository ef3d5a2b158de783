# The build step behind choreo_target_sources(): cmake -DTRANSLATE= -DSOURCE= -DOUTPUT= -P this.
cmake_minimum_required(VERSION 3.21...3.25)

file(READ "${OUTPUT}.flags" flags)
execute_process(COMMAND "${TRANSLATE}" --to-cpp ${flags} "${SOURCE}" -o "${OUTPUT}"
                RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "choreo-translate failed on ${SOURCE}")
endif()

# The output also depends on the translator's own files, which in a checkout change in place.
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../")
set(patterns frontend/*.py frontend/*.lark passes/*.py lowering/*.py tools/*.py choreo_dialect/*.py)
list(TRANSFORM patterns PREPEND "${root}")
file(GLOB_RECURSE files ${patterns})
list(PREPEND files "${OUTPUT}:")
list(TRANSFORM files REPLACE "([ #])" "\\\\\\1")
list(TRANSFORM files REPLACE "\\$" "$$")
list(JOIN files " \\\n  " rule)
file(WRITE "${OUTPUT}.d" "${rule}\n")
