/* wgsl::DeviceFacts as C structs, so that JavaScript fills them in like an operation. */
#ifndef FOVEAL_PLANNER_FACTS_H
#define FOVEAL_PLANNER_FACTS_H

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C. */
#include <foveal/foveal.h>

typedef FOVEAL_ENUM(foveal_driver) {
  FOVEAL_DRIVER_UNKNOWN = 0,
  FOVEAL_DRIVER_VULKAN = 1,
  FOVEAL_DRIVER_METAL = 2,
  FOVEAL_DRIVER_DIRECT3D = 3,
} foveal_driver;

typedef struct foveal_matrix_shape {
  foveal_dtype operands;
  foveal_dtype sums;
  uint32_t rows;
  uint32_t columns;
  uint32_t inner;
} foveal_matrix_shape;

typedef struct foveal_device_facts {
  const char* vendor;
  bool is_software;
  foveal_driver driver;
  uint32_t max_workgroup_threads;
  uint32_t max_shared_bytes;
  uint32_t max_grid_size;
  uint32_t max_bindings;
  int64_t max_binding_bytes;
  int64_t binding_alignment_bytes;
  uint32_t min_subgroup_size;
  uint32_t max_subgroup_size;
  uint32_t matrix_count;
  const foveal_matrix_shape* matrices;
  double probe_rate;
} foveal_device_facts;
/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */

#endif
