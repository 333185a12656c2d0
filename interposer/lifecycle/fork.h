// What becomes of our state in a forked child.
//
// Nothing is locked around fork. Holding a lock there could deadlock with other libraries' fork
// handlers, and would miss children made by _Fork or a raw clone. Instead the kernel zeroes the
// page with our locks and the epoch, every shared table is whole after each store, and the child's
// first call into the interposer finds the zero and comes here. A child that only calls exec, and
// a child of vfork, which shares the parent's memory, never do.
//
// The child is a new process with a stream of its own. It keeps the stack tree and the blocks, and
// may free them, but counts only what it allocates itself. The other threads' counters and
// quarantines are left behind.
#pragma once

namespace heapledger {

void start_in_child();

}  // namespace heapledger
