import pytest

pytest.register_assert_rewrite("exports")


@pytest.fixture
def float32(monkeypatch):
    """graft computes in float32 where the processor seems to have no bf16."""
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
