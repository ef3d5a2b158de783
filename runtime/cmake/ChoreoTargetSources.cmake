# choreo_target_sources(<target> <file.co>... [CUDA] [PLUGINS <file.py>...]
#                       [OPTIONS <flag of choreo-translate>...])
#
# Translates each file at build time, with the target's macros, and compiles it into the target.
function(choreo_target_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg CUDA "" "OPTIONS;PLUGINS")
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "choreo_target_sources: \"${target}\" is not a target")
  endif()
  if(NOT DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "choreo_target_sources: no .co file is given for \"${target}\"")
  endif()

  # target_link_libraries would tie the project to one of its two signatures.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES Choreo::runtime)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES Choreo::runtime)

  # Kernels need IEEE arithmetic, whatever the project's other files are built with.
  set(compile_options -fno-fast-math)
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(APPEND compile_options -Wno-unknown-warning-option -Wno-overriding-t-option
         -Wno-overriding-option)
  endif()
  # Neither changes a result, and loops with sqrt or comparisons do not vectorise without them.
  list(APPEND compile_options -fno-math-errno -fno-trapping-math)
  set(language CXX)
  if(arg_CUDA)
    if(NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
      message(FATAL_ERROR "choreo_target_sources: CUDA needs that language in project(), and nvcc")
    endif()
    set(language CUDA)
    set(compile_options -Xcompiler=-fno-fast-math --expt-relaxed-constexpr -diag-suppress=20208)
    target_compile_features(${target} PRIVATE cuda_std_17)
  endif()
  foreach(option IN LISTS arg_OPTIONS)
    if(option MATCHES "^-[DI]$")
      message(FATAL_ERROR "choreo_target_sources: write ${option} and its value as one word")
    elseif(option MATCHES "^-[DI]")
      list(APPEND compile_options "${option}")
    elseif(option STREQUAL "--sanitize" AND arg_CUDA)
      message(FATAL_ERROR "choreo_target_sources: --sanitize is for the CPU")
    elseif(option STREQUAL "--target")
      message(FATAL_ERROR "choreo_target_sources: write --target=NAME as one word")
    elseif(option STREQUAL "--machine")
      message(FATAL_ERROR "choreo_target_sources: write --machine=FILE as one word")
    elseif(option MATCHES "^--machine=(.*)")
      cmake_path(ABSOLUTE_PATH CMAKE_MATCH_1 NORMALIZE OUTPUT_VARIABLE machine)
      list(REMOVE_ITEM arg_OPTIONS "${option}")
      list(APPEND arg_OPTIONS "--machine=${machine}")
    elseif(option STREQUAL "--target=cuda")
      message(FATAL_ERROR "choreo_target_sources: for a GPU, write CUDA in place of ${option}")
    elseif(option STREQUAL "--sanitize")
      # The runtime's inline functions change with these, so all its users must agree.
      target_compile_definitions(${target} PUBLIC CHOREO_SANITIZE)
      target_compile_options(${target} PUBLIC -fsanitize=address,undefined
                             -fno-sanitize-recover=all)
      target_link_options(${target} PUBLIC -fsanitize=address,undefined)
    endif()
  endforeach()

  foreach(plugin IN LISTS arg_PLUGINS)
    cmake_path(ABSOLUTE_PATH plugin NORMALIZE)
    if(NOT EXISTS "${plugin}")
      message(FATAL_ERROR "choreo_target_sources: cannot find the plug-in ${plugin}")
    endif()
    list(APPEND arg_OPTIONS "--load-plugin=${plugin}")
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
      _choreo_add_source(${target} ${language} "${path}" "${arg_OPTIONS}" "${compile_options}")
    endif()
  endforeach()
endfunction()

function(_choreo_add_source target language source options compile_options)
  cmake_path(GET source FILENAME name)
  cmake_path(GET source PARENT_PATH source_folder)
  # Files of one name may come from several folders.
  string(MD5 hash "${source}")
  string(SUBSTRING ${hash} 0 8 hash)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.choreo/${hash}")
  set(generated "${name}.cpp")
  if(language STREQUAL "CUDA")
    set(generated "${name}.cu")
  endif()
  set(output "${folder}/$<CONFIG>/${generated}")

  set_property(TARGET ${target} PROPERTY "CHOREO_FLAGS_${output}" ${compile_options})
  set_property(TARGET ${target} PROPERTY "CHOREO_OPTIONS_${output}" ${options})
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]]
                            CALL _choreo_write_settings [[${target}]] ${language} [[${output}]])")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ChoreoTranslate.cmake")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DTRANSLATE=${Choreo_TRANSLATE}" "-DSOURCE=${source}"
            "-DOUTPUT=${output}" -P "${script}"
    DEPENDS "${source}" "${output}.settings" "${Choreo_TRANSLATE}" "${script}"
    DEPFILE "${output}.d"
    COMMENT "Translating ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")

  _choreo_configurations(configurations)
  foreach(configuration IN LISTS configurations ITEMS "")
    cmake_path(SET file NORMALIZE "${folder}/${configuration}/${generated}")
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

