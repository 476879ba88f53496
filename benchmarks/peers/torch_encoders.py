"""The work of `benchmarks/encoders.py` in PyTorch, and SetFit for the few-label experiments."""

import tempfile

import numpy as np
import torch
import transformers

from benchmarks.encoders import CLASSIFIER, ENCODER, shared, summary, time_predictions
from benchmarks.harness import timed

EPOCHS, BATCH_SIZE, MOST_STEPS = 3, 32, 512


def predict(file, dtype):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(ENCODER, model_kwargs={"dtype": getattr(torch, dtype)})
    return time_predictions(file, model.encode)


def train(file):
    """All layers but the word embeddings, in bfloat16, in batches of similar length."""
    torch.manual_seed(0)
    (texts, labels), (test_texts, truth) = shared(file)["train"], shared(file)["test"]
    names, targets = np.unique(labels, return_inverse=True)
    transformers.AutoModel, transformers.AutoTokenizer  # noqa: B018 (Importing is not timed.)

    def work():
        tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
        encoder = transformers.AutoModel.from_pretrained(ENCODER).train()
        encoder.embeddings.word_embeddings.requires_grad_(False)
        head = torch.nn.Linear(encoder.config.hidden_size, len(names))

        def logits(some):
            batch = tokenizer(some, padding=True, truncation=True, return_tensors="pt")
            with torch.autocast("cpu", torch.bfloat16):
                states, mask = encoder(**batch).last_hidden_state, batch.attention_mask[..., None]
            return head((states * mask).sum(1) / mask.sum(1))

        weights = [x for x in (*encoder.parameters(), *head.parameters()) if x.requires_grad]
        optimizer, count = torch.optim.AdamW(weights, 1e-4, fused=True), len(texts) // BATCH_SIZE
        steps = EPOCHS * count
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
        lengths, rng = (
            np.array(list(map(len, tokenizer(texts).input_ids))),
            np.random.default_rng(0),
        )
        for _ in range(EPOCHS):
            order = np.argsort(lengths * rng.uniform(0.9, 1.1, len(texts)))
            batches = np.array_split(order, count)
            for rows in (batches[index] for index in rng.permutation(count)):
                found = logits([texts[row] for row in rows])
                torch.nn.functional.cross_entropy(found, torch.tensor(targets[rows])).backward()
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimizer.step(), schedule.step(), optimizer.zero_grad()
        encoder.eval()
        return logits

    seconds, _, logits = timed(work, 0)
    with torch.no_grad():
        found = torch.cat([logits(test_texts[at : at + 16]) for at in range(0, len(truth), 16)])
    return {"seconds": seconds, "test_accuracy": float((names[found.argmax(1)] == truth).mean())}


def explain(file):
    """Each text gets the smallest power of two of steps that comes within 1%, found untimed."""
    from captum.attr import LayerIntegratedGradients

    tokenizer = transformers.AutoTokenizer.from_pretrained(CLASSIFIER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(CLASSIFIER)
    model.eval().requires_grad_(False)

    def log_odds(ids):
        return model(ids).logits.diff()[:, 0]

    explainer = LayerIntegratedGradients(log_odds, model.distilbert.embeddings)

    def is_within(text, steps):
        ids = tokenizer(text, return_tensors="pt").input_ids
        padding = ids.clone()
        padding[:, 1:-1] = tokenizer.pad_token_id
        scores = explainer.attribute(ids, padding, n_steps=steps, internal_batch_size=32)
        delta = log_odds(torch.cat([padding, ids])).diff().item()
        return abs(scores.sum().item() - delta) <= 0.01 * abs(delta)

    first, rows = timed(lambda: is_within("Good.", 8), 0)[0], []
    for text in shared(file)["reviews"]:
        for steps in (2**power for power in range(3, MOST_STEPS.bit_length())):
            seconds, _, within = timed(lambda x=text, n=steps: is_within(x, n), 0)
            if within:
                break
        rows.append((seconds, steps, within))
    return summary(first, rows)


def setfit(name, file, steps):
    """Its default training, up to this many steps of 16 pairs."""
    import setfit as library
    from datasets import Dataset

    (texts, labels), (test_texts, truth) = shared(file)
    model = library.SetFitModel.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        options = library.TrainingArguments(
            folder, max_steps=steps, save_strategy="no", report_to="none", show_progress_bar=False
        )
        data = Dataset.from_dict({"text": texts, "label": labels})
        library.Trainer(model, options, data).train()
    return {"accuracy": float(np.mean(np.array(model.predict(test_texts)) == truth))}
