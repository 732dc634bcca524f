"""A sentence-transformers model with random weights that loads and exports in a moment."""

import string
import tempfile


def save_tiny_model(folder, seed=0):
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    config = BertConfig(
        vocab_size=len(tokens), hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    )
    torch.manual_seed(seed)
    with tempfile.TemporaryDirectory() as plain:
        BertModel(config).save_pretrained(plain)
        BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}).save_pretrained(plain)
        SentenceTransformer(plain, device="cpu").save(str(folder), create_model_card=False)
