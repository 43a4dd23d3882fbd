// How a subcommand states its flags. Only command.cpp sees CLI11, which is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/units.h"

namespace CLI {
class App;
}

namespace autotune {

// A name without dashes is a positional argument, and required. Values are bound by reference.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void flag(const std::string& name, bool& value, const std::string& help);
  // `placeholder` stands for the value in the help, such as FILE.
  void text(const std::string& name, const std::string& placeholder, std::string& value,
            const std::string& help);
  void texts(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
             const std::string& help);
  void choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
              const std::string& help);
  void integer(const std::string& name, int64_t least, std::optional<int64_t>& value,
               const std::string& help);
  void duration(const std::string& name, std::optional<Seconds>& value, const std::string& help);
  // As a fraction. "5%", "5" and "0.05" are alike: a bare number under 1 is a fraction already.
  void percentage(const std::string& name, std::optional<double>& value, const std::string& help);
  // --force, for every command that writes a file.
  void force(bool& value);
  void require(const std::string& name);

 private:
  CLI::App& app_;
};

struct Description {
  std::string name;
  std::string summary;  // empty for a command that only autotune itself starts
  std::string example;
};

class Command {
 public:
  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  virtual Description describe() const = 0;
  virtual void declare(Flags&) {}
  // The exit status.
  virtual int run() = 0;
};

// Parses the arguments and runs the command that they name.
int dispatch(const std::vector<std::unique_ptr<Command>>& commands, int argc, char** argv);

// Those of this build, in the order of the help.
std::vector<std::unique_ptr<Command> (*)()> command_makers();

// The lines that follow our own version in --version.
std::string library_versions();

std::unique_ptr<Command> extract_command();
std::unique_ptr<Command> tune_command();
std::unique_ptr<Command> resume_command();
std::unique_ptr<Command> analyze_command();
std::unique_ptr<Command> best_command();
std::unique_ptr<Command> compare_command();
std::unique_ptr<Command> prune_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> build_command();
std::unique_ptr<Command> space_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> replay_command();
std::unique_ptr<Command> serve_command();
std::unique_ptr<Command> builder_command();

}  // namespace autotune
