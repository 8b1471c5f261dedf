#include "core/block_layout.hpp"

#include "api/boundary.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

struct foveal_block_layout {
  core::BlockLayout object;
};

foveal_status foveal_block_layout_from_mask(const foveal_tensor* mask, uint32_t block_size,
                                            foveal_block_layout** layout) {
  return api::create("block layout", layout,
                     [&] { return core::BlockLayout(given(mask, "mask"), block_size); });
}

foveal_status foveal_block_layout_local_strided(const foveal_local_strided* recipe,
                                                foveal_block_layout** layout) {
  return api::create("block layout", layout, [&] {
    return core::BlockLayout(
        core::read_sized_struct<foveal_local_strided>(recipe, given(recipe, "recipe").struct_size));
  });
}

const foveal_blocks* foveal_block_layout_blocks(const foveal_block_layout* layout) {
  return layout != nullptr ? &layout->object.blocks() : nullptr;
}

void foveal_release_block_layout(foveal_block_layout* layout) { delete layout; }
