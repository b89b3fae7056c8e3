# Nothing here knows of hwconfig, which replaces -march=native with each variant's flags.
cmake_minimum_required(VERSION 3.19)
project(dots C)

set(DOTS_LANES 4 CACHE STRING "How many sums to keep side by side")

add_library(dots SHARED dots.c)
target_compile_definitions(dots PRIVATE LANES=${DOTS_LANES})
target_compile_options(dots PRIVATE -march=native)
install(TARGETS dots DESTINATION dots)
