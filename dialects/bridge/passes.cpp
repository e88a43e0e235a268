#include "bridge/passes.h"

#include <deque>

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/Threading.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

struct RunningPass final : mlir::Pass {
  explicit RunningPass(const PassDefinition* definition)
      : Pass(mlir::TypeID::getFromOpaquePointer(definition)),
        definition(definition) {
    for (const auto& option : definition->options) {
      if (option.name != nullptr) {
        options.emplace_back(*this, option.name,
                             llvm::cl::desc(option.summary));
      }
    }
  }

  llvm::StringRef getName() const override { return definition->name; }
  llvm::StringRef getArgument() const override { return definition->name; }
  llvm::StringRef getDescription() const override {
    return definition->summary;
  }
  // This runs before any thread starts, so dialects can still be loaded.
  mlir::LogicalResult initialize(mlir::MLIRContext* context) override {
    llvm::SmallVector<llvm::StringRef> names;
    llvm::StringRef(definition->dialects).split(names, ' ', -1, false);
    return mlir::success(llvm::all_of(names, [&](llvm::StringRef name) {
      return context->getOrLoadDialect(name) != nullptr;
    }));
  }
  bool canScheduleOn(mlir::RegisteredOperationName /*name*/) const override {
    return true;
  }
  std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<RunningPass>(definition);
  }
  void runOnOperation() override {
    if (!definition->run(wrap(getOperation()), this)) signalPassFailure();
  }
  using Pass::runPipeline;

  const PassDefinition* definition;
  std::deque<Option<std::string>> options;
};

void bridge_register_pass(const PassDefinition* definition) {
  mlir::registerPass([=] { return std::make_unique<RunningPass>(definition); });
}

void bridge_register_pipeline(const char* name, const char* summary,
                              const char* passes) {
  mlir::PassPipelineRegistration<>(
      name, summary, [passes](mlir::OpPassManager& manager) {
        if (failed(mlir::parsePassPipeline(passes, manager))) {
          llvm::reportFatalInternalError("a built-in pipeline does not parse");
        }
      });
}

bool bridge_knows_pass(const char* name) {
  return mlir::PassInfo::lookup(name) != nullptr ||
         mlir::PassPipelineInfo::lookup(name) != nullptr;
}

const PassDefinition* bridge_pass_definition(RunningPass* pass) {
  return pass->definition;
}

const char* bridge_pass_option(RunningPass* pass, int index) {
  return pass->options[index].getValue().c_str();
}

bool bridge_run_nested(RunningPass* pass, MlirOperation op,
                       const char* passes) {
  mlir::OpPassManager manager(unwrap(op)->getName());
  return succeeded(mlir::parsePassPipeline(passes, manager)) &&
         succeeded(pass->runPipeline(manager, unwrap(op)));
}

int bridge_opt_main(int argc, char** argv, MlirDialectRegistry registry) {
  llvm::cl::AddExtraVersionPrinter(
      [](llvm::raw_ostream& out) { out << "tc-opt " TC_VERSION "\n"; });
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv, "Runs tc's passes and MLIR's\n", *unwrap(registry)));
}

static bool flags_parsed = false;

bool bridge_parse_flags(int argc, const char* const* argv) {
  mlir::registerAsmPrinterCLOptions();
  mlir::registerMLIRContextCLOptions();
  mlir::registerPassManagerCLOptions();
  mlir::registerDefaultTimingManagerCLOptions();
  flags_parsed = true;
  return llvm::cl::ParseCommandLineOptions(argc, argv, "", &llvm::errs());
}

bool bridge_has_flags() { return flags_parsed; }

bool bridge_apply_flags(MlirPassManager manager) {
  if (!flags_parsed) return true;
  mlir::applyDefaultTimingPassManagerCLOptions(*unwrap(manager));
  return succeeded(mlir::applyPassManagerCLOptions(*unwrap(manager)));
}

MlirLlvmThreadPool bridge_create_thread_pool(unsigned count) {
  return wrap(new llvm::DefaultThreadPool(llvm::hardware_concurrency(count)));
}

void bridge_parallel_for(MlirContext context, size_t count,
                         void (*body)(size_t index, void* data), void* data) {
  mlir::parallelFor(unwrap(context), 0, count,
                    [=](size_t index) { body(index, data); });
}
