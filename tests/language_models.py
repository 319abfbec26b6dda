"""Small random language models and BARTs with tokenisers, written by `transformers` itself."""

import functools
import json

import tokenizers
import transformers
from checkpoints import SIZES, TEXT, _save, _subwords

CHAT = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content | trim }}"
    "<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n<think></think>\n{% endif %}"
)
CODED_CHAT = (
    '{% set names = {"de": "German", "de-AT": "German", "en": "English", "pt-BR": "Portuguese",'
    ' "zh-Hans": "Chinese", "zh-Hant": "Chinese"} %}'
    "{% for message in messages %}<|start|>{{ message.role }}\n"
    "{% if message.role == 'assistant' %}{{ message.content | trim }}"
    "{% elif message.content is string or message.content | length != 1 %}"
    "{{ raise_exception('one item') }}{% else %}{% set item = message.content[0] %}"
    "{{ names[item['source_lang_code']] + ' > ' + names[item['target_lang_code']] }}"
    " ({{ item['target_lang_code'] }}):\n\n\n{{ item['text'] | trim if item['type'] == 'text' }}"
    "{% endif %}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
"""It takes messages of the form that TranslateGemma's template takes."""

IDS = {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}
SMALL = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
STRETCHED = {"original_max_position_embeddings": 32}
WINDOWS = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA = SMALL | WINDOWS | {"head_dim": 6, "query_pre_attn_scalar": 3}
SETTINGS = {
    "llama": SMALL
    | {"head_dim": 16, "attention_bias": True, "mlp_bias": True}
    | {"rope_scaling": LLAMA3 | STRETCHED, "rope_theta": 100.0},
    "mistral": SMALL | {"sliding_window": 6},
    "qwen2": SMALL
    | {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
    | {"tie_word_embeddings": True},
    "qwen3": SMALL
    | {"head_dim": 16, "max_position_embeddings": 128, "rope_theta": 100.0}
    | {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "beta_fast": 3} | STRETCHED},
    "gemma2": GEMMA | {"attn_logit_softcapping": 0.7, "final_logit_softcapping": 2.0},
    "gemma3_text": GEMMA | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 48},
}


@functools.cache
def _byte_pairs(*special):
    """As in Qwen, punctuation merges with a line break after it, and with a quote."""
    made = tokenizers.Tokenizer(tokenizers.models.BPE())
    words = tokenizers.Regex(r" ?\p{L}+| ?[^\s\p{L}]+\n*|\s+")
    bytewise = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    steps = [tokenizers.pre_tokenizers.Split(words, "isolated"), bytewise]
    made.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(steps)
    made.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=400, special_tokens=[*special], initial_alphabet=bytewise.alphabet()
    )
    trainer.show_progress = False
    made.train_from_iterator([*TEXT.source, *TEXT.target, *['a.\n"(b."'] * 200], trainer)
    return made.to_str()


def _tokenizer(chat):
    """Without `chat` its tokeniser starts each text with a token."""
    made = tokenizers.Tokenizer.from_str(_byte_pairs("<|text|>", "<|start|>", "<|end|>"))
    made.add_tokens(["<think>", "</think>"])
    if not chat:
        first = [("<|start|>", 1)]
        made.post_processor = tokenizers.processors.TemplateProcessing("<|start|> $A", None, first)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=made, bos_token="<|start|>", eos_token="<|text|>", chat_template=chat
    )


def language_model(folder, kind, chat=CHAT, **more):
    tokenizer = _tokenizer(chat)
    settings = json.loads(json.dumps(SETTINGS[kind])) | more
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer) + 2, **IDS, **settings
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    return _save(folder, model, tokenizer, max_shard_size="20KB")


def gemma3(folder, chat=CHAT):
    """With the tower for images, as all but the smallest are published."""
    language_model(folder, "gemma3_text", chat)
    for path in folder.glob("model*"):
        path.unlink()
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
    vision = sizes | {"num_attention_heads": 1, "image_size": 4, "patch_size": 2}
    text = transformers.AutoConfig.from_pretrained(folder).to_dict()
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=1
    )
    return _save(folder, transformers.Gemma3ForConditionalGeneration(config))


def t5gemma(folder, chat=CHAT):
    """As in the 9B-2B model, the encoder is the larger."""
    tokenizer = _tokenizer(chat)
    size = {"vocab_size": len(tokenizer) + 2}
    decoder = (
        SETTINGS["gemma2"] | IDS | size | {"sliding_window": 3, "pad_token_id": len(tokenizer)}
    )
    encoder = decoder | {"hidden_size": 24, "num_attention_heads": 6, "head_dim": 4}
    encoder |= {"num_hidden_layers": 3, "layer_types": None, "query_pre_attn_scalar": 5}
    config = transformers.T5GemmaConfig(encoder=encoder, decoder=decoder, **size)
    return _save(folder, transformers.T5GemmaForConditionalGeneration(config), tokenizer)


def alma(folder):
    """A Llama with only a SentencePiece model, which puts a space before each text."""
    options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    options["remove_extra_whitespaces"] = False
    pieces = _subwords(folder / "tokenizer.model", TEXT.source + TEXT.target, **options)
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    config = transformers.LlamaConfig(**SMALL, vocab_size=len(pieces))
    return _save(folder, transformers.LlamaForCausalLM(config))


def bart(folder):
    """With vocab.json and merges.txt alone."""
    made = tokenizers.ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    made.train_from_iterator(TEXT.source, 300, special_tokens=special, show_progress=False)
    made.save_model(str(folder))
    config = transformers.BartConfig(**SIZES, vocab_size=made.get_vocab_size())
    return _save(folder, transformers.BartForConditionalGeneration(config))


def mbart(folder, tokenizer="MBartTokenizer"):
    """As on the hub, with a bare SentencePiece model that lists no language."""
    pieces = _subwords(folder / "sentencepiece.bpe.model", TEXT.source + TEXT.target)
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer}))
    settings = {"scale_embedding": True, "decoder_start_token_id": 2, "tokenizer_class": tokenizer}
    config = transformers.MBartConfig(**SIZES, **settings, vocab_size=len(pieces) + 54)
    return _save(folder, transformers.MBartForConditionalGeneration(config))
