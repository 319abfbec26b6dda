"""inseq's word saliency. As a program on two files, it imports nothing of faithjax or JAX."""

import sys
from collections.abc import Callable
from pathlib import Path

MODEL, PREFIX = "google-t5/t5-small", "translate English to French: "


def saliency() -> Callable[..., object]:
    """Loads the model. The result takes sources, targets and a batch size."""
    import inseq

    peer = inseq.load_model(MODEL, "input_x_gradient")
    peer.model.requires_grad_(False).get_input_embeddings().requires_grad_(True)
    options = {"attributed_fn_args": {"logprob": True}, "show_progress": False}
    return lambda sources, targets, size=32: peer.attribute(
        [PREFIX + line for line in sources], targets, batch_size=size, **options
    )


if __name__ == "__main__":
    saliency()(*(Path(name).read_text(encoding="utf-8").splitlines() for name in sys.argv[1:]))
