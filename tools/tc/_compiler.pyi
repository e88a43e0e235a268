from tc._compiling import Listener

def compile(
    listener: Listener,
    source: bytes,
    name: bytes,
    targets: str | None,
    stage: str,
    params: tuple[bytes, ...],
    spec: bytes | None,
    spec_name: bytes,
    optimize: bool,
    line_tables: bool,
    remarks: bool,
    dump: bool,
    allow_tf32: bool,
    cache: bool,
) -> int: ...
