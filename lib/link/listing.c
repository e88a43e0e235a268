#include "link/listing.h"

#include "bridge/passes.h"
#include "link/cuda_tools.h"
#include "lower/host.h"

typedef struct {
  const Target* target;
  ListingArray listings;
} Work;

static void list_kernel(size_t index, void* data) {
  const Work* work = data;
  Listing* listing = &work->listings.items[index];
  Unit unit;
  listing->ok =
      open_unit(&unit, work->target, KERNELS, (OpArray){&listing->kernel, 1},
                location_of(listing->kernel)) &&
      optimize_unit(&unit);
  if (listing->ok) {
    append_llvm_ir(&unit, &listing->llvm_ir);
    listing->ok = append_assembly(&unit, &listing->assembly) &&
                  append_sass(&unit, &listing->assembly, &listing->sass);
  }
  close_unit(&unit);
}

ListingArray list_kernels(const Program* program) {
  Work work = {.target = &program->target};
  OpArray kernels = kernels_in(program->module);
  for (int i = 0; i < kernels.count; i++) {
    PUSH(work.listings, (Listing){.kernel = kernels.items[i]});
  }
  bridge_parallel_for(context_of(program->module), kernels.count, list_kernel,
                      &work);
  free(kernels.items);
  return work.listings;
}
