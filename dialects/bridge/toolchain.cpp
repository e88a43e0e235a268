#include "bridge/toolchain.h"

#include <set>

#include "lld/Common/Driver.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/X86TargetParser.h"
#include "mlir/CAPI/Support.h"
#include "mlir/CAPI/Utils.h"
#include "mlir/Support/Timing.h"

LLD_HAS_DRIVER(elf)

// lld would reset every llvm::cl option, the host's too, while other threads
// read them. CMakeLists.txt sends its call here.
extern "C" void keep_options() asm(
    "__wrap__ZN4llvm2cl25ResetAllOptionOccurrencesEv");
extern "C" void keep_options() {}

bool bridge_run_lld(int argc, const char* const* argv, bool recovers,
                    MlirStringCallback on_message, void* data) {
  mlir::detail::CallbackOstream messages(on_message, data);
  const llvm::SaveAndRestore set_by_lld(llvm::parallel::strategy);
  if (recovers) llvm::CrashRecoveryContext::Enable();
  const lld::Result result =
      lld::lldMain(llvm::ArrayRef(argv, argc), messages, messages,
                   {{lld::Gnu, &lld::elf::link}});
  if (recovers) llvm::CrashRecoveryContext::Disable();
  return result.retCode == 0;
}

bool bridge_x86_features(const char* cpu, MlirStringCallback on_feature,
                         void* data) {
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None) {
    return false;
  }
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(cpu, listed);
  llvm::StringMap<bool> implied;
  for (const llvm::StringRef feature : listed) {
    implied[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, implied);
  }
  const std::set<llvm::StringRef> sorted(implied.keys().begin(),
                                         implied.keys().end());
  for (const llvm::StringRef feature : sorted) on_feature(wrap(feature), data);
  return true;
}

bool bridge_aarch64_features(const char* name, MlirStringCallback on_feature,
                             void* data) {
  llvm::SmallVector<llvm::StringRef> parts;
  llvm::StringRef(name).split(parts, '+');
  llvm::AArch64::ExtensionSet extensions;
  if (const auto cpu = llvm::AArch64::parseCpu(parts[0])) {
    extensions.addCPUDefaults(*cpu);
  } else {
    // parseArch would also take any name that ends as one of these does.
    const auto* const* version =
        llvm::find_if(llvm::AArch64::ArchInfos,
                      [&](const auto* each) { return each->Name == parts[0]; });
    if (version == llvm::AArch64::ArchInfos.end()) return false;
    extensions.addArchDefaults(**version);
  }
  for (const llvm::StringRef modifier : llvm::drop_begin(parts)) {
    if (!extensions.parseModifier(modifier)) return false;
  }
  std::vector<llvm::StringRef> features;
  extensions.toLLVMFeatureList(features);
  for (llvm::StringRef feature : features) {
    if (feature.consume_front("+")) on_feature(wrap(feature), data);
  }
  return true;
}

void bridge_x86_cpus(MlirStringCallback on_name, void* data) {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true);
  for (const llvm::StringRef name : names) on_name(wrap(name), data);
}

void bridge_aarch64_cpus(MlirStringCallback on_name, void* data) {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::AArch64::fillValidCPUArchList(names);
  for (const llvm::StringRef name : names) on_name(wrap(name), data);
}

unsigned bridge_edit_distance(MlirStringRef from, MlirStringRef to) {
  return unwrap(from).edit_distance_insensitive(unwrap(to));
}

void bridge_set_allocation_failure_handler(void (*handler)(void* unused,
                                                           const char* reason,
                                                           bool wants_report)) {
  llvm::remove_bad_alloc_error_handler();
  llvm::install_bad_alloc_error_handler(handler);
}

uintptr_t bridge_address_in_mlir() {
  return reinterpret_cast<uintptr_t>(
      &mlir::registerDefaultTimingManagerCLOptions);
}

bool bridge_make_private_folder(const char* path) {
  return !llvm::sys::fs::create_directories(path, /*IgnoreExisting=*/true,
                                            llvm::sys::fs::owner_all);
}

void bridge_prune_cache(const char* folder, uint64_t most_bytes) {
  llvm::CachePruningPolicy policy;
  policy.Interval = policy.Expiration = std::chrono::seconds(0);
  policy.MaxSizeBytes = most_bytes;
  llvm::pruneCache(folder, policy);
}
