#include "measure/host_build.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "codegen/object_file.h"
#include "measure/host_call.h"
#include "measure/included_headers.h"
#include "measure/recipe.h"
#include "support/diagnostics.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune {
namespace {

// From DWARF 5, GNU ld 2.40 names our temporary file in its errors, where a #line names the user's.
constexpr const char* kDwarfForLinker = "-gdwarf-4";

// "cc (Debian 12.2.0-14) 12.2.0" is gcc 12.2.0 by whatever name it is called.
std::string version_in(std::string_view said, Language language) {
  const bool is_gnu = has(said, "Free Software Foundation");
  const std::string_view line = trimmed(take_line(said));
  const auto word_after = [&](std::string_view label) {
    const std::string_view rest = line.substr(line.find(label) + label.size());
    return rest.substr(0, rest.find(' '));
  };
  if (has(line, "clang version ")) return fmt::format("clang {}", word_after("clang version "));
  if (is_gnu && has(line, ") "))
    return fmt::format("{} {}", language == Language::kFortran ? "gfortran" : "gcc", word_after(") "));
  return printable(line);
}

const std::string& version_of(const CompileStep& step) {
  static std::map<std::string, std::string> known;
  if (!known.contains(step.compiler)) {
    BuildTrace unused;
    known[step.compiler] = under_keeper(unused, [&](const BuildFolder& folder) {
      try {
        return version_in(folder.run({step.compiler, "--version"}), step.language);
      } catch (const SourceRefused&) {
        return step.compiler;
      }
    });
  }
  return known.at(step.compiler);
}

bool is_gcc(const CompileStep& step) { return version_of(step).starts_with("gcc "); }

// The targets of a dependency file's empty rules, which are all that was read, each on a line.
std::vector<std::string> dependencies_in(std::string_view rules) {
  std::vector<std::string> paths;
  while (!rules.empty()) {
    const std::string_view line = take_line(rules);
    if (!line.ends_with(':')) continue;
    std::string& path = paths.emplace_back();
    for (size_t i = 0; i + 1 < line.size(); ++i) {
      if (is_among(line.substr(i, 2), {"\\ ", "\\#", "$$"})) ++i;
      path += line[i];
    }
  }
  return paths;
}

// It runs in the keeper.
class LibraryBuild {
 public:
  LibraryBuild(const KernelBuild& job, const Plan& outline, const HostRecipe& recipe,
               const BuildFolder& folder, BuildTrace& trace)
      : job_(job),
        outline_(outline),
        recipe_(recipe),
        folder_(folder),
        trace_(trace),
        source_(compilable_source(job.kernel, job.instance, &trace.reads)) {
    std::error_code error;
    working_folder_ = std::filesystem::current_path(error);
  }

  std::string library() {
    for (const std::string& flag : recipe_.main.flags) {
      if (flag.starts_with('@')) note_read(flag.substr(1));  // more options, which no list names
    }
    std::vector<std::string> inputs;
    for (const CompileStep& step : recipe_.further) {
      note_read(step.source);
      inputs.push_back(compile(step, step.source, fmt::format("further{}.o", inputs.size()), {}));
    }
    if (job_.kernel.language == Language::kFortran) {
      const std::string call = folder_.write("call.c", checked_fortran_call());
      inputs.insert(inputs.begin(), {compile_main(source_, {"-g1", kDwarfForLinker}), call});
    } else {
      inputs.insert(inputs.begin(), checked_object());
    }
    return link(inputs);
  }

 private:
  CallResult result() const { return job_.is_check ? CallResult::kStored : CallResult::kDropped; }

  void note_read(const std::filesystem::path& file) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::absolute(file, error);
    if (path.string().starts_with(folder_.path() + "/")) return;
    // The file itself may be a link, which must be followed anew each time.
    trace_.reads.insert(
        (std::filesystem::weakly_canonical(path.parent_path(), error) / path.filename()).string());
  }

  void run_noting_reads(const std::vector<std::string>& command) {
    const auto note_reads = [&] {
      for (const std::string& path : dependencies_in(read_file(folder_.path_of("reads.d")))) note_read(path);
    };
    folder_.write("reads.d", "");
    try {
      folder_.run(command);
    } catch (const SourceRefused&) {
      if (status_of(folder_.path_of("reads.d"))) note_reads();
      throw;
    }
    note_reads();
  }

