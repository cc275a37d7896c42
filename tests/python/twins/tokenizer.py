"""Tokenizers of some 400 to 500 ids, of the kinds that the families publish."""

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from .chat_templates import template_of
from .files import write_json

WORDS = (
    "the of and to in is that it for was on are as with they at be this from have or by one not but "
    "what all were when we there can an which their if do will each about how up out many some"
)
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPACE = "\u2581"
FALLBACK_ALPHABET = [*(f"<0x{byte:02X}>" for byte in range(256)), SPACE, *map(chr, range(33, 127))]

# The tokens that stand for other media follow pad, bos and eos.
GEMMA_MEDIA = {
    "boi_token": "<|image>",
    "eoi_token": "<image|>",
    "image_token": "<|image|>",
    "video_token": "<|video|>",
    "boa_token": "<|audio>",
    "eoa_token": "<audio|>",
    "audio_token": "<|audio|>",
}
QWEN_MEDIA = {
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
}


def media_ids(media):
    return {f"{role}_id": number for number, role in enumerate(media, 3)}


def bpe(specials, alphabet, space, **options):
    """A tokenizer whose merges spell out common words. Special tokens take the first ids."""
    merges = list(dict.fromkeys((space + word[:i], word[i]) for word in WORDS.split() for i in range(len(word))))
    pieces = [*specials.values(), *alphabet, *(left + right for left, right in merges)]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges, **options))
    tokenizer.add_special_tokens(list(specials.values()))
    return tokenizer


def byte_level_tokenizer(media):
    specials = {"pad_token": "<|endoftext|>", "bos_token": "<|im_start|>", "eos_token": "<|im_end|>"} | media
    tokenizer = bpe(specials, sorted(pre_tokenizers.ByteLevel.alphabet()), "\u0120")
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(SPLIT), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer, specials


def byte_fallback_tokenizer():
    """What a SentencePiece model becomes in tokenizer.json."""
    specials = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    tokenizer = bpe(specials, FALLBACK_ALPHABET, SPACE, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(SPACE, prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    return tokenizer, specials


def gemma_tokenizer():
    """Byte fallback, with no space put in front."""
    specials = {"pad_token": "<pad>", "bos_token": "<bos>", "eos_token": "<eos>", **GEMMA_MEDIA, "unk_token": "<unk>"}
    tokenizer = bpe(specials, FALLBACK_ALPHABET, SPACE, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer.normalizer = normalizers.Replace(" ", SPACE)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence([decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()])
    return tokenizer, specials


def tokenizer_of(family):
    if family.startswith("gemma"):
        return gemma_tokenizer()
    if family == "mistral":
        return byte_fallback_tokenizer()
    return byte_level_tokenizer(QWEN_MEDIA if family.startswith("qwen3_5") or family.endswith("_vl") else {})


def write_tokenizer(folder, family):
    tokenizer, specials = tokenizer_of(family)
    if family.startswith("qwen"):
        del specials["bos_token"]
    else:
        bos = specials["bos_token"]
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
        )
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 4096}
    write_json(folder / "tokenizer_config.json", specials | settings)
    (folder / "chat_template.jinja").write_text(template_of(family), encoding="utf-8")
