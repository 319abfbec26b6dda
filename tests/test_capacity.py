"""Batches fit the device. A CPU stands in for it, with a given limit on its memory."""

import importlib.metadata
import platform
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from jax.errors import JaxRuntimeError as XlaError
from released.cases import FILES

import faithjax
from faithjax.analysis import batches
from faithjax.cli import allocator
from faithjax.numerics import chunking
from faithjax.runtime import capacity
from faithjax.runtime.batching import Group
from faithjax.storage.translator import Translator

FLAGS = f"--model={FILES}/models/lstm", f"--source={FILES}/text.de"


@pytest.mark.parametrize("gib", [6, 16, 80])
def test_nllbs_keys_and_values_fit_the_device(gib, monkeypatch):
    monkeypatch.setattr(chunking, "scale", lambda: chunking.ACCELERATOR_FACTOR)
    monkeypatch.setattr(capacity, "device_bytes", lambda: gib * 2**30)
    sizes = {"source_vocabulary": 256_206, "target_vocabulary": 256_206, "width": 1024}
    sizes |= {"encoder_layers": 12, "decoder_layers": 12, "heads": 16, "feed_forward": 4096}
    model = faithjax.Transformer(**sizes, shared_embeddings=True, tied_output=True)
    shapes = jax.eval_shape(model.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: np.broadcast_to(np.float32(0), leaf.shape), shapes)
    # Each source position has a key and a value in each layer, and so have two of the output.
    cached = capacity.batch_factor(params) * 4096 * 3 * 2 * 12 * 1024 * 4
    assert gib / 20 < cached / 2**30 < (gib - 2.3) / 2


@pytest.mark.parametrize(("layers", "scale", "tokens"), [(4, 1, 192), (30, 1, 1), (30, 32, 192)])
def test_a_large_model_on_a_cpu_takes_gradients_sentence_by_sentence(
    layers, scale, tokens, monkeypatch
):
    monkeypatch.setattr(chunking, "scale", lambda: scale)
    sizes = {"width": 576, "heads": 9, "feed_forward": 1536, "decoder_layers": layers}
    model = faithjax.Causal(source_vocabulary=9, target_vocabulary=9, **sizes)
    assert capacity.gradient_tokens(jax.eval_shape(model.init, jax.random.key(0)), 192) == tokens


def test_batches_side_by_side_are_those_in_turn():
    """They run two at once, only a few ahead of the reader, and none starts after an error."""
    groups = [Group([n], (1, 8 + n % 3, 8)) for n in range(40)]
    started, pair = [], threading.Barrier(2, timeout=30)

    def start(indices, shape):
        started.append(shape)
        if len(started) <= 2 and threading.current_thread() is not threading.main_thread():
            pair.wait()
        return np.array([*indices, *shape]).tolist()

    found = batches._side_by_side(start, groups)
    first = next(found)
    assert len(set(started[:2])) == 2
    assert len(started) <= batches._AHEAD + 1
    assert sorted([first, *found]) == list(batches._in_turn(start, groups))

    started.clear()
    with pytest.raises(ZeroDivisionError):
        list(batches._side_by_side(lambda *group: started.append(group) or 1 / 0, groups))
    assert len(started) <= batches._AHEAD + 1


def test_threads_keep_the_precision_and_the_translations(cli, monkeypatch):
    flags, run, seen = ("translate", *FLAGS, "--batch_tokens=32"), batches._run, set()

    def watched(*given):
        seen.add((threading.current_thread().name, jax.default_matmul_precision.value))
        return run(*given)

    monkeypatch.setattr(batches, "has_spare_cores", lambda: False)
    expected = cli(*flags)[1]
    monkeypatch.setattr(batches, "has_spare_cores", lambda: True)
    assert cli(*flags)[1] == expected
    monkeypatch.setattr(batches, "_run", watched)
    cli(*flags, "--precision=bfloat16")
    assert {precision for _, precision in seen} == {"BF16_BF16_F32"}
    assert {name for name, _ in seen} - {threading.main_thread().name}


def test_batch_tokens_bounds_each_batch_and_changes_no_translation(cli, monkeypatch):
    expected, run, shapes = cli("translate", *FLAGS)[1], batches._run, []
    monkeypatch.setattr(
        batches, "_run", lambda *given: shapes.append(given[-1][0].source) or run(*given)
    )
    assert cli("translate", *FLAGS, "--batch_tokens=32")[1] == expected
    assert len(shapes) > 1
    assert max(source.size for source in shapes) <= 32


def test_a_small_model_compiles_fewer_shapes_until_its_text_is_long(monkeypatch):
    translator, shapes = Translator.load(FILES / "models/lstm"), set()

    def run(*arguments):
        shapes.add(arguments[-1][0].source.shape)
        return arguments[-1][0].source

    monkeypatch.setattr(batches, "_run", run)
    ids = [[3] * n for n in np.random.default_rng(0).integers(3, 50, 1000)]
    job, counts = batches.Job("test", run, {}, {}, tokens=512, passes=20), []
    for _ in range(11):
        assert len(dict(batches.map_ids(translator, job, ids, ids))) == len(ids)
        counts.append(len(shapes))
    assert counts[0] == counts[9] <= counts[10] / 2