  // Returns the object's path.
  std::string compile(const CompileStep& step, const std::string& source, const std::string& name,
                      const std::vector<std::string>& more) {
    const bool is_fortran = step.language == Language::kFortran;
    // It may be a script that adds flags, as mpicc is.
    if (const std::optional<std::string> program = find_program(step.compiler))
      note_read(real_path(*program));
    std::vector<std::string> command = {step.compiler};
    command.insert(command.end(), step.flags.begin(), step.flags.end());
    command.insert(command.end(), more.begin(), more.end());
    // Or the configs that one worker loads would share the statics of their inline functions.
    if (step.language == Language::kCxx && is_gcc(step)) command.emplace_back("-fno-gnu-unique");
    std::string object = folder_.path_of(name);
    command.insert(command.end(),
                   {"-pipe", "-MD", "-MP", "-MF", folder_.path_of("reads.d"), "-c", "-o", object});
    if (source.ends_with(".c")) command.insert(command.end(), {"-x", "c"});  // a script may run a C++ driver
    command.push_back(source);
    // gfortran looks for a module in its working directory first, where the user may have an older one.
    std::error_code error;
    if (is_fortran || !job_.kernel.folder.empty())
      std::filesystem::current_path(is_fortran ? std::filesystem::path(folder_.path()) : job_.kernel.folder,
                                    error);
    run_noting_reads(command);
    return object;
  }

  std::string compile_main(const std::string& text, const std::vector<std::string>& more,
                           const std::string& name = "kernel.o") {
    return compile(recipe_.main, folder_.write("kernel" + source_suffix(job_.kernel), text), name, more);
  }

  // With no optimisation, and real code even under -flto.
  std::string described_object(const std::string& text) {
    return read_file(compile_main(text, {"-O0", "-g", "-fno-lto", "-gno-split-dwarf", "-w"}, "described.o"));
  }

  void require_suitable(const Launch& launch, const FunctionType& type, Scalars scalars) const {
    Signature signature = type.parameters;
    Launch named = launch;
    if (type.is_variadic) named.arguments.resize(std::min(named.arguments.size(), signature.size()));
    if (const auto mistake = argument_mistake(outline_, named, signature, scalars))
      throw InputError(*mistake);
    const std::optional<Parameter>& returned = type.result;
    const bool is_number = returned && returned->passing == Parameter::Passing::kValue &&
                           returned->form == Parameter::Form::kNumber;
    const bool is_int =
        is_number && is_integer(returned->element) && size_of(returned->element) >= size_of(DType::kInt32);
    if (job_.is_check && !is_int) {
      throw InputError(
          fmt::format("the check {} returns {}; let it return an int, which is 0 if all is right",
                      launch.name, returned ? returned->type : "nothing"));
    }
  }

  // Returns the launches of which the object does not tell. If the call compiles, parameters of C++ that get
  // no argument have defaults.
  std::vector<size_t> require_suitable(const std::string& object, bool call_compiles) const {
    std::vector<size_t> untold;
    for (size_t i = 0; i < outline_.call.size(); ++i) {
      std::optional<FunctionType> type = function_type_behind(object, witness_name(i));
      if (!type) {
        untold.push_back(i);
        continue;
      }
      if (call_compiles && job_.kernel.language == Language::kCxx)
        type->parameters.resize(std::min(type->parameters.size(), outline_.call[i].arguments.size()));
      require_suitable(outline_.call[i], *type, Scalars::kConverted);
    }
    return untold;
  }

  void require_safe_conversions(size_t launch) const {
    std::vector<std::string> command = recipe_.main.flags;
    std::erase(command, "-w");
    command.insert(command.begin(), recipe_.main.compiler);
    command.insert(command.end(),
                   {"-fsyntax-only", "-Wno-error", "-fdiagnostics-color=never",
                    folder_.write("probe.cpp", source_ + conversion_probe(job_.instance, launch))});
    std::string said;
    try {
      said = folder_.run(command);
    } catch (const SourceRefused& refusal) {
      said = refusal.what();
    }
    if (const auto mistake =
            argument_mistake(outline_, outline_.call[launch], probed_signature(job_.instance, launch, said),
                             Scalars::kConverted))
      throw InputError(*mistake);
  }

  // As a rule the one compilation both builds the kernel and describes it.
  std::string checked_object() {
    const std::string witness = witness_source(job_.kernel.language, job_.instance);
    const std::string call = call_source(job_.kernel.language, job_.instance, result());
    std::optional<std::string> object;
    try {
      std::vector<std::string> flags = {"-g", kDwarfForLinker};
      if (is_gcc(recipe_.main)) flags.emplace_back("-fno-var-tracking");
      object = compile_main(source_ + witness + call, flags);
      if (require_suitable(read_file(*object), true).empty()) return *object;
    } catch (const SourceRefused& refusal) {
      if (!has(first_error(refusal.what()), kCallFile)) throw;
    }
    std::vector<size_t> untold(outline_.call.size());
    std::iota(untold.begin(), untold.end(), 0);
    std::vector<std::string> flags;
    try {
      untold = require_suitable(described_object(source_ + witness), object.has_value());
    } catch (const SourceRefused&) {
      // The entry is a macro, or is not declared, or is not there. The call tells which.
      flags.push_back(fmt::format("-D{}", kUndeclaredEntry));
    }
    if (job_.kernel.language == Language::kCxx) {
      for (const size_t launch : untold) require_safe_conversions(launch);
    }
    return object ? *object : compile_main(source_ + call, flags);
  }

