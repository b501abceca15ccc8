# Builds libsnug and the snug program. CMakePresets.json names the variants, and the Makefile is the front end.
cmake_minimum_required(VERSION 3.22)
project(snug VERSION 0.1.0 DESCRIPTION "Transformer trainer that knows its memory before it starts" LANGUAGES C)

set(SNUG_SANITIZE "" CACHE STRING "address, which includes undefined behaviour; thread; or fuzzer, which needs Clang")
set(SNUG_DEBUG_LEVEL 1 CACHE STRING "1 gives backtraces; 2 adds variables for a debugger, and builds more slowly")
option(SNUG_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE SNUG_VERSION="${PROJECT_VERSION}")
# The compiler may not fuse a multiplication and an addition by itself, since that changes results. Assertions stay on.
add_compile_options(-O2 -g${SNUG_DEBUG_LEVEL} -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow
                    -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 -Wno-missing-field-initializers)
if(SNUG_WERROR)
  add_compile_options(-Werror)
endif()
if(SNUG_SANITIZE STREQUAL thread)
  add_compile_options(-O1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(SNUG_SANITIZE)
  add_compile_definitions(SNUG_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(SNUG_SANITIZE STREQUAL fuzzer)
  # Clang 14 reports NULL + 0 as a pointer overflow, and a loop over an empty array computes that.
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow -Qunused-arguments
                      -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/uncounted.txt)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET expat>=2.4 jansson liblzma libmd libpcre2-8 libutf8proc libxxhash libzstd yaml-0.1
                  zlib)
find_package(BZip2 REQUIRED)
# The build uses only the headers of libcurl and libzip. snug loads the libraries at run time, when it needs them.
pkg_check_modules(CURL REQUIRED libcurl)
pkg_check_modules(ZIP REQUIRED libzip)
# Debian 12 has libzip.so.4, and most other systems libzip.so.5.
list(GET ZIP_LINK_LIBRARIES 0 libzip_file)
file(REAL_PATH ${libzip_file} libzip_file)
string(REGEX MATCH "libzip[.]so[.][0-9]+" libzip_soname ${libzip_file})
set_source_files_properties(src/data/readers/archive.c PROPERTIES COMPILE_DEFINITIONS LIBZIP_SONAME="${libzip_soname}")

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
set(isa src/runtime/cpu/isa_)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(FILTER library_sources EXCLUDE REGEX "isa_avx")
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(FILTER library_sources EXCLUDE REGEX "isa_neon")
endif()
set(avx2 -O3 -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set_property(SOURCE ${isa}plain.c ${isa}plain_int8.c ${isa}neon.c PROPERTY COMPILE_OPTIONS -O3)
set_property(SOURCE ${isa}neon_dot.c PROPERTY COMPILE_OPTIONS -O3 -march=armv8.2-a+dotprod)
set_property(SOURCE ${isa}avx2.c ${isa}avx2_int8.c ${isa}avx_vnni.c PROPERTY COMPILE_OPTIONS ${avx2})
set_property(SOURCE ${isa}avx512.c ${isa}avx512_int8.c PROPERTY COMPILE_OPTIONS ${avx512})
set_property(SOURCE ${isa}avx512_vnni.c PROPERTY COMPILE_OPTIONS ${avx512} -mavx512vnni)
set_property(SOURCE ${isa}avx512_bf16.c PROPERTY COMPILE_OPTIONS ${avx512} -mavx512bf16)

# The fuzzer leaves the CPU kernels uninstrumented: they parse no input, and Clang would take many minutes over them.
if(SNUG_SANITIZE STREQUAL fuzzer)
  file(GLOB isa_sources ${isa}*.c)
  set_property(SOURCE ${isa_sources} APPEND PROPERTY COMPILE_OPTIONS -O1 -fno-sanitize=all)
endif()

# These files become strings in the library: the GPU kernels, which are compiled at run time, and two data files.
file(GLOB embedded_sources CONFIGURE_DEPENDS src/compiler/ir/numerics.h src/runtime/gpu/arguments.h
     src/runtime/gpu/kernels/*.cl src/runtime/hardware/catalogue.txt src/app/report/page.css)
add_custom_command(
  OUTPUT embedded_sources.c DEPENDS ${embedded_sources} scripts/embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${embedded_sources}" -DOUTPUT=embedded_sources.c -P
          ${PROJECT_SOURCE_DIR}/scripts/embed.cmake)

add_library(snug_library STATIC ${library_sources} embedded_sources.c)
set_target_properties(snug_library PROPERTIES OUTPUT_NAME snug POSITION_INDEPENDENT_CODE ON)
target_include_directories(snug_library PUBLIC include src PRIVATE ${CURL_INCLUDE_DIRS} ${ZIP_INCLUDE_DIRS})
set(snug_dependencies PkgConfig::LIBRARIES BZip2::BZip2 Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_libraries(snug_library PUBLIC ${snug_dependencies})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/main[.]c$")
add_library(snug_commands OBJECT ${cli_sources})
target_include_directories(snug_commands PUBLIC cli)
target_link_libraries(snug_commands PUBLIC snug_library)
add_executable(snug cli/main.c)
target_link_libraries(snug PRIVATE snug_commands)

add_subdirectory(packaging)
enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)

# "everything" compiles every C file of the project, for the linters. bench/NAME.c becomes the target bench_NAME, and
# examples/library/NAME.c becomes example_NAME.
add_custom_target(everything)
add_dependencies(everything tests describe)
file(GLOB small_programs CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} bench/*.c examples/library/*.c)
foreach(source ${small_programs})
  string(REGEX REPLACE "^(bench|example).*/(.*)[.]c$" "\\1_\\2" name ${source})
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE snug_library)
  add_dependencies(everything ${name})
endforeach()
