#include "host/commands/table.hpp"

#include "host/bad_input.hpp"
#include "host/commands/claims/command.hpp"
#include "host/commands/finetune/command.hpp"
#include "host/commands/hessian/command.hpp"
#include "host/commands/landscape/command.hpp"
#include "host/commands/sample/command.hpp"
#include "host/commands/train/command.hpp"
#include "host/run/older_runs.hpp"

namespace warmstart {

const std::vector<Command>& commands() {
  static const std::vector<Command> table{
      hessian_command(), landscape_command(), train_command(),
      sample_command(),  finetune_command(),  claims_command(),
  };
  return table;
}

const Command& command_named(const std::string& name) {
  const auto found = std::ranges::find(commands(), name, &Command::name);
  if (found == commands().end()) throw bad_input("this release has no command {}", name);
  return *found;
}

const Command& command_behind(const Json& result) {
  const std::string name = command_of(result);
  if (!name.empty()) return command_named(name);
  throw bad_input("{} is the result of no command; run it again with --force", kResultFile);
}

}  // namespace warmstart
