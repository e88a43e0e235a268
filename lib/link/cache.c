#include "link/cache.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/toolchain.h"
#include "link/cuda_tools.h"
#include "llvm-c/BitWriter.h"
#include "llvm-c/blake3.h"

// Subfolders. A small compile then has few entries to look through for pruning.
enum { SHELVES = 16 };
enum { USUAL_BYTES = 1 << 30 };

// An entry is this, the code, the PTX, and a digest of those three.
typedef struct {
  Digest key;
  int64_t registers, spill_bytes;
  uint64_t code_bytes;
} Header;

static Digest finish(const llvm_blake3_hasher* hasher) {
  Digest digest;
  llvm_blake3_hasher_finalize(hasher, digest.bytes, sizeof digest.bytes);
  return digest;
}

static Digest digest_of(const void* bytes, size_t size) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  llvm_blake3_hasher_update(&hasher, bytes, size);
  return finish(&hasher);
}

static void hash_string(llvm_blake3_hasher* hasher, const char* text) {
  llvm_blake3_hasher_update(hasher, text, strlen(text) + 1);
}

static bool holds(const struct dl_phdr_info* object, uintptr_t address) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[i];
    if (address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return true;
  }
  return false;
}

// The notes of tc's library, MLIR's and LLVM's hold their build ids.
static int hash_notes(struct dl_phdr_info* object, size_t size, void* hasher) {
  (void)size;
  if (!holds(object, (uintptr_t)hash_notes) &&
      !holds(object, bridge_address_in_mlir()) &&
      !holds(object, (uintptr_t)LLVMContextCreate)) {
    return 0;
  }
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_NOTE) continue;
    llvm_blake3_hasher_update(hasher,
                              (void*)(object->dlpi_addr + segment->p_vaddr),
                              segment->p_filesz);
  }
  return 0;
}

static void hash_ptxas(llvm_blake3_hasher* hasher) {
  char* path = find_cuda_tool("ptxas");
  struct stat file;
  if (path && stat(path, &file) == 0) {
    int64_t facts[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    hash_string(hasher, path);
    llvm_blake3_hasher_update(hasher, facts, sizeof facts);
  }
  free(path);
}

void open_cache(Cache* cache, const char* folder, uint64_t most_bytes) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  dl_iterate_phdr(hash_notes, &hasher);
  *cache = (Cache){folder, most_bytes ? most_bytes : USUAL_BYTES,
                   finish(&hasher), 0};
}

Digest cache_key(const Cache* cache, const Unit* unit) {
  const Target* target = unit->target;
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  llvm_blake3_hasher_update(&hasher, &cache->compiler, sizeof cache->compiler);
  if (target->driver == TC_DRIVER_CUDA) hash_ptxas(&hasher);
  hash_string(&hasher, target->name);
  hash_string(&hasher, target->host_cpu);
  hash_string(&hasher, target->host_features);
  LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(unit->module);
  llvm_blake3_hasher_update(&hasher, LLVMGetBufferStart(bitcode),
                            LLVMGetBufferSize(bitcode));
  LLVMDisposeMemoryBuffer(bitcode);
  return finish(&hasher);
}

Digest source_key(const Cache* cache, const char* settings,
                  MlirStringRef source) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  hash_string(&hasher, settings);
  llvm_blake3_hasher_update(&hasher, &cache->compiler, sizeof cache->compiler);
  hash_ptxas(&hasher);
  char* host[] = {LLVMGetHostCPUName(), LLVMGetHostCPUFeatures()};
  for (int i = 0; i < COUNT_OF(host); i++) {
    hash_string(&hasher, host[i]);
    LLVMDisposeMessage(host[i]);
  }
  llvm_blake3_hasher_update(&hasher, source.data, source.length);
  return finish(&hasher);
}

static int shelf_of(Digest key) { return key.bytes[0] % SHELVES; }

// The caller frees.
static char* shelf_path(const Cache* cache, int shelf) {
  return format_string("%s/%x", cache->folder, shelf);
}

// The caller frees. LLVM prunes only files with this prefix.
static char* entry_path(const Cache* cache, Digest key) {
  Text path = {0};
  append_format(&path, "%s/%x/llvmcache-", cache->folder, shelf_of(key));
  for (int i = 0; i < COUNT_OF(key.bytes); i++) {
    append_format(&path, "%02x", key.bytes[i]);
  }
  return path.data;
}

static bool read_entry(const char* bytes, size_t size, Digest key,
                       Binary* out) {
  Header header;
  if (size < sizeof header + sizeof(Digest)) return false;
  size -= sizeof(Digest);
  memcpy(&header, bytes, sizeof header);
  Digest digest = digest_of(bytes, size);
  if (memcmp(&digest, bytes + size, sizeof digest) != 0 ||
      memcmp(&header.key, &key, sizeof key) != 0 ||
      header.code_bytes > size - sizeof header) {
    return false;
  }
  size_t ptx_start = sizeof header + header.code_bytes;
  *out = (Binary){.registers = header.registers,
                  .spill_bytes = header.spill_bytes};
  append_bytes(&out->code, bytes + sizeof header, header.code_bytes);
  if (ptx_start < size)
    append_bytes(&out->ptx, bytes + ptx_start, size - ptx_start);
  return true;
}

bool load_binary(const Cache* cache, Digest key, Binary* out) {
  char* path = entry_path(cache, key);
  LLVMMemoryBufferRef entry = NULL;
  char* message = NULL;
  bool found =
      !LLVMCreateMemoryBufferWithContentsOfFile(path, &entry, &message) &&
      read_entry(LLVMGetBufferStart(entry), LLVMGetBufferSize(entry), key, out);
  // Pruning goes by the time of the last access, which few mounts keep.
  if (found) utimensat(AT_FDCWD, path, NULL, 0);
  LLVMDisposeMemoryBuffer(entry);
  LLVMDisposeMessage(message);
  free(path);
  return found;
}

// Half an entry fails its digest and is replaced, so it needs no temporary
// name, which a kill would leave behind. The old file is not truncated, since
// another compile may have it mapped.
static void replace_file(const char* path, const Text* bytes) {
  unlink(path);
  int file =
      open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  bool is_whole =
      write(file, bytes->data, bytes->length) == (ssize_t)bytes->length;
  if (close(file) != 0 || !is_whole) unlink(path);
}

void store_binary(Cache* cache, Digest key, const Binary* binary) {
  Header header = {key, binary->registers, binary->spill_bytes,
                   binary->code.length};
  Text entry = {0};
  append_bytes(&entry, &header, sizeof header);
  append_bytes(&entry, binary->code.data, binary->code.length);
  if (binary->ptx.data)
    append_bytes(&entry, binary->ptx.data, binary->ptx.length);
  Digest digest = digest_of(entry.data, entry.length);
  append_bytes(&entry, &digest, sizeof digest);
  char* shelf = shelf_path(cache, shelf_of(key));
  char* path = entry_path(cache, key);
  if (bridge_make_private_folder(shelf)) {
    replace_file(path, &entry);
    atomic_fetch_or(&cache->grown_shelves, 1U << shelf_of(key));
  }
  free(shelf);
  free(path);
  free(entry.data);
}

void close_cache(const Cache* cache) {
  for (int shelf = 0; shelf < SHELVES; shelf++) {
    if (!(cache->grown_shelves >> shelf & 1)) continue;
    char* path = shelf_path(cache, shelf);
    bridge_prune_cache(path, (cache->most_bytes + SHELVES - 1) / SHELVES);
    free(path);
  }
}
