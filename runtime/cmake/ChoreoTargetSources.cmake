# choreo_target_sources(<target> <file.co>... [OPTIONS <flag of choreo-translate>...])
#
# Translates each file at build time, with the target's macros, and compiles it into the target.
function(choreo_target_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" OPTIONS)
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "choreo_target_sources: \"${target}\" is not a target")
  endif()
  if(NOT DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "choreo_target_sources: no .co file is given for \"${target}\"")
  endif()

  # target_link_libraries would tie the project to one of its two signatures.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES Choreo::runtime)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES Choreo::runtime)

  # Neither changes a result, and loops with sqrt or comparisons do not vectorise without them.
  set(compile_options -fno-math-errno -fno-trapping-math)
  foreach(option IN LISTS arg_OPTIONS)
    if(option MATCHES "^-[DI]$")
      message(FATAL_ERROR "choreo_target_sources: write ${option} and its value as one word")
    elseif(option MATCHES "^-[DI]")
      list(APPEND compile_options "${option}")
    elseif(option STREQUAL "--sanitize")
      # The runtime's inline functions change with these, so all its users must agree.
      target_compile_definitions(${target} PUBLIC CHOREO_SANITIZE)
      target_compile_options(${target} PUBLIC -fsanitize=address,undefined
                             -fno-sanitize-recover=all)
      target_link_options(${target} PUBLIC -fsanitize=address,undefined)
    endif()
  endforeach()

  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
    get_source_file_property(is_generated "${CMAKE_CURRENT_BINARY_DIR}/${source}" GENERATED)
    if(is_generated AND NOT EXISTS "${path}")
      set(path "${CMAKE_CURRENT_BINARY_DIR}/${source}")
    endif()
    get_source_file_property(is_generated "${path}" GENERATED)
    if(NOT is_generated AND NOT EXISTS "${path}")
      message(FATAL_ERROR "choreo_target_sources: cannot find ${path}")
    endif()
    get_property(added TARGET ${target} PROPERTY CHOREO_SOURCES)
    if(NOT path IN_LIST added)
      set_property(TARGET ${target} APPEND PROPERTY CHOREO_SOURCES "${path}")
      _choreo_add_source(${target} "${path}" "${arg_OPTIONS}" "${compile_options}")
    endif()
  endforeach()
endfunction()

function(_choreo_add_source target source options compile_options)
  cmake_path(GET source FILENAME name)
  cmake_path(GET source PARENT_PATH source_folder)
  # Files of one name may come from several folders.
  string(MD5 hash "${source}")
  string(SUBSTRING ${hash} 0 8 hash)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.choreo/${hash}")
  set(output "${folder}/$<CONFIG>/${name}.cpp")

  # This file is rewritten only when it changes, and then causes a new translation.
  _choreo_macros_of(${target} macros)
  file(GENERATE OUTPUT "${output}.flags" CONTENT "${macros};${options}"
       CONDITION "$<COMPILE_LANGUAGE:CXX>")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ChoreoTranslate.cmake")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DTRANSLATE=${Choreo_TRANSLATE}" "-DSOURCE=${source}"
            "-DOUTPUT=${output}" -P "${script}"
    DEPENDS "${source}" "${output}.flags" "${Choreo_TRANSLATE}" "${script}"
    DEPFILE "${output}.d"
    COMMENT "Translating ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")

  _choreo_configurations(configurations)
  foreach(configuration IN LISTS configurations ITEMS "")
    cmake_path(SET file NORMALIZE "${folder}/${configuration}/${name}.cpp")
    set_source_files_properties(
      "${file}" TARGET_DIRECTORY ${target}
      PROPERTIES GENERATED TRUE INCLUDE_DIRECTORIES "${source_folder}"
                 COMPILE_OPTIONS "${compile_options}" SKIP_UNITY_BUILD_INCLUSION TRUE)
  endforeach()

  # A custom command serves only the targets of its own directory.
  get_target_property(home ${target} BINARY_DIR)
  if(NOT home STREQUAL CMAKE_CURRENT_BINARY_DIR)
    add_custom_target(${target}_choreo_${hash} DEPENDS "${output}")
    add_dependencies(${target} ${target}_choreo_${hash})
  endif()
endfunction()

function(_choreo_configurations result)
  set(${result} ${CMAKE_CONFIGURATION_TYPES} ${CMAKE_BUILD_TYPE} PARENT_SCOPE)
endfunction()

# The -D flags that the C++ compiler will get, in its order, as generator expressions.
function(_choreo_macros_of target result)
  set(definitions "$<FILTER:$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>,INCLUDE,.>")
  set(macros "$<$<NOT:$<STREQUAL:${definitions},>>:-D$<JOIN:${definitions},$<SEMICOLON>-D>>")
  _choreo_configurations(configurations)
  foreach(configuration IN ITEMS "" LISTS configurations)
    string(TOUPPER "_${configuration}" suffix)
    string(REGEX REPLACE "^_$" "" suffix "${suffix}")
    string(REGEX REPLACE "(^| )-D +" " -D" flags "${CMAKE_CXX_FLAGS${suffix}}")
    separate_arguments(flags NATIVE_COMMAND "${flags}")
    list(FILTER flags INCLUDE REGEX "^-D")
    string(REPLACE ">" "$<ANGLE-R>" flags "${flags}")
    if(configuration)
      set(flags "$<$<CONFIG:${configuration}>:${flags}>")
    endif()
    string(APPEND macros ";${flags}")
  endforeach()
  set(${result} "${macros};$<FILTER:$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>,INCLUDE,^-D.>"
      PARENT_SCOPE)
endfunction()
