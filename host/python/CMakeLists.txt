execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(warmstart_python NB_STATIC NB_SUPPRESS_WARNINGS core.cpp figures.cpp models.cpp
                    network.cpp)
target_link_libraries(warmstart_python PRIVATE warmstart_commands OpenMP::OpenMP_CXX)
# Another extension in the process may hold other versions of the same header-only libraries.
target_link_options(warmstart_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${PROJECT_BINARY_DIR}/python/warmstart)
set_target_properties(warmstart_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)

# With these links, build/python is the package as a wheel lays it out.
file(GLOB sources CONFIGURE_DEPENDS warmstart/*.py*)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS sources ITEMS ${PROJECT_BINARY_DIR}/warmstart ${PROJECT_BINARY_DIR}/libwarmstart-cuda.so)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
