# Hands scikit-build-core the install rules of a finished build, so that a wheel needs no compiling.
cmake_minimum_required(VERSION 3.25)
project(prebuilt LANGUAGES NONE)

install(SCRIPT ${FINISHED_BUILD}/cmake_install.cmake ALL_COMPONENTS)