def test_running_out_of_memory_is_one_line(refused, monkeypatch):
    def exhausted(*_):
        raise XlaError("RESOURCE_EXHAUSTED: Out of memory\nBuffer 1:\n...")

    monkeypatch.setattr(batches, "_run", exhausted)
    assert "out of memory; give a --batch_tokens below" in refused("translate", *FLAGS)
    assert "batch_tokens must be" in refused("translate", *FLAGS, "--batch_tokens=0")


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (XlaError("INTERNAL: Error dispatching computation: Out of memory allocating"), "less$"),
        (XlaError("UNKNOWN: Failed to determine best algorithm: RESOURCE_EXHAUSTED"), "less$"),
        (ValueError("RESOURCE_EXHAUSTED: Error allocating device buffer"), "less$"),
        (XlaError("INTERNAL: Failed to load CUBIN: CUDA_ERROR_OUT_OF_MEMORY"), "other jobs"),
        (XlaError("INTERNAL: CUBLAS_STATUS_ALLOC_FAILED"), "other jobs"),
        (MemoryError(), "the host ran out"),
    ],
)
def test_every_report_of_full_memory_is_recognised(error, advice):
    with pytest.raises(faithjax.InputError, match=advice), capacity.when_out_of_memory("take less"):
        raise error


@pytest.mark.parametrize(
    "error", [XlaError("INTERNAL: a bug"), faithjax.InputError("line 1, 'out of memory', is long")]
)
def test_other_errors_pass(error):
    with pytest.raises(type(error)) as raised, capacity.when_out_of_memory("take less"):
        raise error
    assert raised.value is error


@pytest.mark.parametrize(
    ("taken", "variable", "advice"),
    [
        (0.85, None, "XLA_CLIENT_MEM_FRACTION=0.95 in the environment, as JAX takes 75%"),
        (0.85, "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION=0.95"),
        (0.99, None, "--dtype=bfloat16, or a larger"),
    ],
)
def test_a_larger_share_of_a_gpu_is_advised_if_it_is_enough(taken, variable, advice, monkeypatch):
    """The weights would take that share of the whole GPU."""
    translator = Translator.load(FILES / "models/lstm")
    gpu_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(translator.params)) / taken
    monkeypatch.setattr(capacity, "device_bytes", lambda: int(0.75 * gpu_bytes))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr("os.environ", {variable: "0.75"} if variable else {})
    with pytest.raises(faithjax.InputError, match=f"; try {advice}"):
        capacity.Holding().check_fits("lstm", translator.model)
    with pytest.raises(faithjax.InputError, match="FRACTION"), capacity.when_out_of_memory("less"):
        raise XlaError("RESOURCE_EXHAUSTED: Out of memory")


def test_bfloat16_is_refused_on_a_gpu_before_ampere(refused, monkeypatch):
    gpu = SimpleNamespace(device_kind="Tesla T4", compute_capability="7.5")
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu])
    assert "Tesla T4 cannot multiply in" in refused("translate", *FLAGS, "--precision=bfloat16")
    for gpu.compute_capability in ("8.0", "12.0", "gfx90a"):
        with faithjax.matmul_precision("bfloat16"):
            assert jax.default_matmul_precision.value == "BF16_BF16_F32"


@pytest.mark.parametrize(
    ("platforms", "plug_in", "is_set"),
    [("", False, True), ("", True, False), ("cpu", True, True), ("cuda,cpu", True, False)],
)
def test_glibc_keeps_freed_memory_only_for_a_cpu(platforms, plug_in, is_set, monkeypatch):
    plug_ins, libc = [SimpleNamespace(name="xla_cuda13")] * plug_in, mock.Mock()
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: plug_ins)
    monkeypatch.setattr("os.environ", {"JAX_PLATFORMS": platforms})
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr("ctypes.CDLL", lambda name: libc)
    allocator.reuse_freed_memory()
    assert libc.mallopt.called == is_set


@pytest.mark.skipif(
    platform.libc_ver() < ("glibc", "2.35") or platform.libc_ver()[0] != "glibc",
    reason="an older glibc keeps blocks of any size",
)
@pytest.mark.parametrize(
    ("training", "megabytes", "is_kept"),
    [(False, 100, True), (False, 200, False), (True, 200, True)],
)
def test_only_training_keeps_large_freed_blocks(training, megabytes, is_kept):
    program = f"""
from faithjax.cli.allocator import reuse_freed_memory
reuse_freed_memory(training={training})
pages = lambda: int(open("/proc/self/statm").read().split()[1])
before, size = pages(), len(b"x" * ({megabytes} << 20))
print((pages() - before) * __import__("mmap").PAGESIZE > size / 2)
"""
    found = subprocess.check_output([sys.executable, "-c", program], env={"JAX_PLATFORMS": "cpu"})
    assert found.split() == [str(is_kept).encode()]


def test_an_unused_plug_in_gets_a_warning(cli, monkeypatch):
    found = importlib.metadata.entry_points
    plug_in = [SimpleNamespace(name="xla_cuda13")]
    monkeypatch.setattr(
        importlib.metadata,
        "entry_points",
        lambda **given: plug_in if given == {"group": "jax_plugins"} else found(**given),
    )
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    error = cli("translate", *FLAGS)[2]
    assert "Running on" in error
    assert "plug-in" not in error
    monkeypatch.delenv("JAX_PLATFORMS")
    assert "xla_cuda13 is installed" in cli("translate", *FLAGS)[2]
