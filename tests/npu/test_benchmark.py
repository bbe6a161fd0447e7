"""`%%npubench` and `--vs` on the stub NPU."""


def test_utilization_and_the_allocators_peak_are_measured(kernel):
    kernel.ok(
        "%%npubench b -q --repeat 3 --sweep mib=64,16\n"
        "model(x); torch.empty(mib * 2**18, device='npu'); None"
    )
    assert kernel.value("(b.info['backend'], len(b.problems))") == ("npu", 0)
    large, small = kernel.value("b.table.peak_bytes.tolist()")
    assert abs(large - small - 48 * 2**20) < 2**20
    assert kernel.value("bool(b.table.utilization.between(0, 1, 'right').all())")


def test_a_new_operator_has_its_kernels_in_the_comparison(kernel):
    kernel.ok("%%npuprof p -q --repeat 2\ny = model(x)")
    kernel.ok("%%npuprof -q --repeat 2 --vs p\ny = model(x); y = x.mm(x.T)")
    kernel.ok("row = _npucompare.table.set_index('name').loc['aten::mm']")
    assert kernel.value("(row.status, bool(row.device_change_us > 0))") == ("new", True)
