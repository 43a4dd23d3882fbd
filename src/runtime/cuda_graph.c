#include "runtime/cuda_graph.h"

#include <stdlib.h>

static at_cuda_kernel_node node_for(const at_gpu_launch* launch) {
  const size_t* grid = launch->grid;
  const size_t* block = launch->block;
  return (at_cuda_kernel_node){.function = launch->kernel->entry,
                               .grid = {grid[0], grid[1], grid[2]},
                               .block = {block[0], block[1], block[2]},
                               .shared_bytes = launch->shared_bytes,
                               .arguments = launch->values};
}

bool at_chain_start(at_cuda* own, at_chain* chain) {
  return at_cuda_check(own, "cuGraphCreate", own->api.cuGraphCreate(&chain->graph, 0));
}

bool at_chain_add_launch(at_cuda* own, at_chain* chain, const at_gpu_launch* launch) {
  const at_cuda_kernel_node node = node_for(launch);
  struct CUgraphNode_st* const before = chain->last;
  const int code = own->api.cuGraphAddKernelNode(&chain->last, chain->graph, before != NULL ? &before : NULL,
                                                 before != NULL, (const void*)&node);
  if (at_cuda_check(own, "cuGraphAddKernelNode", code)) return true;
  own->gpu.failure.launch = launch;
  return false;
}

bool at_chain_add_event(at_cuda* own, at_chain* chain, struct CUevent_st* event) {
  struct CUgraphNode_st* const before = chain->last;
  const int code = own->api.cuGraphAddEventRecordNode(&chain->last, chain->graph,
                                                      before != NULL ? &before : NULL, before != NULL, event);
  return at_cuda_check(own, "cuGraphAddEventRecordNode", code);
}

bool at_chain_instantiate(at_cuda* own, at_chain* chain) {
  return at_cuda_check(own, "cuGraphInstantiate",
                       own->api.cuGraphInstantiateWithFlags(&chain->executable, chain->graph, 0));
}

bool at_chain_launch(at_cuda* own, const at_chain* chain, struct CUstream_st* stream) {
  return at_cuda_check(own, "cuGraphLaunch", own->api.cuGraphLaunch(chain->executable, stream));
}

void at_chain_destroy(const at_cuda* own, const at_chain* chain) {
  if (chain->executable != NULL) own->api.cuGraphExecDestroy(chain->executable);
  if (chain->graph != NULL) own->api.cuGraphDestroy(chain->graph);
}

typedef struct {
  struct CUgraphNode_st* handle;
  size_t blocks;
  bool is_skipped;
} held_node;

struct at_graph {
  at_chain chain;
  const at_gpu_launch* launches;
  size_t count;
  unsigned long long* addresses;  // that the nodes hold, one launch's after another's
  held_node nodes[];              // by launch
};

static unsigned long long address_in(const at_gpu_launch* launch, size_t argument) {
  return ((const at_memory*)launch->values[argument])->address;
}

static bool has_addresses(const at_gpu_launch* launch, const unsigned long long* addresses) {
  for (size_t i = 0; i < launch->argument_count; ++i) {
    if (addresses[i] != address_in(launch, i)) return false;
  }
  return true;
}

static void note_addresses(const at_gpu_launch* launch, unsigned long long* addresses) {
  for (size_t i = 0; i < launch->argument_count; ++i) addresses[i] = address_in(launch, i);
}

bool at_cuda_record(at_gpu* gpu, const at_gpu_launch* launches, size_t count, at_graph** graph) {
  at_cuda* own = (at_cuda*)gpu;
  size_t argument_count = 0;
  for (size_t i = 0; i < count; ++i) argument_count += launches[i].argument_count;
  at_graph* made = *graph = calloc(1, sizeof *made + count * sizeof(held_node));
  if (made != NULL) made->addresses = calloc(argument_count + 1, sizeof *made->addresses);
  if (made == NULL || made->addresses == NULL)
    return at_fail_because(gpu, AT_REFUSED, "the host is out of memory");
  made->launches = launches;
  made->count = count;
  if (!at_chain_start(own, &made->chain)) return false;
  unsigned long long* addresses = made->addresses;
  for (size_t i = 0; i < count; addresses += launches[i++].argument_count) {
    if (!at_chain_add_launch(own, &made->chain, &launches[i])) return false;
    made->nodes[i] = (held_node){made->chain.last, launches[i].grid[0], false};
    note_addresses(&launches[i], addresses);
  }
  return at_chain_instantiate(own, &made->chain);
}

static bool update_node(at_cuda* own, const at_graph* graph, held_node* node, const at_gpu_launch* launch,
                        unsigned long long* addresses) {
  struct CUgraphExec_st* executable = graph->chain.executable;
  const bool is_skipped = launch->grid[0] == 0;
  if (is_skipped != node->is_skipped &&
      !at_cuda_check(own, "cuGraphNodeSetEnabled",
                     own->api.cuGraphNodeSetEnabled(executable, node->handle, !is_skipped)))
    return false;
  node->is_skipped = is_skipped;
  if (is_skipped || (node->blocks == launch->grid[0] && has_addresses(launch, addresses))) return true;
  const at_cuda_kernel_node wanted = node_for(launch);
  const int code = own->api.cuGraphExecKernelNodeSetParams(executable, node->handle, (const void*)&wanted);
  if (!at_cuda_check(own, "cuGraphExecKernelNodeSetParams", code)) return false;
  node->blocks = launch->grid[0];
  note_addresses(launch, addresses);
  return true;
}

// Only the nodes that have changed are touched. That leaves alone a replay that is still queued.
bool at_cuda_replay(at_cuda* own, at_graph* graph, struct CUstream_st* stream) {
  unsigned long long* addresses = graph->addresses;
  for (size_t i = 0; i < graph->count; addresses += graph->launches[i++].argument_count) {
    const at_gpu_launch* launch = &graph->launches[i];
    if (launch->grid[0] == 0 && own->api.cuGraphNodeSetEnabled == NULL)
      return at_cuda_launch_all(own, graph->launches, graph->count, stream);
    if (!update_node(own, graph, &graph->nodes[i], launch, addresses)) return false;
  }
  return at_chain_launch(own, &graph->chain, stream);
}

void at_cuda_discard(at_gpu* gpu, at_graph* graph) {
  at_chain_destroy((at_cuda*)gpu, &graph->chain);
  free(graph->addresses);
  free(graph);
}
