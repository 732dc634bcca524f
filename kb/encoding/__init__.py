"""From text to vectors: the model, its tokenizer, and its export."""
