"""Trains the model in tests/toolkits/opennmt-py with OpenNMT-py, on the demo's corpus.

    python tests/toolkits/make.py SCRATCH

It needs OpenNMT-py 3.5.1 and ctranslate2, and takes about a minute. Beside the converted model it
leaves held-out sources, and what OpenNMT-py's own greedy search makes of them.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import sentencepiece

from faithjax.datasets.demo import demo_corpus

HERE = Path(__file__).resolve().parent
TOKENIZER = {
    "transforms": ["sentencepiece"],
    "src_subword_model": "sentencepiece.model",
    "tgt_subword_model": "sentencepiece.model",
}
TRAINING = {
    "data": {"demo": {"path_src": "train.de", "path_tgt": "train.en"}},
    "save_data": "data",
    "src_vocab": "vocab.de",
    "tgt_vocab": "vocab.en",
    "overwrite": True,
    "save_model": "model",
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "self_attn_type": "scaled-dot",
    "layers": 2,
    "heads": 4,
    "hidden_size": 32,
    "word_vec_size": 32,
    "transformer_ff": 64,
    "max_relative_positions": 4,
    "dropout": [0.0],
    "attention_dropout": [0.0],
    "param_init": 0,
    "param_init_glorot": True,
    "optim": "adam",
    "decay_method": "noam",
    "learning_rate": 0.7,
    "warmup_steps": 150,
    "batch_size": 48,
    "bucket_size": 8000,
    "num_workers": 0,
    "train_steps": 1200,
    "report_every": 200,
    "seed": 1,
}


def run(module, *arguments):
    # OpenNMT-py's checkpoints hold its options as a pickled object.
    environment = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, env=environment)


def main(scratch):
    scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(scratch)
    splits = demo_corpus(8000).splits
    texts = {"train.de": splits["train"].source, "train.en": splits["train"].target}
    for name, lines in (texts | {"test.de": splits["test"].source[:16]}).items():
        Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    sentencepiece.SentencePieceTrainer.train(
        input=list(texts),
        model_prefix="sentencepiece",
        model_type="bpe",
        vocab_size=400,
        character_coverage=1.0,
        normalization_rule_name="identity",  # The usual rule's table is larger than the model.
        minloglevel=2,
    )
    Path("train.yaml").write_text(json.dumps(TOKENIZER | TRAINING))
    Path("translate.yaml").write_text(json.dumps(TOKENIZER))
    checkpoint = f"model_step_{TRAINING['train_steps']}.pt"
    run("onmt.bin.build_vocab", "-config", "train.yaml", "-n_sample", "-1")
    run("onmt.bin.train", "-config", "train.yaml")
    search = ["-src", "test.de", "-output", "greedy.en", "-beam_size", "1"]
    run("onmt.bin.translate", "-config", "translate.yaml", "-model", checkpoint, *search)
    converting = f"--model_path={checkpoint}", "--unsafe_deserialization", "--force"
    run("ctranslate2.converters.opennmt_py", *converting, f"--output_dir={HERE / 'opennmt-py'}")
    shutil.copy("sentencepiece.model", HERE / "opennmt-py")
    for name in ("test.de", "greedy.en"):
        shutil.copy(name, HERE)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