  static const FortranProcedure& procedure_named(const std::vector<FortranProcedure>& procedures,
                                                 const std::string& entry) {
    std::vector<const FortranProcedure*> matches;
    std::vector<std::string> names;
    for (const FortranProcedure& procedure : procedures) {
      names.push_back(procedure.module.empty() ? procedure.name : procedure.module + "::" + procedure.name);
      if (is_among(lower_case(entry), {procedure.name, names.back()}) || entry == procedure.symbol)
        matches.push_back(&procedure);
    }
    if (matches.size() != 1) {
      throw SourceRefused(
          fmt::format("the source has {} procedure {}; as \"entry\", name a specific procedure, not a "
                      "generic interface. It has: {}",
                      matches.empty() ? "no" : "more than one", entry, joined(names, ", ")));
    }
    if (!matches.front()->is_public)
      throw SourceRefused(fmt::format("{} is private to its module; make it public", entry));
    return *matches.front();
  }

  std::string checked_fortran_call() {
    const std::vector<FortranProcedure> procedures = fortran_procedures(described_object(source_));
    std::vector<std::string> linkages;
    for (const Launch& launch : outline_.call) {
      const FortranProcedure& procedure = procedure_named(procedures, launch.name);
      require_suitable(launch, procedure.type, Scalars::kCopied);
      if (procedure.type.result && procedure.type.result->form != Parameter::Form::kNumber)
        throw InputError(fmt::format("{} returns {}; call it from a subroutine", launch.name,
                                     procedure.type.result->type));
      linkages.push_back(linkage_of(procedure.symbol, procedure.type.parameters));
    }
    trace_.linkage = joined(linkages, " ");
    return fortran_call_source(job_.instance, trace_.linkage, result());
  }

  std::string link(const std::vector<std::string>& inputs) {
    const std::string output = folder_.path_of("kernel.so");
    // -Bsymbolic: the kernel's own functions win over namesakes in the C library. With no debugging
    // information, configs that have the same code have the same bytes.
    std::vector<std::string> command = {recipe_.main.compiler, "-shared",           "-fPIC", "-Wl,-z,defs",
                                        "-Wl,-Bsymbolic",      "-Wl,--strip-debug", "-o",    output};
    command.insert(command.end(), inputs.begin(), inputs.end());
    command.insert(command.end(), recipe_.link_flags.begin(), recipe_.link_flags.end());
    std::vector<std::string> listing = command;
    listing.insert(listing.end(), {"-Xlinker", "--dependency-file=" + folder_.path_of("reads.d")});
    try {
      run_noting_reads(listing);
    } catch (const SourceRefused& refusal) {
      if (!has(refusal.what(), "--dependency-file")) throw;
      folder_.run(command);  // binutils before 2.35
    }
    note_loaded_libraries(output);
    return read_file(output);
  }

  // LD_LIBRARY_PATH may lead the loader to other libraries than the linker's, and those need more.
  void note_loaded_libraries(const std::string& library) {
    std::error_code error;
    std::filesystem::current_path(working_folder_, error);
    std::string said;
    try {
      if (find_program("ldd")) said = folder_.run({"ldd", library});
    } catch (const SourceRefused&) {
      return;  // it is for another architecture, or needs no library
    }
    // "libh.so => /opt/lib/libh.so (0x00007f3c5a400000)", or only the path.
    for (std::string_view rest = said; !rest.empty();) {
      std::string_view line = trimmed(take_line(rest));
      if (!has(line, " (0x")) continue;
      line = line.substr(0, line.rfind(" (0x"));
      if (const size_t arrow = line.find(" => "); arrow != std::string_view::npos)
        line.remove_prefix(arrow + 4);
      if (status_of(std::string(line))) note_read(line);
    }
  }

  const KernelBuild& job_;
  const Plan& outline_;
  const HostRecipe& recipe_;
  const BuildFolder& folder_;
  BuildTrace& trace_;
  std::string source_;
  std::filesystem::path working_folder_;  // the worker's too. The compiler runs in another
};

}  // namespace

std::string build_library(const KernelBuild& job, const Plan& outline, BuildTrace& trace) {
  require_host_compiler(job.kernel, job.target, job.cc);
  const HostRecipe recipe = host_recipe(job.kernel, job.instance, architecture_flag(job.target),
                                        c_compiler_for(job.target, job.cc.empty() ? kUsualCompiler : job.cc));
  trace.compiler = version_of(recipe.main);
  for (const CompileStep& step : recipe.further) {
    if (const std::string& other = version_of(step); !has(trace.compiler, other))
      trace.compiler += ", " + other;
  }
  return under_keeper(trace, [&](const BuildFolder& folder) {
    return LibraryBuild(job, outline, recipe, folder, trace).library();
  });
}

}  // namespace autotune
