target_sources(collate_objects PRIVATE
  collectives.c group.c hosts.c launcher.c master.c mpi_start.c processes.c rendezvous.c
  run_once.c slurm.c start.c store.c tcp.c tcp_host.c)
target_sources(collate_support PRIVATE roll.c)

if(COLLATE_MPI)
  find_package(MPI 3.0 QUIET COMPONENTS C)
endif()
if(NOT COLLATE_MPI OR NOT MPI_C_FOUND)
  message(STATUS "Leaving out the MPI plug-in: collectives in C will need a GPU")
  return()
endif()
add_library(collate-mpi MODULE mpi/lifetime.c mpi/plugin.c)
target_link_libraries(collate-mpi PRIVATE collate_support MPI::MPI_C)
target_link_options(collate-mpi PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/mpi/exports.map LINKER:--no-undefined)
# Clusters keep MPI outside the system's folders.
set_target_properties(collate-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS collate-mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
