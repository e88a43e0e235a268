"""Replaces the inline PTX in Triton's LLVM IR by functions of plain IR and intrinsics.

It moves operands about and computes nothing. `wgmma` and the loops that wait for an
`mbarrier` are left to the simulator's own reader, which tc's kernels go through too.
"""

import re
from collections.abc import Callable

_ASM_CALL = re.compile(
    r"call (?P<type>[^\n=]*?) asm (?:sideeffect )?"
    r'"(?P<text>[^"]*)", "(?P<constraints>[^"]*)"\((?P<arguments>.*)\)'
)
_LEFT_TO_THE_SIMULATOR = re.compile(r"wgmma\.|mbarrier\.try_wait")
_TYPE = re.compile(r"ptr(?: addrspace\(\d+\))?|<[^>]*>|\w+")
_GLOBAL, _SHARED, _CLUSTER = (f"ptr addrspace({space})" for space in (1, 3, 7))


def _split(text: str) -> list[str]:
    """At the commas outside any brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{<") - (character in ")]}>")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _members(operand: str) -> list[str]:
    return _split(operand.strip("{}[] "))


def _types(text: str) -> list[str]:
    return [_TYPE.findall(part)[0] for part in _split(text.strip("{} "))]


class _Function:
    """One snippet. Its registers `$0`, `$1`… are the results, then the arguments."""

    def __init__(self, result: str, parameters: list[str], constraints: str) -> None:
        self.result, self.parameters = result, parameters
        self.results = [] if result == "void" else _types(result)
        self.lines, self.block = ["entry:"], "entry"
        self.registers = {f"${i}": (x, "undef") for i, x in enumerate(self.results)}
        inputs = constraints.split(",")[len(self.results) :]
        for i, type_ in enumerate(parameters):
            tied = [inputs[i]] if inputs[i].isdigit() else []
            for number in (len(self.results) + i, *tied):
                self.registers[f"${number}"] = (type_, f"%a{i}")

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def call(self, name: str, *arguments: str, result: str = "void") -> str:
        instruction = f"call {result} @llvm.nvvm.{name}({', '.join(arguments)})"
        if result != "void":
            return self.emit(instruction)
        self.lines.append(instruction)
        return ""

    def value(self, operand: str, type_: str) -> str:
        """A register's bits, or an immediate, as that type."""
        if not operand.startswith("$"):
            return str(int(operand, 0))
        held, name = self.registers[operand]
        if held == type_:
            return name
        cast = "addrspacecast" if held.startswith("ptr") else "inttoptr"
        if (held, type_) == ("i32", "i16"):
            cast = "trunc"
        elif not type_.startswith("ptr"):
            cast = "ptrtoint" if held.startswith("ptr") else "bitcast"
        return self.emit(f"{cast} {held} {name} to {type_}")

    def typed(self, operand: str, type_: str = "i32") -> str:
        return f"{type_} {self.value(operand, type_)}"

    def address(self, operand: str, type_: str) -> str:
        base, _, offset = operand.strip("[] ").partition(" + ")
        step = f"getelementptr i8, {self.typed(base, type_)}, i32 {offset or 0}"
        return f"{type_} {self.emit(step)}"

    def run(self, statement: str) -> None:
        opcode, _, operands = statement.partition(" ")
        if opcode.startswith("@"):
            self._run_if(opcode[1:], operands)
            return
        for pattern, handler in _HANDLERS.items():
            if match := re.fullmatch(pattern, opcode):
                handler(self, match, _split(operands))
                return
        raise NotImplementedError(f"no reader for the PTX instruction '{statement}'")

    def _run_if(self, predicate: str, statement: str) -> None:
        before, skipped = dict(self.registers), self.block
        taken, self.block = f"if{len(self.lines)}", f"end{len(self.lines)}"
        self.lines += [
            f"br {self.typed(predicate, 'i1')}, label %{taken}, label %{self.block}",
            f"{taken}:",
        ]
        self.run(statement)
        written = {
            register: self.value(register, old[0])
            for register, old in before.items()
            if self.registers[register] != old
        }
        self.lines += [f"br label %{self.block}", f"{self.block}:"]
        for register, new in written.items():
            type_, old_value = before[register]
            merge = f"phi {type_} [{new}, %{taken}], [{old_value}, %{skipped}]"
            self.registers[register] = (type_, self.emit(merge))

    def finish(self, name: str) -> str:
        values = [self.typed(f"${i}", type_) for i, type_ in enumerate(self.results)]
        returned = values[0] if values else "void"
        if len(values) > 1:
            returned = f"{self.result} undef"
            for i, value in enumerate(values):
                inserted = self.emit(f"insertvalue {returned}, {value}, {i}")
                returned = f"{self.result} {inserted}"
        parameters = ", ".join(f"{x} %a{i}" for i, x in enumerate(self.parameters))
        header = f"define {self.result} {name}({parameters}) {{"
        return "\n".join([header, *self.lines, f"ret {returned}", "}", ""])


