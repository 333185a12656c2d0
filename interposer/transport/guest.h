// The stream that `heapledger attach` has asked for, beside the process's own if it has one. Under
// the stream lock; stream.h is the way in.
#pragma once

#include <optional>
#include <string_view>

#include "interposer/transport/feed.h"
#include "interposer/transport/module_file.h"

namespace heapledger::guest {

// Returns 0 or an error. `twin` is the encoder of the process's own stream, or null.
long open(const File& socket, std::string_view token, const wire::Process& description,
          const Buffer<wire::ModeSet>& modes, Encoder* twin);

// Null unless it is open.
Feed* feed();
Connection& connection();
ModuleFiles& module_files();

// These return how many bytes could not be sent yet.
size_t update(const std::optional<resident::Account>& memory);
size_t send_what_fits();

// Waits for the reader, within bounds. It stays open, since a process may go on after all.
void send_last_words(const LastWords& words);

void close();
// The same in a forked child, whose parent may have been changing it.
void forget();

}  // namespace heapledger::guest
