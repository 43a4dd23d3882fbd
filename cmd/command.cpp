#include "command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <sstream>

#include "support/console.h"
#include "support/error.h"
#include "support/text.h"
#include "support/version.h"

namespace autotune {
namespace {

CLI::Option* required_if_positional(CLI::Option* option) {
  return option->required(option->get_positional());
}

[[noreturn]] void refuse_command(const std::string& word, const std::vector<std::string>& names) {
  throw InputError(fmt::format("there is no command \"{}\"", printable(word)),
                   spelling_hint(word, names, "commands"));
}

}  // namespace

void Flags::flag(const std::string& name, bool& value, const std::string& help) {
  app_.add_flag(name, value, help);
}

void Flags::text(const std::string& name, const std::string& placeholder, std::string& value,
                 const std::string& help) {
  required_if_positional(app_.add_option(name, value, help))->type_name(placeholder);
}

void Flags::texts(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
                  const std::string& help) {
  CLI::Option* option = required_if_positional(app_.add_option(name, values, help))->type_name(placeholder);
  // A repeated flag takes one value each time, or it would swallow the positional arguments.
  if (!option->get_positional()) option->allow_extra_args(false);
}

void Flags::choice(const std::string& name, const std::vector<std::string>& choices, std::string& value,
                   const std::string& help) {
  const auto read = [name, choices, &value](const std::string& text) {
    if (std::ranges::find(choices, text) == choices.end()) {
      throw InputError(fmt::format("{}: there is no \"{}\"", name, printable(text)),
                       "the choices are " + joined(choices, ", "));
    }
    value = text;
  };
  app_.add_option_function<std::string>(name, read, help)->type_name(joined(choices, "|"));
}

void Flags::integer(const std::string& name, int64_t least, std::optional<int64_t>& value,
                    const std::string& help) {
  const auto read = [name, least, &value](const std::string& text) {
    const std::optional<int64_t> number = parse_number<int64_t>(text);
    if (!number || *number < least) {
      throw InputError(
          fmt::format("{}: \"{}\" is not a whole number of at least {}", name, printable(text), least));
    }
    value = number;
  };
  app_.add_option_function<std::string>(name, read, help)->type_name("N");
}

void Flags::duration(const std::string& name, std::optional<Seconds>& value, const std::string& help) {
  const auto read = [name, &value](const std::string& text) {
    value = within(name, [&] { return parse_duration(text); });
    if (*value == 0) throw InputError(name + ": the duration must be longer than zero");
  };
  app_.add_option_function<std::string>(name, read, help)->type_name("DURATION");
}

void Flags::percentage(const std::string& name, std::optional<double>& value, const std::string& help) {
  const auto read = [name, &value](const std::string& text) {
    const bool has_sign = text.ends_with('%');
    const std::optional<double> number =
        parse_number<double>(trimmed(text.substr(0, text.size() - (has_sign ? 1 : 0))));
    if (!number || !std::isfinite(*number) || *number < 0)
      throw InputError(fmt::format("{}: \"{}\" is no percentage", name, printable(text)), "write it as 5%");
    value = has_sign || *number >= 1 ? *number / 100 : *number;
  };
  app_.add_option_function<std::string>(name, read, help)->type_name("PERCENT");
}

void Flags::force(bool& value) {
  flag("--force", value, "Replace a file that would otherwise be kept, such as a log or one of your own");
}

void Flags::require(const std::string& name) { app_.get_option(name)->required(); }

int dispatch(const std::vector<std::unique_ptr<Command>>& commands, int argc, char** argv) {
  CLI::App app("Finds the fastest kernel for each operator of a neural network.", "autotune");
  app.set_version_flag("--version",
                       [] { return fmt::format("autotune {}\n{}", version(), library_versions()); });
  app.footer("Each command has its own --help, with an example.");
  app.require_subcommand(1);

  std::vector<std::string> listed;
  Command* chosen = nullptr;
  const std::string word = argc > 1 ? argv[1] : "";
  for (const auto& command : commands) {
    const Description about = command->describe();
    CLI::App* sub =
        app.add_subcommand(about.name, about.summary)->group(about.summary.empty() ? "" : "Commands");
    sub->footer("Example:\n  " + about.example);
    Flags flags(*sub);
    command->declare(flags);
    if (!about.summary.empty()) listed.push_back(about.name);
    if (about.name == word) chosen = command.get();
  }
  if (word.empty()) {
    print_note(app.help());
    return kExitBadInput;
  }
  if (chosen == nullptr && !word.starts_with('-')) refuse_command(word, listed);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& success) {
    std::ostringstream text;
    app.exit(success, text);
    print_result(text.str());
    return kExitDone;
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what(),
                     fmt::format("see \"autotune {}--help\"", chosen != nullptr ? word + " " : ""));
  }
  if (chosen == nullptr) refuse_command(word, listed);
  return chosen->run();
}

}  // namespace autotune
