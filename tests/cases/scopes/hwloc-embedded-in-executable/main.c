/* A program with hwloc linked in. It names hwloc's functions and variables in its own strings, and
 * hwloc calls none of its code, so none of its own blocks may be taken for hwloc's.
 */
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>

void* volatile kept;

__attribute__((noinline)) static void require(int ok, const char* what) {
  kept = malloc(7);
  if (!ok) {
    perror(what);
    exit(1);
  }
}

__attribute__((noinline)) static hwloc_topology_t load(void) {
  hwloc_topology_t topology;
  kept = malloc(1000);
  require(unsetenv("HWLOC_COMPONENTS_VERBOSE") == 0, "HWLOC_COMPONENTS_VERBOSE");
  require(hwloc_topology_init(&topology) == 0, "hwloc_topology_init");
  require(hwloc_topology_load(topology) == 0, "hwloc_topology_load");
  return topology;
}

__attribute__((noinline)) static void group_all_cores(void) {
  hwloc_topology_t topology = load();
  hwloc_obj_t group = hwloc_topology_alloc_group_object(topology);
  kept = malloc(2000);
  group->cpuset = hwloc_bitmap_dup(hwloc_get_root_obj(topology)->cpuset);
  require(hwloc_topology_insert_group_object(topology, group) != NULL,
          "hwloc_topology_insert_group_object");
  hwloc_topology_destroy(topology);
}

int main(void) {
  for (int i = 0; i < 10; i++) group_all_cores();
  puts("grouped");
}