Match = re.Match[str]


def _move(f: _Function, opcode: Match, operands: list[str]) -> None:
    type_ = f"i{opcode['bits']}"
    f.registers[operands[0]] = (type_, f.value(operands[1], type_))


def _access(f: _Function, opcode: Match, operands: list[str]) -> None:
    loads = opcode["verb"] == "ld"
    data, place = operands if loads else reversed(operands)
    registers, element = _members(data), f"i{opcode['bits']}"
    vector = f"<{len(registers)} x {element}>"
    address = f.address(place, _GLOBAL if opcode["space"] == "global" else _SHARED)
    address += f", align {len(registers) * int(opcode['bits']) // 8}"
    whole = f.emit(f"load {vector}, {address}") if loads else "undef"
    for i, register in enumerate(registers):
        if loads:
            part = f.emit(f"extractelement {vector} {whole}, i32 {i}")
            f.registers[register] = (element, part)
        else:
            part = f.typed(register, element)
            whole = f.emit(f"insertelement {vector} {whole}, {part}, i32 {i}")
    if not loads:
        f.lines.append(f"store {vector} {whole}, {address}")


def _copy_async(f: _Function, opcode: Match, operands: list[str]) -> None:
    to, source, size, source_size = operands
    places = f.address(to, _SHARED), f.address(source, _GLOBAL)
    f.call(f"{opcode[0]}.{int(size, 0)}.s", *places, f.typed(source_size))


def _multiply(f: _Function, opcode: Match, operands: list[str]) -> None:
    results, a, b, sums = map(_members, operands)
    inputs = opcode["inputs"]
    factor = "<2 x half>" if inputs == "f16" else "i32"
    total = "i32" if inputs == "s8" else "float"
    eight_bits = f"f32.{inputs}.{inputs}.f32"
    types = {"f16": "f32.f32", "e4m3": eight_bits, "e5m2": eight_bits}
    result = f"{{{', '.join([total] * len(results))}}}"
    returned = f.call(
        f"mma.{opcode['shape']}.{types.get(inputs, inputs)}",
        *(f.typed(register, factor) for register in a + b),
        *(f.typed(register, total) for register in sums),
        result=result,
    )
    for i, register in enumerate(results):
        part = f.emit(f"extractvalue {result} {returned}, {i}")
        f.registers[register] = (total, part)


def _manage_barrier(f: _Function, opcode: Match, operands: list[str]) -> None:
    counts = map(f.typed, operands[1:])
    f.call(f"{opcode[1]}.shared", f.address(operands[0], _SHARED), *counts)


def _arrive(f: _Function, opcode: Match, operands: list[str]) -> None:
    _, barrier, count = [*operands, "1"][:3]
    name = f"mbarrier.arrive{'.expect.tx' * bool(opcode[1])}.scope.cta.space.cta"
    f.call(name, f.address(barrier, _SHARED), f.typed(count), result="i64")


