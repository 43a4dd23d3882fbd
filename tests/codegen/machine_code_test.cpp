#include "codegen/machine_code.h"

#include <doctest/doctest.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

// Null in a build without sanitizers.
extern "C" [[gnu::weak]] void pause_leak_check() asm("__lsan_disable");
extern "C" [[gnu::weak]] void resume_leak_check() asm("__lsan_enable");

namespace autotune {
namespace {

std::string assembly_of_checksum(Isa isa) {
  llvm::LLVMContext context;
  llvm::Module module("test", context);
  llvm::IRBuilder<> builder(context);
  llvm::Type* word = builder.getInt32Ty();
  llvm::Function* function = llvm::Function::Create(llvm::FunctionType::get(word, {word}, false),
                                                    llvm::Function::ExternalLinkage, "entry", module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
  builder.CreateRet(builder.CreateIntrinsic(word, llvm::Intrinsic::x86_sse42_crc32_32_32,
                                            {function->getArg(0), function->getArg(0)}));
  return compile_to_assembly(module, {isa});
}

TEST_CASE("what LLVM cannot compile is an exception, and it goes on to compile the next") {
  // LLVM is built without exceptions, so it frees nothing as one passes through it.
  if (pause_leak_check != nullptr) pause_leak_check();
  CHECK_THROWS_WITH_AS(assembly_of_checksum(Isa::kSse2), doctest::Contains("Cannot select"),
                       std::logic_error);
  if (resume_leak_check != nullptr) resume_leak_check();
  CHECK(assembly_of_checksum(Isa::kAvx2).find("crc32") != std::string::npos);
}

}  // namespace
}  // namespace autotune
