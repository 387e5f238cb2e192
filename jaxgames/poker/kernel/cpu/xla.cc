// The handlers that XLA calls. Its C++ interface would tie the library to the release of the
// headers, or a later one. These use only version 0.3 of the C interface, which is that of jax
// 0.10.
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <future>
#include <vector>

#include "sweep.h"
#include "xla/ffi/api/c_api.h"

namespace {

// XLA first calls a handler only to ask for its version.
bool answers_version(XLA_FFI_CallFrame *frame) {
  if (!frame->extension_start || frame->extension_start->type != XLA_FFI_Extension_Metadata)
    return false;
  XLA_FFI_Metadata &metadata = *((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, 0, 3};
  metadata.traits = 0, metadata.state_type_id = {0};
  return true;
}

size_t entries(const XLA_FFI_Buffer &buffer) {
  size_t count = 1;
  for (int axis = 0; axis < buffer.rank; axis++) count *= buffer.dims[axis];
  return count;
}

// The first write to a page is slow, so several threads share them. Linux gives huge pages only if
// it is asked before that write.
void clear(char *start, size_t bytes) {
  constexpr size_t PAGE = 1 << 21;
#ifdef MADV_HUGEPAGE
  const size_t before = -uintptr_t(start) % PAGE;
  if (bytes > before + PAGE) madvise(start + before, (bytes - before) / PAGE * PAGE, MADV_HUGEPAGE);
#endif
  const size_t parts = 1 + std::min<size_t>(bytes / (16 * PAGE), 7);
  const auto clear_part = [=](size_t part) {
    const size_t from = bytes * part / parts;
    std::memset(start + from, 0, bytes * (part + 1) / parts - from);
  };
  std::vector<std::future<void>> others;
  for (size_t part = 1; part < parts; part++) others.push_back(std::async(clear_part, part));
  clear_part(0);
  for (auto &other : others) other.wait();
}

}  // namespace

EXPORT XLA_FFI_Error *jaxgames_sweep_handler(XLA_FFI_CallFrame *frame) {
  if (answers_version(frame)) return nullptr;
  // What is updated is both an argument and a result, in one place. The last results are new.
  Call call;
  for (int k = 0; k < BUFFERS; k++) {
    void *given = k < WORK ? frame->args.args[k] : frame->rets.rets[frame->rets.size - BUFFERS + k];
    const XLA_FFI_Buffer &buffer = *(XLA_FFI_Buffer *)given;
    call.buffer[k] = entries(buffer) ? buffer.data : nullptr;
  }
  if (jaxgames_sweep(&call)) return nullptr;
  XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr,
                                     "the kernel for poker ran out of memory",
                                     XLA_FFI_Error_Code_RESOURCE_EXHAUSTED};
  return frame->api->XLA_FFI_Error_Create(&error);
}

EXPORT XLA_FFI_Error *jaxgames_zeros_handler(XLA_FFI_CallFrame *frame) {
  if (answers_version(frame)) return nullptr;
  for (int k = 0; k < frame->rets.size; k++) {
    const XLA_FFI_Buffer &buffer = *(XLA_FFI_Buffer *)frame->rets.rets[k];
    const int size = buffer.dtype == XLA_FFI_DataType_F64   ? 8
                     : buffer.dtype == XLA_FFI_DataType_F32 ? 4
                                                            : 2;
    clear((char *)buffer.data, entries(buffer) * size);
  }
  return nullptr;
}