def _arrive_at_peer(f: _Function, _: Match, operands: list[str]) -> None:
    """Triton flips bits of the rank, which a GPU keeps in an address's top byte."""
    address = f.value(operands[1].strip("[]"), "i32")
    own = f.emit(f"ptrtoint {_SHARED} @global_smem to i32")
    flips = f.emit(f"lshr i32 {f.emit(f'xor i32 {address}, {own}')}, 24")
    local = f.emit(f"xor i32 {address}, {f.emit(f'shl i32 {flips}, 24')}")
    rank = f.call("read.ptx.sreg.cluster.ctarank", result="i32")
    peer = f.call(
        "mapa.shared.cluster",
        f"{_SHARED} {f.emit(f'inttoptr i32 {local} to {_SHARED}')}",
        f"i32 {f.emit(f'xor i32 {rank}, {flips}')}",
        result=_CLUSTER,
    )
    f.call("mbarrier.arrive.scope.cluster.space.cluster", f"{_CLUSTER} {peer}", "i32 1")


def _tile(f: _Function, operand: str) -> list[str]:
    tensor_map, coordinates = _split(operand[1:-1])
    return [f.typed(tensor_map, "ptr"), *map(f.typed, _members(coordinates))]


def _load_tile(f: _Function, opcode: Match, operands: list[str]) -> None:
    to, source, barrier, *mask = operands
    middle = f.address(barrier, _SHARED), *_tile(f, source)
    if mask:
        flags = f.typed(mask[0], "i16"), "i64 0", "i1 true", "i1 false", "i32 0"
        name = f"cp.async.bulk.tensor.g2s.tile.{opcode[1]}"
        f.call(name, f.address(to, _CLUSTER), *middle, *flags)
    else:
        name = f"cp.async.bulk.tensor.g2s.cta.tile.{opcode[1]}"
        f.call(name, f.address(to, _SHARED), *middle, "i64 0", "i1 false")


def _store_tile(f: _Function, opcode: Match, operands: list[str]) -> None:
    arguments = f.address(operands[1], _SHARED), *_tile(f, operands[0])
    f.call(
        f"cp.async.bulk.tensor.s2g.tile.{opcode[1]}", *arguments, "i64 0", "i1 false"
    )


_HANDLERS: dict[str, Callable[[_Function, Match, list[str]], object]] = {
    r"mov\.[bu](?P<bits>\d+)": _move,
    r"(?P<verb>ld|st)\.(?P<space>global|shared::cta)(\.v\d)?\.b(?P<bits>\d+)": _access,
    r"cp\.async\.c[ag]\.shared\.global": _copy_async,
    r"mma\.sync\.aligned\.(?P<shape>\w+\.row\.col(\.satfinite)?)"
    r"\.[fs]32\.(?P<inputs>\w+)\.(?P=inputs)\.[fs]32": _multiply,
    r"(mbarrier\.(init|inval))\.shared::cta\.b64": _manage_barrier,
    r"mbarrier\.arrive(\.expect_tx)?\.shared::cta\.b64": _arrive,
    r"mbarrier\.arrive\.release\.cluster\.shared::cluster\.b64": _arrive_at_peer,
    r"cp\.async\.bulk\.tensor\.(\dd)\.shared::\w+\.global"
    r"\.mbarrier::complete_tx::bytes(\.multicast::cluster)?": _load_tile,
    r"cp\.async\.bulk\.tensor\.(\dd)\.global\.shared::cta\.bulk_group": _store_tile,
    r"fence\.mbarrier_init\.release\.cluster": lambda f, opcode, _: f.call(opcode[0]),
}


def replace_inline_ptx(llvm_ir: str) -> str:
    functions: dict[tuple[str, ...], tuple[str, str]] = {}

    def replace(call: Match) -> str:
        if _LEFT_TO_THE_SIMULATOR.search(call["text"]):
            return call[0]
        parameters = _types(call["arguments"])
        key = (*call.group("type", "text", "constraints"), *parameters)
        if key not in functions:
            function = _Function(call["type"], parameters, call["constraints"])
            for statement in re.sub(r"\\0[9A]", " ", call["text"]).split(";")[:-1]:
                function.run(statement.strip())
            name = f"@ptx.{len(functions)}"
            functions[key] = (name, function.finish(name))
        return f"call {call['type']} {functions[key][0]}({call['arguments']})"

    replaced = _ASM_CALL.sub(replace, llvm_ir)
    return replaced + "".join(text for _, text in functions.values())
