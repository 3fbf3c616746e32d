"""Repair a small language model's zero-shot labels, with no labelled rows.

Asked to finish "The restaurant was", distilgpt2 prefers "good" whatever the review says. Knowing
only that about half of the reviews are positive is enough to fix that. The first run downloads the
model (350 MB).

Needs: pip install "fastbias[torch]" transformers
"""

from itertools import product

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

import fastbias as fb

# Made-up reviews. Their labels only score the result.
OPINIONS = [
    ["was cold and bland", "made me sick", "was a waste of money", "took an hour to arrive"],
    ["was delicious", "made my day", "was worth every penny", "came out hot and fresh"],
]
DISHES = ["The soup", "My pizza", "Our dinner", "The fish", "Her burger", "The dessert"]
rows = [(f"{d} {o}.", label) for label in (0, 1) for d, o in product(DISHES, OPINIONS[label])]
reviews, truth = zip(*rows, strict=True)

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
prompts = [f"Review: {review}\nThe restaurant was" for review in reviews]
data = [tokenizer(prompts, padding=True, return_tensors="pt")]
words = [tokenizer.encode(word)[0] for word in (" bad", " good")]

offsets = fb.deep.offsets(model, data, label_tokens=words, shares=[0.5, 0.5])

logits, _ = fb.deep.logits(model, data, label_tokens=words)
for name, scores in (("before", logits), ("after", logits + offsets)):
    predicted = scores.argmax(axis=1)
    bias, accuracy = fb.bias_amplification(truth, predicted), np.mean(predicted == truth)
    print(f"{name}: bias {bias:+.1%}, accuracy {accuracy:.1%}")
