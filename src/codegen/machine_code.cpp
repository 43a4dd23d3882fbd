#include "codegen/machine_code.h"

#include <llvm/CodeGen/Passes.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Pass.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "support/arithmetic.h"
#include "support/error.h"

namespace autotune {
namespace {

#if LLVM_VERSION_MAJOR >= 21
llvm::Triple triple_named(const std::string& name) { return llvm::Triple(name); }
#else
std::string triple_named(const std::string& name) { return name; }
#endif

void start_llvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  // Guards are selects so that they cost no branch; the converter would make them branches again.
  // pointer_steps.h stands in for strength reduction. A tile's statements come in an order that needs the
  // fewest registers, and another order would spill.
  const char* const options[] = {"autotune", "-x86-cmov-converter=false", "-disable-lsr",
                                 "-enable-misched=false", "-pre-RA-sched=source"};
  llvm::cl::ParseCommandLineOptions(std::size(options), options);
  // LLVM would end the process, which may be a host's.
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { bug(std::string("LLVM gave up: ") + reason); });
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
}

llvm::TargetMachine& machine_for(Isa isa) {
  static std::once_flag started;
  std::call_once(started, start_llvm);
  thread_local std::map<Isa, std::unique_ptr<llvm::TargetMachine>> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[isa];
  if (machine) return *machine;

  const auto triple =
      triple_named(isa == Isa::kNeon ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu");
  const char* cpu = isa == Isa::kAvx512 ? "x86-64-v4"
                    : isa == Isa::kAvx2 ? "x86-64-v3"
                    : isa == Isa::kSse2 ? "x86-64"
                                        : "generic";
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  expect(target != nullptr, error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Fast;
  machine.reset(target->createTargetMachine(triple, cpu, "", options, llvm::Reloc::PIC_,
                                            llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
  return *machine;
}

// LLVM's own switch for the combiner holds for the whole process.
class BackEndPasses : public llvm::legacy::PassManager {
 public:
  explicit BackEndPasses(bool has_combiner) : has_combiner_(has_combiner) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    if (has_combiner_ || pass->getPassID() != &llvm::MachineCombinerID) PassManager::add(owned.release());
  }

 private:
  bool has_combiner_;
};

std::string compile(llvm::Module& module, const MachineOptions& options, llvm::CodeGenFileType type) {
  llvm::TargetMachine& machine = machine_for(options.isa);
  module.setTargetTriple(triple_named(machine.getTargetTriple().str()));
  module.setDataLayout(machine.createDataLayout());
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  // An exception leaves the passes as they are, since they cannot be destroyed in the middle of their work.
  auto* passes = new BackEndPasses(options.regroups_sums);
  expect(!machine.addPassesToEmitFile(*passes, stream, nullptr, type), "LLVM cannot emit this kind of file");
  passes->run(module);
  delete passes;
  return std::string(bytes);
}

// Lays the sections out from address zero. The code refers to them only relative to itself, so the
// result holds at any other page too.
class FlatImage : public llvm::RuntimeDyld::MemoryManager, public llvm::LegacyJITSymbolResolver {
 public:
  uint8_t* allocateCodeSection(uintptr_t size, unsigned alignment, unsigned, llvm::StringRef) override {
    const int64_t start = round_up(size_, std::max(alignment, 1U));
    size_ = start + static_cast<int64_t>(size);
    return sections_.emplace_back(start, std::vector<uint8_t>(size)).second.data();
  }
  uint8_t* allocateDataSection(uintptr_t size, unsigned alignment, unsigned id, llvm::StringRef name,
                               bool) override {
    return allocateCodeSection(size, alignment, id, name);
  }
  void registerEHFrames(uint8_t*, uint64_t, size_t) override {}
  void deregisterEHFrames() override {}
  bool finalizeMemory(std::string*) override { return false; }
  bool allowStubAllocation() const override { return false; }

  llvm::JITSymbol findSymbol(const std::string& name) override {
    outside_symbol_ = name;
    return {1, llvm::JITSymbolFlags::Exported};
  }
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string&) override { return nullptr; }

  LinkedImage link(const llvm::object::ObjectFile& object, const std::string& entry) {
    llvm::RuntimeDyld linker(*this, *this);
    linker.loadObject(object);
    for (const auto& [start, bytes] : sections_) linker.mapSectionAddress(bytes.data(), start);
    linker.resolveRelocations();
    expect(!linker.hasError(), linker.getErrorString());
    expect(outside_symbol_.empty(), "generated code calls " + outside_symbol_);
    LinkedImage image{std::string(size_, '\0'), linker.getSymbol(entry).getAddress()};
    for (const auto& [start, bytes] : sections_) std::ranges::copy(bytes, image.bytes.begin() + start);
    return image;
  }

 private:
  std::deque<std::pair<int64_t, std::vector<uint8_t>>> sections_;
  int64_t size_ = 0;
  std::string outside_symbol_;
};

}  // namespace

LinkedImage compile_and_link(llvm::Module& module, const std::string& entry, const MachineOptions& options) {
  const std::string bytes = compile(module, options, llvm::CodeGenFileType::ObjectFile);
  const auto object = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({bytes, entry}));
  return FlatImage().link(*object, entry);
}

std::string compile_to_assembly(llvm::Module& module, const MachineOptions& options) {
  return compile(module, options, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace autotune
