cmake_minimum_required(VERSION 3.22)
project(teller LANGUAGES C)

find_package(snug 0.1 REQUIRED)
add_executable(teller teller.c)
target_link_libraries(teller PRIVATE snug::snug)
