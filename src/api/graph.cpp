#include "runtime/graph.hpp"

#include "api/boundary.hpp"
#include "layers/kinds.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

struct foveal_graph {
  runtime::Graph object;
  core::Process process;
};

foveal_status foveal_create_graph(foveal_device* device, foveal_graph** graph) {
  return api::create("graph", graph,
                     [&] { return runtime::Graph(given(device, "device").object); });
}

foveal_status foveal_capture(foveal_graph* graph, const foveal_operation* call) {
  return api::guarded(layers::name_of(call),
                      [&] { given(graph, "graph").object.capture(*layers::validate(call)); });
}

foveal_status foveal_replay(foveal_graph* graph) {
  return api::guarded("replay", [&] { given(graph, "graph").object.replay(); });
}

void foveal_release_graph(foveal_graph* graph) { api::release(graph); }
