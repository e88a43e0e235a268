#include "steer/object_file.h"

#include <elf.h>

enum { MAX_LISTED = 8 };

static bool read_at(const Text* file, uint64_t offset, void* out, size_t size) {
  if (offset > file->length || size > file->length - offset) return false;
  memcpy(out, file->data + offset, size);
  return true;
}

static bool read_header(const Text* file, Elf64_Ehdr* out) {
  return read_at(file, 0, out, sizeof *out) &&
         memcmp(out->e_ident, ELFMAG, SELFMAG) == 0 &&
         out->e_ident[EI_CLASS] == ELFCLASS64 &&
         out->e_ident[EI_DATA] == ELFDATA2LSB;
}

static long cubin_capability(const Elf64_Ehdr* header) {
  enum { FIRST_ABI_WITH_SHIFTED_FLAGS = 8 };
  bool is_shifted =
      header->e_ident[EI_ABIVERSION] >= FIRST_ABI_WITH_SHIFTED_FLAGS;
  return header->e_flags >> (is_shifted ? 8 : 0) & 0xff;
}

// A cubin runs on the later minor versions of its architecture too.
static bool cubin_suits(const Elf64_Ehdr* header, const Target* target,
                        Text* description) {
  long code = cubin_capability(header);
  append_format(description, "a cubin for sm_%ld", code);
  if (target->driver != TC_DRIVER_CUDA) return false;
  long device = strtol(target->arch + strlen("sm_"), NULL, 10);
  return code / 10 == device / 10 && code <= device;
}

// The metadata names the architecture after the triple.
static bool hsaco_suits(const Text* file, const Target* target,
                        Text* description) {
  static const char triple[] = "amdgcn-amd-amdhsa--";
  const char* at = memmem(file->data, file->length, triple, strlen(triple));
  const char* arch = at ? at + strlen(triple) : "";
  int length = (int)strspn(arch, "gx0123456789abcdef");
  append_format(description, "an hsaco for %.*s", length, arch);
  return target->driver == TC_DRIVER_ROCM &&
         string_is(mlirStringRefCreate(arch, length), target->arch);
}

bool object_suits(const Text* file, const Target* target, Text* description) {
  Elf64_Ehdr header;
  if (!read_header(file, &header)) {
    append_format(description, "not a 64-bit ELF file");
    return false;
  }
  const Architecture* host =
      header.e_machine == EM_AARCH64 ? &aarch64 : &x86_64;
  if (header.e_machine == host->elf_machine && header.e_type == ET_REL) {
    append_format(description, "an %s object", host->title);
    return target->cpu && target->host == host;
  }
  if (header.e_machine == EM_CUDA && header.e_type == ET_EXEC) {
    return cubin_suits(&header, target, description);
  }
  if (header.e_machine == EM_AMDGPU && header.e_type == ET_DYN) {
    return hsaco_suits(file, target, description);
  }
  append_format(
      description,
      "neither an x86-64 or AArch64 object, nor a linked cubin or hsaco");
  return false;
}

static bool read_section(const Text* file, const Elf64_Ehdr* header,
                         uint64_t index, Elf64_Shdr* out) {
  return index < header->e_shnum &&
         read_at(file, header->e_shoff + (index * sizeof *out), out,
                 sizeof *out) &&
         out->sh_offset <= file->length &&
         out->sh_size <= file->length - out->sh_offset;
}

// Null for any other symbol. A NUL follows the file, so every name ends.
static const char* function_name(const Text* file, const Elf64_Shdr* strings,
                                 const Elf64_Sym* symbol) {
  return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                 ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
                 symbol->st_shndx != SHN_UNDEF &&
                 symbol->st_name < strings->sh_size
             ? file->data + strings->sh_offset + symbol->st_name
             : NULL;
}

bool object_has_function(const Text* file, const char* name, Text* names) {
  Elf64_Ehdr header;
  if (!read_header(file, &header)) return false;
  uint32_t kind = header.e_type == ET_DYN ? SHT_DYNSYM : SHT_SYMTAB;
  int listed = 0;
  for (int i = 0; i < header.e_shnum; i++) {
    Elf64_Shdr table;
    Elf64_Shdr strings;
    if (!read_section(file, &header, i, &table) || table.sh_type != kind ||
        !read_section(file, &header, table.sh_link, &strings)) {
      continue;
    }
    Elf64_Sym symbol;
    for (uint64_t at = 0;
         at < table.sh_size &&
         read_at(file, table.sh_offset + at, &symbol, sizeof symbol);
         at += sizeof symbol) {
      const char* each = function_name(file, &strings, &symbol);
      if (each && strcmp(each, name) == 0) return true;
      if (each && listed < MAX_LISTED) {
        append_format(names, "%s'%s'", listed++ ? ", " : "", each);
      }
    }
  }
  return false;
}
