# A project of its own, which finds an installed libcollate.
cmake_minimum_required(VERSION 3.16)
project(train_digits C)

find_package(collate 0.1 REQUIRED)
add_executable(train-digits train_digits.c)
target_link_libraries(train-digits PRIVATE collate::collate m)