# Writes what the C++ compiler will get for the source, once the project has set all flags. The
# file changes only with them, and then causes a new translation.
function(_choreo_write_settings target language output)
  get_target_property(home ${target} SOURCE_DIR)
  get_property(own TARGET ${target} PROPERTY "CHOREO_FLAGS_${output}")
  get_property(options TARGET ${target} PROPERTY "CHOREO_OPTIONS_${output}")
  foreach(name COMPILER COMPILER_ARG1 COMPILER_TARGET FLAGS COMPILE_OPTIONS_PIC COMPILE_OPTIONS_PIE)
    get_directory_property(${name} DIRECTORY "${home}" DEFINITION CMAKE_${language}_${name})
  endforeach()
  _choreo_literal(FLAGS)
  set(link_options "")
  _choreo_exact_linking("${FLAGS}" 1)
  _choreo_configurations(configurations)
  list(REMOVE_DUPLICATES configurations)
  foreach(configuration IN LISTS configurations)
    string(TOUPPER "${configuration}" suffix)
    get_directory_property(more DIRECTORY "${home}" DEFINITION CMAKE_${language}_FLAGS_${suffix})
    _choreo_literal(more)
    string(APPEND FLAGS " $<$<CONFIG:${configuration}>:${more}>")
    _choreo_exact_linking("${more}" "$<CONFIG:${configuration}>")
  endforeach()
  target_link_options(${target} PRIVATE ${link_options})

  get_target_property(type ${target} TYPE)
  get_target_property(export ${target} DEFINE_SYMBOL)
  if(NOT export)
    string(MAKE_C_IDENTIFIER "${target}_EXPORTS" export)
  endif()
  get_target_property(exports ${target} ENABLE_EXPORTS)
  if(NOT type MATCHES "SHARED|MODULE" AND NOT (exports AND type STREQUAL "EXECUTABLE"))
    set(export "")
  endif()
  if(type STREQUAL "EXECUTABLE")
    set(COMPILE_OPTIONS_PIC "${COMPILE_OPTIONS_PIE}")
  endif()
  set(of "$<TARGET_PROPERTY:${target}")
  set(capabilities "")
  if(language STREQUAL "CUDA")
    _choreo_capabilities(${target} capabilities)
  endif()
  set(settings
      "set(CAPABILITIES [==[${capabilities}]==])"
      "set(COMPILER [==[${COMPILER}]==])"
      "set(COMPILER_ARGUMENTS [==[${COMPILER_ARG1}]==])"
      "set(COMPILER_TARGET [==[${COMPILER_TARGET}]==])"
      "set(SYSROOT [==[${CMAKE_SYSROOT}]==])"
      "set(DEFINITIONS [==[${export}$<SEMICOLON>${of},COMPILE_DEFINITIONS>]==])"
      "set(FOLDERS [==[${of},INCLUDE_DIRECTORIES>]==])"
      "set(FLAGS [==[${FLAGS} ${of},COMPILE_FLAGS>]==])"
      "set(STANDARD [==[${of},${language}_STANDARD>]==])"
      "set(FEATURES [==[${of},COMPILE_FEATURES>]==])"
      "set(EXTENSIONS [==[${of},CXX_EXTENSIONS>]==])"
      "set(INDEPENDENT [==[$<$<BOOL:${of},POSITION_INDEPENDENT_CODE>>:${COMPILE_OPTIONS_PIC}>]==])"
      "set(COMPILE_OPTIONS [==[${of},COMPILE_OPTIONS>]==])"
      "set(FORCED [==[${of},PRECOMPILE_HEADERS>]==])")
  list(JOIN settings "\n" settings)
  file(GENERATE OUTPUT "${output}.settings"
       CONTENT "${settings}\nset(OWN [==[${own}]==])\nset(OPTIONS [==[${options}]==])\n"
       CONDITION "$<COMPILE_LANGUAGE:${language}>" TARGET ${target})
endfunction()

# The target's CUDA_ARCHITECTURES as plain numbers. Hopper alone becomes 90a, which has wgmma.
function(_choreo_capabilities target result)
  get_target_property(home ${target} SOURCE_DIR)
  get_target_property(listed ${target} CUDA_ARCHITECTURES)
  if(listed STREQUAL "native")
    get_directory_property(listed DIRECTORY "${home}" DEFINITION CMAKE_CUDA_ARCHITECTURES_NATIVE)
  endif()
  list(TRANSFORM listed REPLACE "^([0-9]+)[af]?(-real|-virtual)?$" "\\1" OUTPUT_VARIABLE numbers)
  list(REMOVE_DUPLICATES numbers)
  list(JOIN numbers "," numbers)
  if(NOT numbers MATCHES "^([89]|1[0-9])[0-9](,([89]|1[0-9])[0-9])*$")
    message(FATAL_ERROR "choreo_target_sources: the CUDA_ARCHITECTURES of \"${target}\" are "
                        "\"${listed}\". Set CMAKE_CUDA_ARCHITECTURES to numbers from 80 on.")
  elseif(numbers STREQUAL "90")
    list(TRANSFORM listed REPLACE "^90a?" "90a")
    list(REMOVE_DUPLICATES listed)
    set_property(TARGET ${target} PROPERTY CUDA_ARCHITECTURES ${listed})
  endif()
  set(${result} "${numbers}" PARENT_SCOPE)
endfunction()

# Makes a variable's text safe inside a generator expression.
function(_choreo_literal variable)
  string(REPLACE ">" "$<ANGLE-R>" text "${${variable}}")
  string(REPLACE ";" "$<SEMICOLON>" text "${text}")
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

# These flags would link in code that flushes subnormal numbers to zero in the whole process.
function(_choreo_exact_linking flags condition)
  if(flags MATCHES "-Ofast|-ffast-math|-funsafe-math-optimizations")
    list(APPEND link_options "$<${condition}:-fno-fast-math>"
         "$<${condition}:-fno-unsafe-math-optimizations>" "$<${condition}:-O3>")
    set(link_options "${link_options}" PARENT_SCOPE)
  endif()
endfunction()
