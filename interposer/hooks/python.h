// CPython's allocators, wrapped through its own interface as tracemalloc does, and its end.
#pragma once

namespace heapledger::hooks {

// Called while the interpreter is on the stack and not known to be running. Does nothing until it
// has chosen its allocators, which is before its first object. In a process that is joined late,
// any thread of libc's may call it.
void join_python();

}  // namespace heapledger::hooks
