# A trial of the search. Imported targets belong to the folder that finds them, so what is found here
# cannot get in the way of a fetched copy.
include(../FindDependencies.cmake)
set(missing ${missing} PARENT_SCOPE)
set(search_results ${search_results} PARENT_SCOPE)
