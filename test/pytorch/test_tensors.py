"""PyTorch's tensors as the arguments of a tc.Module."""

import pytest

import tc
from tctest.runtime import identity


def test_tensors_go_in_and_come_out(torch):
    types = {"bf16": torch.bfloat16, "i1": torch.bool, "complex<f32>": torch.complex64}
    module = tc.compile("".join(identity(x, [f"?x?x{x}"]) for x in [*types, "f32"]))
    matrix = torch.arange(12.0).reshape(3, 4)
    for element, dtype in types.items():
        whole = matrix.to(dtype)
        for x in whole, whole.T, whole[1:, ::2], whole[:1].expand(2, 4), whole[:0]:
            (y,) = module[element].call_for_buffers(x)
            torch.testing.assert_close(torch.from_dlpack(y), x, rtol=0, atol=0)

    copy, out = module["f32"], torch.zeros(3, 4)
    assert copy(torch.nn.Parameter(matrix, requires_grad=False), out=out) is out
    assert torch.equal(out, matrix)
    with pytest.raises(tc.ArgumentError, match=r"result 0: .*not contiguous"):
        copy(matrix.T, out=out.T)
    for x, fault in [
        (matrix.bfloat16(), "got 3x4xbf16"),
        (matrix.clone().requires_grad_(), "detach"),
        (matrix.to_sparse(), "layout"),
        ((matrix * 1j).conj(), "conjugate"),
        ((matrix * 1j).conj().imag, "negated"),
    ]:
        with pytest.raises(tc.ArgumentError, match=f"argument 0: .*{fault}"):
            copy(x)
