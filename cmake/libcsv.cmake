# conda-forge has no libcsv, so a build in the environment of environment.yml compiles its one file.
# Sets CSV_LIBRARY and CSV_INCLUDE. Without a network, unpack the archive elsewhere and give
# -DFETCHCONTENT_SOURCE_DIR_LIBCSV=DIR.
include(FetchContent)
enable_language(C)
FetchContent_Declare(libcsv
  URL http://deb.debian.org/debian/pool/main/libc/libcsv/libcsv_3.0.3%2bdfsg.orig.tar.gz
  URL_HASH SHA256=06fddfaca720a4be7603bad63eb1833bca5b6c5a69b42b1c518a02cda2a73aef)
FetchContent_MakeAvailable(libcsv)
add_library(warmstart_libcsv STATIC ${libcsv_SOURCE_DIR}/libcsv.c)
set(CSV_LIBRARY warmstart_libcsv)
set(CSV_INCLUDE ${libcsv_SOURCE_DIR})
