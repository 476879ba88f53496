"""The classic recipe in PyTorch. Its LSTM runs over the padding, as packing is slower on a CPU."""

import pickle
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from benchmarks.harness import timed


class Classic(nn.Module):
    def __init__(self, vocabulary_size):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 300)
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        self.query, self.key, self.score = (
            nn.Linear(300, 32),
            nn.Linear(300, 32, False),
            nn.Linear(32, 1),
        )
        self.lstm, self.head = (
            nn.LSTM(300, 356, batch_first=True, bidirectional=True),
            nn.Linear(712, 2),
        )

    def forward(self, ids):
        x = self.embedding(ids)
        scores = self.score((self.query(x)[:, :, None] + self.key(x)[:, None]).tanh_())[..., 0]
        h = scores.masked_fill((ids == 0)[:, None], -1e30).softmax(-1) @ x
        return self.head(torch.cat(list(self.lstm(h)[1][0]), dim=1))


def epoch(path):
    ids, labels, batches = pickle.loads(Path(path).read_bytes())
    torch.set_flush_denormal(True)  # As TensorFlow does; vanishing gradients are slow without it.
    model = Classic(max(map(max, ids)) + 1)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def train():
        for rows in batches:
            optimizer.zero_grad()
            logits = model(pad_sequence([torch.tensor(ids[row]) for row in rows], True))
            nn.functional.cross_entropy(
                logits, torch.tensor([labels[row] for row in rows])
            ).backward()
            optimizer.step()

    return {"epoch_s": timed(train, repeats=0)[0]}
