"""Short texts, and a tiny sentence-transformers model with random weights."""

import torch

WORDS = ["good", "bad", "the", "film", "meal", "was", "very", "rate"]
TEXTS = [" ".join(WORDS[start:end]) for start in range(4) for end in range(4, 9)] + [
    "",
    "was " * 99,
]


def save_tiny_text_model(path, seed=0, prompt="rate "):
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    torch.manual_seed(seed)
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 64}
    config = BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)
    BertModel(config).save_pretrained(path / "bert")
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocabulary, model_max_length=32).save_pretrained(path / "bert")
    model = SentenceTransformer(str(path / "bert"), prompts={"classification": prompt})
    model.save(str(path / "tiny"), create_model_card=False)
    return str(path / "tiny")
