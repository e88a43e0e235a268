"""Steps that hold other steps: loops, branches and calls; and globals and asserts."""

import dataclasses
from collections.abc import Callable, Sequence

from generator import movement, structured
from generator.choices import require
from generator.known import Known
from generator.program import Program, Value, braced, dense, names, typed, types
from generator.scalars import RELATIONS, Scalar, choose_predicate

Step = Callable[[Program], object]
_MAX_DEPTH = 2


def _body(p: Program, any_step: Step, likes: Sequence[Value]) -> list[Value]:
    """Some steps, then a value of the type of each of `likes`."""
    require(p.state.depth <= _MAX_DEPTH)
    p.state.sealed |= p.kind == "memref"
    for _ in range(p.choose.below(2) + (not likes)):
        p.attempt(any_step)
    results = []
    for like in likes:
        same = [x for x in p.state.pool if (x.type, x.shape) == (like.type, like.shape)]
        forwards = p.choose.chance(0.3)
        results.append(
            p.choose.recent(same) if forwards else structured.elementwise(p, like)
        )
    return results


def _carried(p: Program) -> list[Value]:
    count = 1 + p.choose.chance(0.3)
    values = [p.pick() for _ in range(count)]
    return values if p.kind == "tensor" else []


def _renamed(values: Sequence[Value], sources: Sequence[Value]) -> list[Value]:
    pairs = zip(values, sources, strict=True)
    return [dataclasses.replace(x, known=source.known) for x, source in pairs]


def _iterate(
    p: Program, any_step: Step, counter: str, counts: range, carried: list[Value]
) -> tuple[list[str], list[Value], list[Value]]:
    """The body's lines, what it yields, and the values after the last trip.

    It is made again from the same choices for each trip, and must come out the same.
    """
    before, position = p.state.copy(), p.choose.position
    bodies, pool = [], before.pool
    for count in counts or [counts.start]:
        p.state, p.choose.position = before.copy(), position
        p.state.pool = list(pool)
        with p.region() as lines:
            p.state.scalars.append(Scalar(counter, Known.exactly("index", count)))
            p.state.pool += carried
            yields = _body(p, any_step, carried)
        bodies.append((lines, names(yields), p.choose.position))
        require(bodies[-1] == bodies[0])
        if counts:
            carried, pool = _renamed(carried, yields), p.state.pool
    p.state.pool = list(pool)
    return lines, yields, carried


def _define(p: Program, op: str, finals: Sequence[Value], first: str = "") -> None:
    results = [p.value(x.shape, x.known) for x in finals]
    listed = ", ".join(filter(None, [first, names(results)]))
    p.write(f"{listed} = {op}" if listed else op)
    p.state.pool += results


def loop(p: Program, any_step: Step) -> None:
    choose, starts = p.choose, _carried(p)
    first, step = choose.below(3), choose.between(1, 2)
    counts = range(first, first + choose.one_of([1, 2, 3, 4, 0]), step)
    host = p.host()
    low, high, by = (host.constant(n, "index") for n in (first, counts.stop, step))
    if choose.chance(0.5):
        high = host.cast(p.scalar_argument(Known.exactly("i32", counts.stop)), "index")
    counter, carried = p.fresh_name(), [p.value(x.shape, x.known) for x in starts]
    lines, yields, finals = _iterate(p, any_step, counter, counts, carried)
    pairs = [f"{x.name} = {y.name}" for x, y in zip(carried, starts, strict=True)]
    if not choose.chance(0.35):
        head = f"scf.for {counter} = {low.name} to {high.name} step {by.name}"
        head += f" iter_args({', '.join(pairs)}) -> ({types(starts)})" if pairs else ""
        _define(p, f"{head} {braced([*lines, f'scf.yield {typed(*yields)}'])}", finals)
        return
    index = Scalar(counter, low.known)
    state: list[Value | Scalar] = [index, *carried]
    test = [
        f"{counter}_more = arith.cmpi slt, {counter}, {high.name} : index",
        f"scf.condition({counter}_more) {typed(*state)}",
    ]
    lines = [
        f"^bb0({', '.join(f'{x.name}: {types([x])}' for x in state)}):",
        *lines,
        f"{counter}_next = arith.addi {counter}, {by.name} : index",
        f"scf.yield {typed(Scalar(f'{counter}_next', low.known), *yields)}",
    ]
    head = f"scf.while ({', '.join([f'{counter} = {low.name}', *pairs])})"
    signature = f"({types(state)}) -> ({types(state)})"
    op = f"{head} : {signature} {braced(test)} do {braced(lines)}"
    _define(p, op, finals, first=p.fresh_name())


def _condition(p: Program) -> Scalar:
    x, host = movement.host_scalar(p), p.host()
    require(structured.is_arithmetic(x.element))
    predicate = choose_predicate(p.choose, x.element, RELATIONS)
    return host.compare(predicate, x, host.constant(0, x.element))


def branch(p: Program, any_step: Step) -> None:
    likes, condition = _carried(p), _condition(p)
    pool, sides = list(p.state.pool), []
    for _ in range(2):
        p.state.pool = list(pool)
        with p.region() as lines:
            yields = _body(p, any_step, likes)
        sides.append(
            (braced([*lines, f"scf.yield {typed(*yields)}"]), yields, p.state.pool)
        )
    _, yields, p.state.pool = sides[0 if condition.known.exact else 1]
    head = f"scf.if {condition.name}" + (f" -> ({types(likes)})" if likes else "")
    _define(p, f"{head} {sides[0][0]} else {sides[1][0]}", _renamed(likes, yields))


def call(p: Program, any_step: Step) -> None:
    x = p.pick()
    parameter, pool = p.value(x.shape, x.known), p.state.pool.copy()
    require(x.is_static)
    with p.region() as lines:
        p.state.pool, p.state.scalars, p.state.sealed = [parameter], [], True
        (result,) = _body(p, any_step, [parameter])
    p.state.pool = pool
    name = f"@{p.name}_{parameter.name[1:]}"
    head = f"func.func private {name}({parameter.name}: {x.type}) -> {x.type}"
    p.state.symbols.append(f"{head} {braced([*lines, f'return {typed(result)}'])}")
    p.emit(f"func.call {name}({x.name}) : ({x.type}) -> {{}}", x.shape, result.known)


def swap_with_global(p: Program) -> None:
    """What was loaded before a store must not change."""
    x = p.pick()
    require(x.is_static and x.size < 200 and p.state.depth == 0)
    name, first = f"@{p.name}_{p.fresh_name()[1:]}", p.random(x.shape, x.element)
    declaration = f"ml_program.global private mutable {name}({dense(first)} : {x.type})"
    p.state.symbols.append(f"{declaration} : {x.type}")
    p.emit(f"ml_program.global_load {name} : {{}}", x.shape, first)
    p.write(f"ml_program.global_store {name} = {typed(x)}")
    p.emit(f"ml_program.global_load {name} : {{}}", x.shape, x.known)


def true_assert(p: Program) -> None:
    condition = _condition(p)
    require(condition.known.exact)
    p.write(f'cf.assert {condition.name}, "it holds"')
