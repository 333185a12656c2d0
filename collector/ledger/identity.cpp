#include "collector/ledger/identity.h"

#include <fnmatch.h>

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "collector/wire/option_values.h"

namespace heapledger::ledger {
namespace {

using Words = std::span<const std::string>;

bool matches_any(const std::string& text, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(patterns, [&](const char* pattern) {
    return fnmatch(pattern, text.c_str(), FNM_EXTMATCH) == 0;
  });
}

std::string after_last(char separator, const std::string& text) {
  return text.substr(text.rfind(separator) + 1);
}

std::string before_last(char separator, const std::string& text) {
  return text.substr(0, text.rfind(separator));
}

// The folders in some lines of paths, as one list. Overlong ones are left out.
std::vector<std::string> parts_of_paths(std::string_view lines) {
  std::vector<std::string> parts;
  while (!lines.empty()) {
    for (std::string_view path = wire::take_until(lines, '\n'); !path.empty();) {
      const std::string_view part = wire::take_until(path, '/');
      if (part.size() <= wire::kLongestLabel) parts.emplace_back(part);
    }
  }
  return parts;
}

std::vector<std::string> cgroup_parts(const Process& process) {
  return parts_of_paths(process.outside.cgroups + "\n" + process.origin.cgroups);
}

// From "ID", "docker-ID.scope", "cri-containerd-ID.scope" and the like.
std::string short_id_in(const std::string& part) {
  const std::string id = after_last(':', after_last('-', before_last('.', part)));
  const bool is_id = id.size() == 64 && id.find_first_not_of("0123456789abcdef") == id.npos;
  return is_id && part.find("conmon") == part.npos ? id.substr(0, 12) : "";
}

std::string unit_name(const Process& process) {
  std::string unit;
  for (const std::string& part : cgroup_parts(process)) {
    // What lies above a container or a scope is its manager.
    if (part.ends_with(".scope") || !short_id_in(part).empty()) unit.clear();
    if (part.ends_with(".service")) unit = before_last('.', part);
  }
  const bool runs_others_commands = matches_any(
      unit, {"user@*", "ssh?(d)?(@*)", "*getty@*", "?(ana)cron?(d|ie)", "atd", "*[Tt]erminal*",
             "app-*", "run-*", "*runner*", "jenkins*", "buildkite*", "slurm*", "jupyter*",
             "code-server*", "supervisor?(d)", "docker", "containerd", "rc-local", "cloud-final"});
  return runs_others_commands ? "" : unit;
}

// A pod's host name, less what its Deployment, DaemonSet, Job or StatefulSet has added.
std::string workload_name(const Process& process) {
  const std::string places = process.outside.cgroups + process.origin.cgroups;
  if (places.find("kubepods") == places.npos &&
      process.origin.mounts.find("/pods/") == std::string::npos) {
    return "";
  }
  std::string name = process.origin.host;
  const auto drop_generated = [&](size_t shortest, size_t longest, const char* letters) {
    const std::string end = after_last('-', name);
    const bool is_such = end.size() < name.size() && end.size() >= shortest &&
                         end.size() <= longest && end.find_first_not_of(letters) == end.npos;
    if (is_such) name = before_last('-', name);
    return is_such;
  };
  if (!drop_generated(5, 5, "bcdfghjklmnpqrstvwxz2456789"))
    return drop_generated(1, 4, "0123456789") ? name : "";
  if (!drop_generated(8, 10, "0123456789")) drop_generated(7, 10, "456789bcdf");
  return name;
}

// Where a name says nothing by itself, its folder goes before it.
std::string telling(const std::string& name, const std::string& folder) {
  const bool is_common =
      matches_any(name, {"app", "application", "main", "__main__", "server", "index", "run", "wsgi",
                         "asgi", "manage", "worker", "start"});
  return is_common && !folder.empty() ? folder + "/" + name : name;
}

std::string script_name(const std::string& path, const Process& process) {
  const std::string folder =
      path.find('/') == path.npos ? "." : after_last('/', before_last('/', path));
  return telling(
      before_last('.', after_last('/', path)),
      matches_any(folder, {".", "..", "src", "dist", "bin"}) ? process.origin.folder : folder);
}

// The module that gunicorn or its like was told to serve.
std::string served_module(Words words) {
  for (size_t index = 1; index < words.size(); ++index) {
    const std::string& word = words[index];
    if (word.size() > wire::kLongestLabel) continue;
    const bool is_value =
        matches_any(words[index - 1], {"-[bcekn]", "--bind", "--config", "--env"});
    if (matches_any(words[index - 1], {"-A", "--app"}) ||
        (!is_value && matches_any(word, {"[A-Za-z_]*([A-Za-z0-9_.]):[A-Za-z_]*",
                                         "[A-Za-z_]*([A-Za-z0-9_.]).[aw]sgi"}))) {
      return word.substr(0, word.find(':'));
    }
  }
  return "";
}

// From the first word that is no option of the interpreter's. Empty for code on the command line.
Words after_options(Words words, std::initializer_list<const char*> with_value,
                    std::initializer_list<const char*> with_code) {
  while (!words.empty() && words.front().starts_with('-')) {
    if (words.front().size() < 16 && matches_any(words.front(), with_code)) return {};
    words = words.subspan(
        std::min<size_t>(words.size(), matches_any(words.front(), with_value) ? 2 : 1));
  }
  return words;
}

std::string interpreted_name(const Process& process) {
  if (process.command.empty()) return "";
  const std::string program = program_name(process).substr(0, wire::kLongestLabel);
  const Words arguments = Words(process.command).subspan(1);
  const auto follows = [](Words rest, const char* option) { return rest.data()[-1] == option; };
  if (matches_any(program, {"@(python|pypy)*([0-9.t])"})) {
    const Words rest = after_options(arguments, {"-[WX]"}, {"-", "-*([BEIOSsu])c*"});
    if (rest.empty()) return "";
    const std::string name = follows(rest, "-m") ? telling(rest.front(), process.origin.folder)
                                                 : script_name(rest.front(), process);
    const bool serves = matches_any(name, {"gunicorn", "uvicorn", "hypercorn", "daphne", "granian",
                                           "waitress-serve", "celery", "flask"});
    const std::string served = serves ? served_module(rest) : "";
    return served.empty() ? name : telling(served, process.origin.folder);
  }
  if (program == "java") {
    const Words rest = after_options(
        arguments, {"-cp", "-classpath", "--class-path", "-p", "--module-path", "--add-+([a-z])"},
        {});
    if (rest.empty()) return "";
    return follows(rest, "-jar") ? script_name(rest.front(), process) : rest.front();
  }
  if (!matches_any(program, {"node?(js)", "ruby*([0-9.])", "perl*([0-9.])", "php*([0-9.])"}))
    return "";
  const Words rest = after_options(arguments, {"-[Id]", "--require", "--import"},
                                   {"-", "-*([a-z])[eEpr]*", "--eval*", "--print*"});
  return rest.empty() ? "" : script_name(rest.front(), process);
}

}  // namespace

std::string program_name(const Process& process) {
  const auto executable =
      std::ranges::find(process.modules, wire::ModuleRole::kExecutable, &Module::role);
  if (!process.command.empty()) return after_last('/', process.command[0]);
  return executable == process.modules.end() ? "unknown program"
                                             : after_last('/', executable->path);
}

std::string container_name(const Process& process) {
  std::string name;
  for (const std::string& part : cgroup_parts(process)) {
    if (const std::string id = short_id_in(part); !id.empty()) name = id;
    if (part.starts_with("lxc.payload.")) name = part.substr(sizeof "lxc.payload");
    if (matches_any(part, {"machine-*.scope"}))
      name = before_last('.', part.substr(sizeof "machine"));
  }
  if (!name.empty()) return name;
  const std::vector<std::string> parts = parts_of_paths(process.origin.mounts);
  for (size_t index = 1; index < parts.size(); ++index) {
    const std::string id = short_id_in(parts[index]);
    // The kubelet's pods/UID/containers/NAME/HASH, or a runtime's containers/ID/hostname.
    if (index >= 3 && parts[index - 1] == "containers" && parts[index - 3] == "pods")
      return parts[index];
    if (!id.empty()) name = id;
  }
  return name;
}

std::string service_name(const Process& process) {
  if (!process.settled_service.empty()) return process.settled_service;
  std::string name = process.origin.service;
  if (name.empty()) name = unit_name(process);
  if (name.empty()) name = workload_name(process);
  if (!name.empty()) return name.substr(0, wire::kLongestLabel);
  name = interpreted_name(process);
  if (name.empty()) name = program_name(process);
  if (name.empty()) name = "unknown program";
  const std::string container = container_name(process);
  return (container.empty() ? name : name + "@" + container).substr(0, wire::kLongestLabel);
}

std::map<std::string, std::string> labels_of(const Process& process) {
  std::map<std::string, std::string> labels;
  wire::for_each_label(process.origin.labels, [&](std::string_view key, std::string_view value) {
    labels[std::string(key)] = value;
  });
  return labels;
}

}  // namespace heapledger::ledger
